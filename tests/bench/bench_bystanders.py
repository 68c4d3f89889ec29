"""What captures of an idle process cost everybody else, beside `perf record -p`."""
import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from bench import bpf_usage, peers
from bench.measure import Bench, background, sqlite_query
from harness.daemon import Daemon
from harness.paths import TRACECTL

SECONDS = 2
QUIET_CAPTURES = 60


def timer_interrupts() -> int:
    """Of the first CPU."""
    return int(Path("/proc/interrupts").read_text().split("LOC:")[1].split()[0])


def interrupts_a_second(tracer: Sequence[object]) -> float:
    with background("taskset", "-c", 0, *sqlite_query(60)), background(*tracer, quiet=True):
        time.sleep(1)
        before = timer_interrupts()
        time.sleep(SECONDS)
        return (timer_interrupts() - before) / SECONDS


def interrupts(bench: Bench, idle: int) -> None:
    tracers: dict[str, Sequence[object]] = {
        "nothing": ["sleep", 60], "ours": [TRACECTL, "record", "--pid", idle],
        "perf": [*peers.from_debian("perf"), "record", "-o", "perf.data", "-e", "cpu-clock", "-F",
                 999, "-p", idle]}
    rates = bench.medians({name: partial(interrupts_a_second, tracer)
                           for name, tracer in tracers.items()})
    bench.figure("timer interrupts of a busy stranger's CPU, to perf's",
                 rates["ours"] / rates["perf"], "times", at_most=1.1)
    for name, rate in rates.items():
        bench.figure(f"  under {name}", rate, "a second")


def quiet_captures(bench: Bench, idle: int) -> None:
    with Daemon() as daemon:
        for _ in range(QUIET_CAPTURES):
            daemon.ctl("start", "--pid", idle)
        time.sleep(3)
        bench.figure(f"{QUIET_CAPTURES} quiet captures: resident memory",
                     daemon.figure("VmRSS") * 1024 / 1e6, "MB", at_most=141)
        bench.figure("  BPF maps and programs", bpf_usage.kernel_bytes(daemon.pid) / 1e6, "MB",
                     at_most=49)


def run(bench: Bench) -> None:
    with background("sleep", 3600) as idle:
        interrupts(bench, idle.pid)
        quiet_captures(bench, idle.pid)
