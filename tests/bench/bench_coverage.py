"""What coverage costs: on a long query, and from start to file on a large library."""
import json

from bench.measure import Bench, measure, sqlite_query
from harness.paths import TRACECTL, tool

COVER = (TRACECTL, "record", "--mode", "coverage")


def own_seconds(*command: object) -> float:
    """The wall time of the last command alone, without the tracer's start and end."""
    return float(measure(*command).stderr.split("took ")[1].split()[0])


def run(bench: Bench) -> None:
    query = [tool("time"), "-f", "took %e", *sqlite_query(5)]
    every = ("-f", "libsqlite3:*", "--", *query)
    seconds = bench.medians({
        "alone": lambda: own_seconds(*query),
        "function": lambda: own_seconds(*COVER, *every),
        "block": lambda: own_seconds(*COVER, "--granularity", "block", *every),
    })
    for granularity, limit in (("function", 5), ("block", None)):
        bench.figure(f"{granularity} coverage of libsqlite3 slows a 5 s query by",
                     100 * (seconds[granularity] / seconds["alone"] - 1), "%", at_most=limit)

    large = bench.medians({"libLLVM": lambda: measure(
        *COVER, "-f", "libLLVM*:*", "--", tool("llvm-as"), "--version").wall})
    report = json.loads(measure(TRACECTL, "report", "--json", "--top", 1).stdout)["coverage"]
    bench.figure(f"coverage of libLLVM's {report['possible']:,} functions, start to file",
                 large["libLLVM"], "s", at_most=3)
