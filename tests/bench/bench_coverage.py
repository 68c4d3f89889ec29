"""What coverage costs: on a long query, and from start to file on a large library."""
import json

from bench.measure import Bench, measure, sqlite_query
from harness.paths import TRACECTL, tool

COVER = (TRACECTL, "record", "--mode", "coverage")


def covered_seconds(*arguments: object) -> float:
    """From the start of the command to its end, without the time that the tracer takes before."""
    measure(*COVER, *arguments)
    return float(json.loads(measure(TRACECTL, "info", "--json").stdout)["duration_ns"]) / 1e9


def run(bench: Bench) -> None:
    query = sqlite_query(5)
    every = ("-f", "libsqlite3:*", "--", *query)
    seconds = bench.medians({
        "alone": lambda: measure(*query).wall,
        "function": lambda: covered_seconds(*every),
        "block": lambda: covered_seconds("--granularity", "block", *every),
    })
    for granularity, limit in (("function", 5), ("block", None)):
        bench.figure(f"{granularity} coverage of libsqlite3 slows a 5 s query by",
                     100 * (seconds[granularity] / seconds["alone"] - 1), "%", at_most=limit)

    large = bench.medians({"libLLVM": lambda: measure(
        *COVER, "-f", "libLLVM*:*", "--", tool("llvm-as"), "--version").wall})
    report = json.loads(measure(TRACECTL, "report", "--json", "--top", 1).stdout)["coverage"]
    bench.figure(f"coverage of libLLVM's {report['possible']:,} functions, start to file",
                 large["libLLVM"], "s", at_most=3)
