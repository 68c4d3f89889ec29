"""A program with much DWARF (Debian's librados2 with librados2-dbg): timers, and shared memory."""
import json
import signal
import statistics
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from bench.measure import Bench, background, measure
from harness import workloads
from harness.daemon import Daemon
from harness.paths import TRACECTL

PERIOD = 0.3
PERIODS = 4  # all of which pass while the DWARF is being read
LATE_MS = 30
POLL = 0.001


def info(*paths: Path) -> Any:
    return json.loads(measure(TRACECTL, "info", *paths, "--json").stdout)


def start_of(trace: Path) -> float:
    """By the wall clock."""
    return float(info(trace)["wall_ns"] / 1e9)


@contextmanager
def recording(pid: int, *options: object) -> Iterator["subprocess.Popen[str]"]:
    """Into an empty folder. Afterwards, every file must be complete and have librados's lines."""
    for old in Path().glob("*.trace*"):
        old.unlink()
    with background(TRACECTL, "record", "--pid", pid, "-o", "a.trace", *options,
                    quiet=True) as process:
        while not any(Path().glob("a*.trace")):
            time.sleep(POLL)
        yield process
        process.wait()
    hot = []
    for trace in Path().glob("a*.trace"):
        assert info(trace)["complete"], trace
        if info(trace)["events"]["recorded"]:
            report = measure(TRACECTL, "report", trace, "--lines", "--top", 0, "--json").stdout
            hot += [line for line in json.loads(report)["sampling"]["lines"]
                    if line["object"].startswith("libceph") and "@plt" not in line["name"]]
    assert hot and all(line["file"] for line in hot), hot


def times_of_changes(state: Callable[[], object]) -> list[float]:
    """Changes that follow one another closely count as one."""
    times, last = [time.time()], state()
    while len(times) <= PERIODS:
        time.sleep(POLL)
        if (now := state()) != last and time.time() > times[-1] + PERIOD / 3:
            times.append(time.time())
        last = now
    return times[1:]


def worst(times: list[float], start: float) -> float:
    return max(at - start - PERIOD * count for count, at in enumerate(times, 1))


def late_duration(pid: int) -> float:
    with recording(pid, "--duration", f"{PERIOD}s"):
        pass
    return float(info(Path("a.trace"))["duration_ns"] / 1e9 - PERIOD)


def late_signal(pid: int) -> float:
    with recording(pid) as process:
        time.sleep(PERIOD)
        sent = time.time()
        process.send_signal(signal.SIGTERM)
    return float(start_of(Path("a.trace")) + info(Path("a.trace"))["duration_ns"] / 1e9 - sent)


def late_flush(pid: int) -> float:
    with recording(pid, "--flush", f"interval={PERIOD}s") as process:
        times = times_of_changes(lambda: Path("a.trace").stat().st_size)
        process.send_signal(signal.SIGTERM)
    return worst(times, start_of(Path("a.trace")))


def late_rotation(pid: int) -> float:
    with recording(pid, "--rotate", f"{PERIOD}s") as process:
        times = times_of_changes(lambda: len(list(Path().glob("a*.trace"))))
        process.send_signal(signal.SIGTERM)
    return worst(times, start_of(min(Path().glob("a*.trace"))))


def late_screens(screens: IO[str]) -> float:
    times, first = [], None
    for _ in range(PERIODS):
        screen = json.loads(screens.readline())
        times.append(time.time())
        first = first or screen
        assert screen["sampling"]["samples"]
    assert first
    return worst(times, (first["wall_ns"] - first["duration_ns"]) / 1e9)


def late_top(pid: int) -> float:
    with background(TRACECTL, "top", "--pid", pid, "--interval", f"{PERIOD}s", "--json") as top:
        assert top.stdout
        late = late_screens(top.stdout)
        top.terminate()
        top.communicate()
    return late


def daemon_megabytes(pid: int, captures: int) -> tuple[float, float]:
    """At its peak, and once the captures have ended."""
    with Daemon() as daemon:
        for _ in range(captures):
            daemon.ctl("start", "--pid", pid)
        time.sleep(5)
        daemon.ctl("stop", "--all")
        time.sleep(2)
        return daemon.figure("VmHWM") * 1024 / 1e6, daemon.figure("VmRSS") * 1024 / 1e6


def run(bench: Bench) -> None:
    with background(workloads.build("rados_user.c", "-l:librados.so.2")) as program:
        assert program.stdout and program.stdout.readline()
        for name, late in (("--duration", late_duration), ("a flush interval", late_flush),
                           ("--rotate", late_rotation), ("SIGTERM", late_signal),
                           ("a screen of top", late_top)):
            seconds = statistics.median(late(program.pid) for _ in range(bench.runs))
            bench.figure(f"lateness of {name}", seconds * 1000, "ms", at_most=LATE_MS)
        one, _ = daemon_megabytes(program.pid, 1)
        four, afterwards = daemon_megabytes(program.pid, 4)
    bench.figure("the daemon's peak with one capture", one, "MB")
    bench.figure("with four", four, "MB", at_most=1.15 * one + 30)
    bench.figure("two seconds after they end", afterwards, "MB", at_most=16)
