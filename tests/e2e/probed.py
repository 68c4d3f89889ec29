"""Driving tests/workloads/on_demand.c under probes."""
import contextlib
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

import support


class Puppet:
    """A running on_demand.c, started by itself or by a command."""

    def __init__(self, spawn, *command, **options):
        self.process = spawn(*command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True,
                             **options)
        self.pid = int(self.process.stdout.readline())

    def do(self, line):
        self.process.stdin.write(line + "\n")
        self.process.stdin.flush()
        return int(self.process.stdout.readline())

    def finish(self):
        self.process.stdin.close()
        assert self.process.wait(support.PATIENCE) == 0


def recorded_puppet(spawn, program, *options, **spawn_options):
    support.require_root()
    return Puppet(spawn, support.TRACECTL, "record", *options, "--", program, **spawn_options)


def has_breakpoint(pid, program, function):
    """Looks at the first byte of a function of a position-independent program, through a thread."""
    symbols = support.run(support.tool("nm"), program).stdout.splitlines()
    address = next(int(line.split()[0], 16) for line in symbols if line.endswith(" " + function))
    with open(f"/proc/{pid}/maps") as maps, open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        base = next(int(line.split("-")[0], 16) for line in maps if f"/{program.name}" in line)
        memory.seek(base + address)
        return memory.read(1) == b"\xcc"


def thread_files(recorder, thread, name):
    """That file of /proc for each of the recorder's threads of that name."""
    texts = []
    for task in Path(f"/proc/{recorder.pid}/task").iterdir():
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            if (task / "comm").read_text() == thread + "\n":
                texts.append((task / name).read_text())
    return texts


def is_active(recorder):
    """Hits are ignored until all probes are in, and the sequencer starts after that."""
    return bool(thread_files(recorder, "tracectl-seq", "comm"))


def is_done_attaching(recorder):
    """Through tracefs, a breakpoint is in the code before its BPF program is attached to it."""
    ppoll = "271 "
    return any(call.startswith(ppoll) for call in thread_files(recorder, "tracectl-ctl", "syscall"))


def attach(spawn, pid, program, function, *options):
    """Starts recording a process, and waits until calls of the function are seen."""
    support.require_root()
    recorder = spawn(support.TRACECTL, "record", "--pid", pid, *options)
    support.wait_for(lambda: recorder.poll() is not None or has_breakpoint(pid, program, function),
                     "the probe")
    assert recorder.poll() is None
    support.wait_for(lambda: is_active(recorder), "the capture's start")
    return recorder


def stop(recorder):
    recorder.send_signal(signal.SIGINT)
    assert recorder.wait(support.PATIENCE) == 0


def call_counts(trace="tracectl.trace"):
    """By name, the calls of each function of that name that was called, in ascending order."""
    counts = {}
    for row in support.query("report", trace)["trace"]["functions"]:
        if row["calls"]:
            counts[row["name"]] = sorted([*counts.get(row["name"], []), row["calls"]])
    return counts


def coverage(*arguments):
    return support.query("report", *arguments)["coverage"]


def ran(*arguments):
    return {row["name"] for row in coverage(*arguments)["functions"] if row["hit"]}


BOTH_MODES = pytest.mark.parametrize("mode", ["trace", "coverage"])
TRACE_IN_GUESTS = pytest.mark.parametrize(
    "mode", [pytest.param("trace", marks=pytest.mark.guest), "coverage"])


def private_copy(program, name=None):
    """A copy in the current folder, which no process but the test's own maps."""
    return Path(shutil.copy(program, name or Path(program).name)).resolve()


def seen(mode, *arguments):
    """The names of the functions that ran under probes."""
    return ran(*arguments) if mode == "coverage" else set(call_counts(*arguments))


def gaps(*arguments):
    return {(gap["pid"], gap["object"], gap["reason"])
            for gap in support.query("info", *arguments)["gaps"]}
