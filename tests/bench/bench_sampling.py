"""Sampling Debian's sqlite3, beside perf."""
import json
import os
import re
import shlex
import statistics
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from bench import bpf_usage, peers
from bench.measure import Bench, background, measure, sqlite_query
from harness import workloads
from harness.daemon import Daemon
from harness.paths import TRACECTL, tool

PERF_STACKS: dict[str, list[str]] = {"none": [], "frame pointers": ["-g"],
                                     "DWARF": ["--call-graph", "dwarf"]}


def ours(frequency: int, *options: str) -> list[object]:
    return [TRACECTL, "record", "--frequency", frequency, *options, "--"]


def perf(frequency: int, stacks: str) -> list[object]:
    return [*peers.from_debian("perf"), "record", "--no-buildid-cache", "-o", "perf.data", "-e",
            "cpu-clock", "-F", frequency, *PERF_STACKS[stacks], "--"]


def events() -> dict[str, int]:
    info = json.loads(measure(TRACECTL, "info", "--json", "tracectl.trace").stdout)
    return dict(info["events"])


def perf_samples(messages: str) -> int:
    return int(re.findall(r"\((\d+) samples\)", messages)[0])


def size(bench: Bench) -> None:
    measure(*ours(999), *sqlite_query(20))
    count = events()["recorded"]
    bench.figure(f"size of a sample, in a trace of {count:,}",
                 os.path.getsize("tracectl.trace") / count, "bytes", at_most=12)
    for stacks in PERF_STACKS:
        count = perf_samples(measure(*perf(999, stacks), *sqlite_query(2)).stderr)
        bench.figure(f"  perf, stacks: {stacks}", os.path.getsize("perf.data") / count, "bytes")


def under(tracer: Sequence[object], seconds: float) -> tuple[float, float, float, str]:
    """The query's own wall and CPU time, the CPU time of everything, and the tracer's messages."""
    usage = measure(*tracer, tool("time"), "-f", "%e %U %S", "-o", "own", *sqlite_query(seconds))
    wall, user, system = map(float, Path("own").read_text().split())
    return wall, user + system, usage.cpu, usage.stderr


def query_seconds(tracer: Sequence[object]) -> float:
    return under(tracer, 3)[0]


def slowdown(bench: Bench) -> None:
    tracers = {"alone": [], "ours": ours(999), **{each: perf(999, each) for each in PERF_STACKS}}
    wall = bench.medians({name: partial(query_seconds, tracer) for name, tracer in tracers.items()})
    bench.figure("the query's time at 999 Hz, to its time alone", wall["ours"] / wall["alone"],
                 "times")
    for stacks in PERF_STACKS:
        bench.figure(f"  under perf, stacks: {stacks}", wall[stacks] / wall["alone"], "times")
    bench.figure("  ours to perf's with no stacks", wall["ours"] / wall["none"], "times",
                 at_most=1.15)


def export() -> float:
    return measure(TRACECTL, "export", "--format", "folded", "tracectl.trace",
                   keep_stdout=False).cpu


def our_cost(*options: str) -> tuple[float, int]:
    """The CPU time of all but the query, and the samples."""
    _, query, everything, _ = under(ours(5000, *options), 5)
    return everything - query + export(), events()["recorded"]


def perf_cost() -> tuple[float, int]:
    _, query, everything, messages = under(perf(5000, "DWARF"), 5)
    script = measure(*peers.from_debian("perf"), "script", "-i", "perf.data", "--no-inline",
                     keep_stdout=False).cpu
    return everything - query + script, perf_samples(messages)


def cpu_a_sample(bench: Bench) -> None:
    """perf script --no-inline gives names and no lines, as --symbols names does."""
    start_up = bench.medians({"ours": lambda: measure(*ours(1), "true").cpu,
                              "perf": lambda: measure(*perf(1, "DWARF"), "true").cpu})
    contenders: dict[str, tuple[str, Callable[[], tuple[float, int]]]] = {
        "names": ("ours", partial(our_cost, "--symbols", "names")),
        "lines": ("ours", our_cost), "perf": ("perf", perf_cost)}
    runs = [{name: cost() for name, (_, cost) in contenders.items()} for _ in range(bench.runs)]

    def each(name: str, less: float) -> float:
        return statistics.median((run[name][0] - less) / run[name][1] * 1e6 for run in runs)

    net = {name: each(name, start_up[tracer]) for name, (tracer, _) in contenders.items()}
    bench.figure("CPU a sample, from ring to folded output, with names", net["names"], "µs")
    bench.figure("  with lines and inline frames", net["lines"], "µs")
    bench.figure("  perf with DWARF, and perf script", net["perf"], "µs")
    for name in "names", "lines":
        bench.figure(f"  ours with {name}, to perf's", net[name] / net["perf"], "times",
                     at_most=0.1)
        bench.figure("    with each tool's start-up", each(name, 0) / each("perf", 0), "times")


def all_cpu(bench: Bench) -> None:
    whole: dict[str, list[float]] = {"ours": [], "perf": []}

    def to_query(name: str, tracer: Sequence[object]) -> float:
        _, query, everything, _ = under(tracer, 5)
        whole[name].append(everything + (export() if name == "ours" else 0))
        return whole[name][-1] / query

    relative = bench.medians({"ours": partial(to_query, "ours", ours(5000)),
                              "perf": partial(to_query, "perf", perf(5000, "none"))})
    bench.figure("all CPU at 5 kHz with export, to perf with no stacks",
                 statistics.median(whole["ours"]) / statistics.median(whole["perf"]), "times",
                 at_most=1.1)
    # Free of the host's drift, but blind to the interrupts, which are charged to the query.
    bench.figure("  each run taken relative to its own query", relative["ours"] / relative["perf"],
                 "times")


def start(bench: Bench, daemon: Daemon) -> None:
    def until_active() -> float:
        with background(*sqlite_query(30)) as query:
            time.sleep(0.5)
            begin = time.monotonic()
            name = daemon.ctl("start", "--pid", query.pid).strip()
            seconds = time.monotonic() - begin
            daemon.ctl("stop", name)
        return seconds

    bench.figure("start --pid, until active: a daemon's first", until_active(), "s", at_most=0.3)
    bench.figure("  later ones", bench.medians({"": until_active})[""], "s", at_most=0.05)


def kernel_time(bench: Bench, daemon: Daemon) -> None:
    def per_sample() -> float:
        with background(workloads.build("stack_shapes.c"), "depth_20", 60000) as target:
            name = daemon.ctl("start", "--pid", target.pid, "--frequency", 10000).strip()
            time.sleep(1)
            cost = bpf_usage.sample_microseconds(daemon.pid, target.pid, 10000, 2)
            daemon.ctl("stop", name)
        return cost

    bench.figure("kernel time a sample, at depth 20 and 10 kHz",
                 bench.medians({"": per_sample})[""], "µs", at_most=2)


def losses(bench: Bench) -> None:
    query = shlex.join(sqlite_query(3))
    lost = 0
    for _ in range(bench.runs):
        measure(*ours(20000), "sh", "-c", f"{query} & {query}; wait")
        lost += events()["lost"]
    bench.figure("lost at 20 kHz on two busy cores", lost, "samples", at_most=0)


def run(bench: Bench) -> None:
    with Daemon() as daemon:
        start(bench, daemon)
        kernel_time(bench, daemon)
    losses(bench)
    slowdown(bench)
    cpu_a_sample(bench)
    all_cpu(bench)
    size(bench)
