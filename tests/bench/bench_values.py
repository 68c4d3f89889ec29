"""What a value adds to a call, and system calls beside perf trace and strace."""
import json
import re
from collections.abc import Callable

from bench.bench_calls import ours
from bench import peers
from bench.measure import Bench, measure
from harness import workloads
from harness.paths import TRACECTL, tool

CALLS_A_SECOND = 500_000


def one_string(bench: Bench) -> None:
    string, record = ["--arg", "sql=str(arg0)"], ["--threshold", "0"]
    ns = bench.medians({
        "counted": lambda: ours(1_000_000),
        "counted, string": lambda: ours(1_000_000, *string),
        "recorded": lambda: ours(1_000_000, *record),
        "recorded, string": lambda: ours(1_000_000, *record, *string),
    })
    for how in "counted", "recorded":
        bench.figure(f"a call with a string of 64 bytes, {how}", ns[f"{how}, string"], "ns")
        bench.figure("  against one without", ns[f"{how}, string"] / ns[how], "times", at_most=1.3)


def call_time(tracer: list[object], count: int, work_ns: int) -> float:
    """By the program's own clock, so without the tracer's start and stop."""
    output = measure(*tracer, workloads.build("system_calls.c"), "flat", count, work_ns).stdout
    return int(re.findall(r"(\d+) ns in all", output)[0]) / count


def system_calls(bench: Bench) -> None:
    period_ns = 1_000_000_000 // CALLS_A_SECOND
    work_ns = round(2 * period_ns - min(call_time([], 100_000, period_ns) for _ in range(5)))

    def under(*tracer: object, count: int = CALLS_A_SECOND) -> Callable[[], float]:
        return lambda: call_time(list(tracer), count, work_ns)

    ns = bench.medians({
        "alone": under(),
        "tracectl": under(TRACECTL, "record", "-f", "syscall:*", "--"),
        "perf": under(*peers.from_debian("perf"), "trace", "-s", "-o", "summary", "--"),
        "strace": under(tool("strace"), "-c", "-o", "summary", count=CALLS_A_SECOND // 10),
    })
    rows = json.loads(measure(TRACECTL, "report", "--json").stdout)["trace"]["functions"]
    assert {row["name"]: row["calls"] for row in rows}["syscall:getppid"] == CALLS_A_SECOND
    added = {name: time - ns["alone"] for name, time in ns.items()}
    bench.figure("system calls a second, left alone", 1e9 / ns["alone"])
    for name in "tracectl", "perf", "strace":
        bench.figure(f"  slowdown under {name}", 100 * added[name] / ns["alone"], "%")
    bench.figure("  ours against that of perf trace -s", added["tracectl"] / added["perf"], "times",
                 at_most=1)
    bench.figure("  that of strace -c against ours", added["strace"] / added["tracectl"], "times",
                 at_least=10)


def run(bench: Bench) -> None:
    one_string(bench)
    system_calls(bench)
