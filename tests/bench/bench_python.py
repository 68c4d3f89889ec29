"""What sampling costs a Python program, beside py-spy at the same rate."""
import contextlib
import os
import signal
import statistics
import time
from collections.abc import Callable, Iterator, Sequence

from bench import peers
from bench.measure import Bench, background
from harness import runtimes
from harness.paths import TRACECTL

# For each line of its input it does the same work, and prints the CPU time and the time it took.
PROGRAM = """
import ast, pathlib, sys, time
text = pathlib.Path(ast.__file__).read_text()
for _ in sys.stdin:
    cpu, wall = time.process_time(), time.monotonic()
    for _ in range(60):
        ast.unparse(ast.parse(text))
    print(time.process_time() - cpu, time.monotonic() - wall, flush=True)
"""
Profiler = Callable[[int, int], Sequence[object]]


def ours(rate: int, pid: int) -> Sequence[object]:
    return [TRACECTL, "record", "--frequency", rate, "--pid", pid]


def py_spy(rate: int, pid: int) -> Sequence[object]:
    return [peers.from_conda("py-spy"), "record", "--format", "raw", "--output", "peer", "--rate",
            rate, "--pid", pid]


@contextlib.contextmanager
def worker() -> Iterator[tuple[int, Callable[[], None], Callable[[], list[float]]]]:
    """Its pid, a function that sets it to work, and one that waits for its times."""
    with background("taskset", "-c", 0, runtimes.python("3.14"), "-IS", "-c", PROGRAM) as process:
        def start() -> None:
            print(file=process.stdin, flush=True)

        def times() -> list[float]:
            assert process.stdout
            return [float(word) for word in process.stdout.readline().split()]

        start()
        times()
        yield process.pid, start, times


def slowdowns(profiler: Profiler, rate: int) -> tuple[float, float]:
    """In percent: its CPU time beside a twin's, and then alone the time that it is kept waiting."""
    with worker() as (pid, start, times), worker() as (_, start_twin, twin_times):
        with background("taskset", "-c", max(os.sched_getaffinity(0)), *profiler(rate, pid),
                        quiet=True) as recorder:
            time.sleep(1)
            start()
            times()
            start()
            start_twin()
            (cpu, _), (twin_cpu, _) = times(), twin_times()
            start()
            cpu_alone, wall_alone = times()
            assert recorder.poll() is None
            recorder.send_signal(signal.SIGINT)
            recorder.communicate()
    return 100 * (cpu / twin_cpu - 1), 100 * (wall_alone / cpu_alone - 1)


def run(bench: Bench) -> None:
    for rate in 99, 999:
        runs = [(slowdowns(ours, rate), slowdowns(py_spy, rate)) for _ in range(bench.runs)]
        for index, what in enumerate(("more CPU time than its twin", "time kept off the CPU")):
            own, peer = (statistics.median(run[who][index] for run in runs) for who in (0, 1))
            bench.figure(f"at {rate} Hz: {what}", own, "%", at_most=peer)
