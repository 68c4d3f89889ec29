"""Measuring commands, and printing figures beside their targets."""
import contextlib
import ctypes
import functools
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from harness import workloads
from harness.paths import TRACECTL, tool


@dataclass(frozen=True)
class Usage:
    """What a command cost, with the children that it waited for. Times are in seconds."""
    wall: float
    user: float
    system: float
    peak_bytes: int
    stdout: str
    stderr: str

    @property
    def cpu(self) -> float:
        return self.user + self.system


def measure(*command: object, keep_stdout: bool = True) -> Usage:
    """Runs a command, which must succeed."""
    words = [str(word) for word in command]
    with (tempfile.TemporaryFile("w+", errors="replace") as out,
          tempfile.TemporaryFile("w+", errors="replace") as err,
          tempfile.NamedTemporaryFile("r") as peak):
        start = time.monotonic()
        # A child of ours would inherit this interpreter's peak memory; a child of time's does not.
        process = subprocess.Popen([tool("time"), "-qf", "%M", "-o", peak.name, *words],
                                   stdin=subprocess.DEVNULL, stderr=err,
                                   stdout=out if keep_stdout else subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        wall = time.monotonic() - start
        process.returncode = os.waitstatus_to_exitcode(status)
        out.seek(0)
        err.seek(0)
        if process.returncode:
            raise RuntimeError(f"{words} ended with status {process.returncode}: {err.read()}")
        return Usage(wall, usage.ru_utime, usage.ru_stime, int(peak.read()) * 1024, out.read(),
                     err.read())


def child_cpu(cpu: int, *command: object, on_start: Callable[[], object]) -> float:
    """The CPU time of a recorder's command, which is kept on one CPU. It must succeed."""
    words = [str(word) for word in command]
    with subprocess.Popen(words, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL,
                          stderr=subprocess.DEVNULL) as process:
        children = Path(f"/proc/{process.pid}/task/{process.pid}/children")
        while process.poll() is None and not children.read_text():
            time.sleep(0.001)
        child = int(children.read_text())
        os.sched_setaffinity(child, {cpu})
        while os.readlink(f"/proc/{child}/exe") == str(TRACECTL.resolve()):
            time.sleep(0.001)
        on_start()
        # Its own clock can be read for as long as it has not been reaped.
        os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)
        clock = ctypes.c_int()
        ctypes.CDLL(None).clock_getcpuclockid(process.pid, ctypes.byref(clock))
        own = time.clock_gettime(clock.value)
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise RuntimeError(f"{words} ended with status {process.returncode}")
    return float(usage.ru_utime + usage.ru_stime - own)


@contextlib.contextmanager
def background(*command: object, quiet: bool = False) -> Iterator["subprocess.Popen[str]"]:
    """A process that lives as long as the block. Its standard input and output are pipes."""
    with subprocess.Popen([str(word) for word in command], text=True, stdin=subprocess.PIPE,
                          stdout=subprocess.PIPE,
                          stderr=subprocess.DEVNULL if quiet else None) as process:
        try:
            yield process
        finally:
            process.kill()


@functools.cache
def _sqlite_rows_a_second() -> float:
    rows = 500_000
    return rows / min(measure(*workloads.sqlite_query(rows)).cpu for _ in range(3))


def sqlite_query(seconds: float) -> list[str]:
    """The shared sqlite3 query, sized to take about that much CPU time when left alone."""
    return workloads.sqlite_query(round(seconds * _sqlite_rows_a_second()))


@dataclass(frozen=True)
class Figure:
    name: str
    value: float
    unit: str
    at_most: float | None
    at_least: float | None

    @property
    def met(self) -> bool | None:
        """None for a figure that has no target."""
        if self.at_most is None and self.at_least is None:
            return None
        return ((self.at_most is None or self.value <= self.at_most)
                and (self.at_least is None or self.value >= self.at_least))

    def __str__(self) -> str:
        bounds = (("at least", self.at_least), ("at most", self.at_most))
        target = ", ".join(f"{word} {_number(bound)}" for word, bound in bounds
                           if bound is not None)
        verdict = {None: "", True: "met", False: "MISSED"}[self.met]
        return (f"  {self.name:<58} {_number(self.value):>11} {self.unit:<8}"
                f" {target:<18} {verdict}").rstrip()


def _number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}"


@dataclass
class Bench:
    """Given to each topic, which runs as root in a scratch folder of its own."""
    runs: int
    figures: list[Figure] = field(default_factory=list)

    def medians(self, contenders: Mapping[str, Callable[[], float]]) -> dict[str, float]:
        """Runs the contenders in turn, `runs` times over, so that drift hits them all alike."""
        results: dict[str, list[float]] = {name: [] for name in contenders}
        for _ in range(self.runs):
            for name, contender in contenders.items():
                results[name].append(contender())
        return {name: statistics.median(values) for name, values in results.items()}

    def figure(self, name: str, value: float, unit: str = "", *, at_most: float | None = None,
               at_least: float | None = None) -> None:
        """Prints a figure, and whether it meets its target if it has one."""
        self.figures.append(Figure(name, value, unit, at_most, at_least))
        print(self.figures[-1], flush=True)
