"""What `--clock wall` costs where switches are many, and where sleepers are."""
import functools
import os

from bench.measure import Bench, background, measure
from harness import workloads
from harness.paths import TRACECTL, tool

WALL = [TRACECTL, "record", "--clock", "wall"]


def seconds(*command: object) -> float:
    """As the workload tells it, so without the start of a capture."""
    return float(measure(*command).stdout)


def ping_pong(bench: Bench, where: str, *placement: object) -> None:
    program = [*placement, workloads.build("ping_pong.c")]
    rounds = round(20_000 / seconds(*program, 20_000))
    took = bench.medians({
        "alone": functools.partial(seconds, *program, rounds),
        "wall": functools.partial(seconds, *WALL, "--", *program, rounds),
    })
    bench.figure(f"pipe ping-pong {where}: waits a second", 2 * rounds / took["alone"])
    bench.figure(f"pipe ping-pong {where}: slowdown", took["wall"] / took["alone"], "x",
                 at_most=1.15)


def sleepers(bench: Bench, count: int) -> None:
    with background(workloads.build("crowd.c"), count, 0, 0) as crowd:
        assert crowd.stdout and crowd.stdout.readline()
        short, long = (measure(*WALL, "--pid", crowd.pid, "--duration", f"{length}s").cpu
                       for length in (2, 12))
    bench.figure(f"CPU to follow {count:,} sleeping threads", (long - short) * 10, "% core")


def run(bench: Bench) -> None:
    ping_pong(bench, "on any CPU")
    ping_pong(bench, "on one CPU", tool("taskset"), "-c", min(os.sched_getaffinity(0)))
    sleepers(bench, 5000)
