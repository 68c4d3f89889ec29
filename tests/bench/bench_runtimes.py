"""The kernel's time for a sample with 30 frames of a language. ROWS=CPython chooses rows."""
import os
import time
from collections.abc import Callable, Sequence
from functools import partial

from bench import bpf_usage
from bench.measure import Bench, background, measure
from harness import php, runtimes
from harness.daemon import Daemon
from harness.paths import TRACECTL, WORKLOADS, Unavailable

DEPTH = 30
FREQUENCY = 5000


def python(version: str) -> Sequence[object]:
    return [runtimes.python(version), "-IS", WORKLOADS / "python_stacks.py", "deep"]


def node(version: str, *options: str) -> Sequence[object]:
    """Inlined frames would cost nothing."""
    return [runtimes.node(version), "--no-turbo-inlining", "--no-maglev", *options,
            WORKLOADS / "node_stacks.js", "deep"]


def php_command(version: str, mode: str) -> Sequence[object]:
    return [*php.command(version, mode), WORKLOADS / "php_stacks.php", "deep"]


def ruby(version: str, *options: str) -> Sequence[object]:
    return [runtimes.ruby(version), *options, WORKLOADS / "ruby_stacks.rb", "deep"]


# Each command prints "ready", and then computes at that depth, mostly in calls of the function
# that is named here, until it is killed.
ROWS: dict[str, tuple[Callable[[], Sequence[object]], str]] = {
    **{f"HotSpot {each}{how}": (partial(runtimes.java, each, "deep", flags=flags), "deep")
       for each in runtimes.JAVAS for how, flags in (("", ()), (", interpreted", ("-Xint",)))},
    **{f"CPython {each}": (partial(python, each), "deep") for each in runtimes.PYTHONS},
    **{f"Node {each}": (partial(node, each), "deep") for each in runtimes.NODES},
    "Node 24, not optimized": (partial(node, "24", "--no-opt"), "deep"),
    **{f"PHP {each}, {mode}": (partial(php_command, each, mode), "deep")
       for each in ("8.2", "8.5") for mode in ("plain", "opcache", "tracing")},
    **{f"Ruby {each}": (partial(ruby, each), "deep") for each in runtimes.RUBIES},
    "Ruby 4.0 with YJIT": (partial(ruby, "4.0", "--yjit", "--yjit-call-threshold=1"), "deep"),
}


def microseconds(daemon: Daemon, command: Sequence[object], function: str) -> float:
    with background(*command) as target:
        assert target.stdout and target.stdout.readline() == "ready\n"
        name = daemon.ctl("start", "--pid", target.pid, "--frequency", FREQUENCY, "-o",
                          "tracectl.trace").strip()
        time.sleep(1)
        cost = bpf_usage.sample_microseconds(daemon.pid, target.pid, FREQUENCY, 1)
        daemon.ctl("stop", name)
    # A walk that gives up is quick.
    folded = measure(TRACECTL, "export", "--format", "folded", "tracectl.trace").stdout
    commonest = max(folded.splitlines(), key=lambda line: int(line.rsplit(" ", 1)[1]))
    assert commonest.count(function) >= DEPTH - 5, commonest
    return cost


def run(bench: Bench) -> None:
    with Daemon() as daemon:
        for name, (command, function) in ROWS.items():
            if os.environ.get("ROWS", "") not in name:
                continue
            try:
                cost = bench.medians({"": partial(microseconds, daemon, command(), function)})[""]
            except Unavailable as reason:
                print(f"  {name} is skipped: {reason}")
                continue
            bench.figure(f"kernel time a sample at depth {DEPTH}, {name}", cost, "µs", at_most=10)
