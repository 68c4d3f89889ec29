"""What coverage costs a long query and a stranger, and from start to file on a large library."""
import json
import re
import statistics
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from bench.measure import Bench, background, measure, sqlite_query
from harness import large_programs
from harness.paths import TRACECTL, tool

COVER = (TRACECTL, "record", "--mode", "coverage")


def cpu_seconds(*command: object) -> float:
    """By sqlite3's own timer, so without the tracer's start and end."""
    times = re.findall(r"Run Time: real \S+ user (\S+) sys (\S+)", measure(*command).stdout)
    return sum(float(user) + float(system) for user, system in times)


def with_own_library() -> list[str]:
    return [tool("env"), f"LD_LIBRARY_PATH={Path.cwd()}"]


def slowdown(granularity: str) -> float:
    """Beside an untraced twin on one CPU: from run to run, a host drifts by more than we cost."""
    program = large_programs.sqlite(sqlite_query(5))
    *shell, script = program.command
    query = [*shell, ".shell taskset -pc 0 $PPID", ".timer on", script]
    with ThreadPoolExecutor() as pool:
        alone = pool.submit(cpu_seconds, *query)
        traced = cpu_seconds(*with_own_library(), *COVER, "--granularity", granularity,
                             *program.options, "--", *query)
    return 100 * (traced / alone.result() - 1)


def stranger_ms(sites: str | None) -> float:
    """The CPU time of a sqlite3 that starts while another has its blocks covered, or has not."""
    program = large_programs.sqlite([tool("sqlite3"), ":memory:"])
    recorder = [f"TRACECTL_PROBE_SITES={sites}", *COVER, "--granularity", "block",
                *program.options, "--"] if sites else []
    with background(*with_own_library(), *recorder, *program.command, quiet=True) as target:
        assert target.stdout
        print("select 1;", file=target.stdin, flush=True)
        assert target.stdout.readline() == "1\n"
        seconds = statistics.median(
            measure(*with_own_library(), *program.command, "select 1").cpu for _ in range(15))
        target.communicate()
    return 1000 * seconds


def stranger(bench: Bench) -> None:
    ms = bench.medians({"alone": partial(stranger_ms, None), "ours": partial(stranger_ms, "best"),
                        "every block": partial(stranger_ms, "first-byte")})
    added = ms["ours"] - ms["alone"]
    bench.figure("block coverage of libsqlite3 adds to a stranger's start", added, "ms")
    bench.figure("  against a probe on every block", added / (ms["every block"] - ms["alone"]),
                 "times", at_most=0.8)
    bench.figure("  its start without probes", ms["alone"], "ms")


def run(bench: Bench) -> None:
    percent = bench.medians({each: partial(slowdown, each) for each in ("function", "block")})
    for granularity, limit in (("function", 5), ("block", None)):
        bench.figure(f"{granularity} coverage of libsqlite3 slows a 5 s query by",
                     percent[granularity], "%", at_most=limit)

    stranger(bench)

    # Other processes are to have no breakpoints in a library of the system.
    large = bench.medians({"libLLVM": lambda: measure(
        *COVER, "--probe-scope", "process", "-f", "libLLVM*:*", "--", tool("llvm-as"),
        "--version").wall})
    report = json.loads(measure(TRACECTL, "report", "--json", "--top", 1).stdout)["coverage"]
    bench.figure(f"coverage of libLLVM's {report['possible']:,} functions, start to file",
                 large["libLLVM"], "s", at_most=3)
