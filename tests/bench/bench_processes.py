"""What probes cost where there are many processes: old ones, new ones, and strangers."""
import shutil
import signal
import subprocess
import time
from pathlib import Path

from bench.measure import Bench, background, measure
from harness import cgroups, workloads
from harness.paths import TRACECTL

WORKERS = 2000


def start_and_stop(cgroup: Path) -> tuple[float, float]:
    """A trace file appears when its capture is active."""
    trace = Path("workers.trace")
    trace.unlink(missing_ok=True)
    start = time.monotonic()
    with subprocess.Popen([TRACECTL, "record", "--cgroup", cgroup, "-f", "work", "-o", trace],
                          stderr=subprocess.DEVNULL) as recorder:
        while not trace.exists():
            assert recorder.poll() is None
            time.sleep(0.005)
        active = time.monotonic()
        recorder.send_signal(signal.SIGTERM)
    return active - start, time.monotonic() - active


def many_workers(bench: Bench) -> None:
    program = shutil.copy(workloads.build("workers.c"), "./workers")
    with (cgroups.scratch() as cgroup,
          background("sh", "-c", f"echo $$ > {cgroup}/cgroup.procs; exec {program} {WORKERS}")
          as server):
        assert server.stdout and server.stdout.readline() == "ready\n"
        times = bench.medians({"active": lambda: start_and_stop(cgroup)[0],
                               "stopped": lambda: start_and_stop(cgroup)[1]})
    for state, seconds in times.items():
        bench.figure(f"one function in {WORKERS:,} workers is {state} in", seconds, "s", at_most=2)


def forking(bench: Bench) -> None:
    """The children's work is sized so that the target, left alone, makes 1,000 a second."""
    program = shutil.copy(workloads.build("fork_per_request.c"), "./server")

    def seconds(rounds: int, *tracer: object) -> float:
        return float(measure(*tracer, program, 1000, rounds).stdout)

    idle, busy = (min(seconds(rounds) for _ in range(3)) for rounds in (0, 100_000))
    rounds = max(round(100_000 * (1 - idle) / (busy - idle)), 0)
    times = bench.medians({
        "alone": lambda: seconds(rounds),
        "traced": lambda: seconds(rounds, TRACECTL, "record", "-f", "stage_?", "--"),
    })
    bench.figure(f"{1000 / times['alone']:,.0f} children a second, with ten probes, are slowed by",
                 100 * (times["traced"] / times["alone"] - 1), "%", at_most=15)


def run(bench: Bench) -> None:
    many_workers(bench)
    forking(bench)
