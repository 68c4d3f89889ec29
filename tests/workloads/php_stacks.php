<?php
// php_stacks.php SCENE [SECONDS]: PHP stacks whose right answer is known.

function ready() { echo "ready\n"; }

function cpu_seconds() {
    $used = getrusage();
    return $used["ru_utime.tv_sec"] + $used["ru_stime.tv_sec"]
        + ($used["ru_utime.tv_usec"] + $used["ru_stime.tv_usec"]) / 1e6;
}

function busy($seconds, $work) {
    for ($end = cpu_seconds() + $seconds; cpu_seconds() < $end;)
        $work();
}

function spin($count) {
    for ($sum = 1; $count; $count--)
        $sum = $sum * 3 % 1000003; // the line of spin
    return $sum;
}

function heavy() { return spin(30000) + 1; }
function light() { return spin(10000) + 1; }

class Scale {
    public static function middle($rounds) {
        for ($sum = 0; $rounds; $rounds--)
            $sum += heavy() + light();
        return $sum;
    }
}

function split() {
    Scale::middle(200);
    ready();
    Scale::middle(-1);
}

function brief($seconds) { busy($seconds, fn() => Scale::middle(10)); }

// The JIT's code both calls C and is called by it.
function compare($left, $right) { return spin(20000) - $left; }

function sorts() {
    for ($round = 0;; $round++) {
        if ($round == 300)
            ready();
        $items = [1, 2];
        usort($items, "compare");
    }
}

class Reader {
    public function __construct() { array_map([$this, "待つ"], [1]); }

    public function 待つ() {
        ready();
        fgets(STDIN);
    }
}

function readers() { yield new Reader(); }
function pose() { readers()->current(); }

function in_fiber() { (new Fiber("pose"))->start(); }

function descend($depth) { $depth ? descend($depth - 1) : pose(); }

// Thirty frames, each of another function, and from six files.
function deep() {
    for ($file = 0; $file < 5; $file++) {
        $text = "<?php class Layer$file {";
        for ($depth = $file * 5; $depth < $file * 5 + 5; $depth++) {
            $callee = $depth ? "Layer" . intdiv($depth - 1, 5) . "::deep_" . ($depth - 1)
                             : "Scale::middle";
            $text .= "static function deep_$depth(\$n) { $callee(\$n); }\n";
        }
        file_put_contents("layer_$file.php", "$text}");
        require "./layer_$file.php";
    }
    ready();
    Layer4::deep_24(-1);
}

// Each piece of code is freed for the next. Its line tells the callee that it has.
function churn($seconds) {
    busy($seconds, function () {
        $number = random_int(0, 49);
        eval(str_repeat("\n", $number) . ($number % 2 ? "heavy" : "light") . "();");
    });
}

function patient() {
    ready();
    fgets(STDIN);
    printf("done\n");
}

function relay($depth) { yield from $depth ? relay($depth - 1) : readers(); }
function first_relay($depth) { yield from relay($depth - 1); }
function delegate($depth) { first_relay($depth)->current(); }

$words = $argv ?? [0, $_GET["scene"], $_GET["seconds"]];
$words[1](...array_slice($words, 2));
