"""What coverage costs: on a long query, and from start to file on a large library."""
import json
import re

from bench.measure import Bench, measure, sqlite_query
from harness.paths import TRACECTL, tool

COVER = (TRACECTL, "record", "--mode", "coverage")


def query_seconds(*command: object) -> float:
    """By sqlite3's own timer, so without the tracer's start and end."""
    return sum(map(float, re.findall(r"Run Time: real (\S+)", measure(*command).stdout)))


def run(bench: Bench) -> None:
    query = sqlite_query(5)
    query.insert(-1, ".timer on")
    every = ("-f", "libsqlite3:*", "--", *query)
    seconds = bench.medians({
        "alone": lambda: query_seconds(*query),
        "function": lambda: query_seconds(*COVER, *every),
        "block": lambda: query_seconds(*COVER, "--granularity", "block", *every),
    })
    for granularity, limit in (("function", 5), ("block", None)):
        bench.figure(f"{granularity} coverage of libsqlite3 slows a 5 s query by",
                     100 * (seconds[granularity] / seconds["alone"] - 1), "%", at_most=limit)

    large = bench.medians({"libLLVM": lambda: measure(
        *COVER, "-f", "libLLVM*:*", "--", tool("llvm-as"), "--version").wall})
    report = json.loads(measure(TRACECTL, "report", "--json", "--top", 1).stdout)["coverage"]
    bench.figure(f"coverage of libLLVM's {report['possible']:,} functions, start to file",
                 large["libLLVM"], "s", at_most=3)
