"""What coverage costs: on a long query, and from start to file on a large library."""
import json
import re
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from bench.measure import Bench, measure, sqlite_query
from harness.paths import TRACECTL, tool

COVER = (TRACECTL, "record", "--mode", "coverage")


def cpu_seconds(*command: object) -> float:
    """By sqlite3's own timer, so without the tracer's start and end."""
    times = re.findall(r"Run Time: real \S+ user (\S+) sys (\S+)", measure(*command).stdout)
    return sum(float(user) + float(system) for user, system in times)


def slowdown(granularity: str) -> float:
    """Beside an untraced twin on one CPU: from run to run, a host drifts by more than we cost."""
    *shell, script = sqlite_query(5)
    query = [*shell, ".shell taskset -pc 0 $PPID", ".timer on", script]
    with ThreadPoolExecutor() as pool:
        alone = pool.submit(cpu_seconds, *query)
        traced = cpu_seconds(*COVER, "--granularity", granularity, "-f", "libsqlite3:*", "--",
                             *query)
    return 100 * (traced / alone.result() - 1)


def run(bench: Bench) -> None:
    percent = bench.medians({each: partial(slowdown, each) for each in ("function", "block")})
    for granularity, limit in (("function", 5), ("block", None)):
        bench.figure(f"{granularity} coverage of libsqlite3 slows a 5 s query by",
                     percent[granularity], "%", at_most=limit)

    # Other processes are to have no breakpoints in a library of the system.
    large = bench.medians({"libLLVM": lambda: measure(
        *COVER, "--probe-scope", "process", "-f", "libLLVM*:*", "--", tool("llvm-as"),
        "--version").wall})
    report = json.loads(measure(TRACECTL, "report", "--json", "--top", 1).stdout)["coverage"]
    bench.figure(f"coverage of libLLVM's {report['possible']:,} functions, start to file",
                 large["libLLVM"], "s", at_most=3)
