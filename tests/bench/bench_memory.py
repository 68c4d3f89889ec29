"""Memory mode: what it costs sqlite3, beside heaptrack, and a program that only faults."""
import json
import os
import re
import shutil
import subprocess
import time
from pathlib import Path

from bench.measure import Bench, measure, sqlite_query
from harness import heaps, workloads
from harness.paths import TRACECTL, tool

RECORD = [TRACECTL, "record", "--mode", "memory"]
PINNED = ["taskset", "-c", "0"]


def sqlite(bench: Bench) -> None:
    program, database, *script = sqlite_query(seconds=3)

    def start(*tracer: object) -> "subprocess.Popen[str]":
        return subprocess.Popen([*map(str, tracer), program, database, ".timer on", *script],
                                stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True,
                                env={**os.environ, "LD_LIBRARY_PATH": os.getcwd()})

    def seconds(process: "subprocess.Popen[str]") -> float:
        """Of CPU time, by its own timer, which leaves out the tools' start and end."""
        return sum(map(float, re.findall(r"user (\S+) sys (\S+)", process.communicate()[0])[0]))

    def slowdown(*tracer: object) -> float:
        """The host drifts by more than this, so the two take turns on one CPU."""
        traced = start(*tracer)
        time.sleep(0.5)
        alone = start(*PINNED)
        return seconds(traced) / seconds(alone)

    ratios = bench.medians({
        "tracectl": lambda: slowdown(*RECORD, "--", *PINNED),
        "heaptrack": lambda: slowdown(*PINNED, tool("heaptrack"), "-o", "heaptrack"),
    })
    bench.figure("slowdown of sqlite3", ratios["tracectl"], "x", at_most=1.10)
    bench.figure("  under heaptrack", ratios["heaptrack"], "x")
    ours = json.loads(measure(TRACECTL, "report", "--json").stdout)["memory"]
    theirs = measure(tool("heaptrack_print"), "-p0", "-a0", "-T0", "-f",
                     next(Path().glob("heaptrack.*"))).stdout
    calls = int(re.findall(r"calls to allocation functions: (\d+)", theirs)[0])
    bench.figure("its estimated allocations, against heaptrack's count",
                 ours["allocations"] / calls, "x")


def faults(bench: Bench) -> None:
    shutil.copy(workloads.build("pages.c", heaps.BESIDE), "pages")
    Path("lines").write_text("discard\n" * 1000)
    timed = ["bash", "-c", "TIMEFORMAT=%R; { time ./pages <lines >/dev/null; } 2>seconds"]

    def seconds(*tracer: object) -> float:
        measure(*tracer, *timed)
        return float(Path("seconds").read_text())

    wall = bench.medians({"alone": seconds,
                          "tracectl": lambda: seconds(*RECORD, "--heap", "off", "--")})
    bench.figure("slowdown of a program that only faults", wall["tracectl"] / wall["alone"], "x")


def run(bench: Bench) -> None:
    heaps.private()
    sqlite(bench)
    faults(bench)
