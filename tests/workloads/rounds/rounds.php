<?php
// Prints a number and a sum after each pause, until its standard input ends.
function php_fibonacci(int $n): int
{
    return $n < 2 ? $n : php_fibonacci($n - 1) + php_fibonacci($n - 2);
}

$round = 0;
do {
    printf("%d %d\n", $round, $round + php_fibonacci((int) $argv[1]));
    $round++;
    [$input, $none] = [[STDIN], null];
} while (stream_select($input, $none, $none, 0, 1000 * (int) $argv[2]) === 0);
