"""What the tests of trace mode share."""
import contextlib
import os
import re
import subprocess
from pathlib import Path

import pytest

import support

MS = 1_000_000
EXACT = ["--threshold", "0", "--max-overhead", "off"]
# Guests are slow, and the safe exits differ little from kernel to kernel.
AUTO_IN_GUESTS = pytest.mark.parametrize(
    "exits", [pytest.param("auto", marks=pytest.mark.guest), "safe"])


def plain():
    return support.workload("calls_plain.c")


def goroutines():
    """Builds calls_go.go in the current folder."""
    support.run(support.tool("go"), "build", "-o", "goroutines", support.WORKLOADS / "calls_go.go",
                env={**os.environ, "CGO_ENABLED": "0"})
    return "./goroutines"


def patterns(*names):
    return [word for name in names for word in ("-f", name)]


def functions(*arguments):
    """The report's rows by name, without C++ parameters."""
    rows = support.query("report", *arguments)["trace"]["functions"]
    return {row["name"].split("(")[0]: row for row in rows}


def column(key, *arguments):
    return {name: row[key] for name, row in functions(*arguments).items() if row[key]}


def lanes(*arguments):
    return [lane["calls"] for lane in support.query("timeline", *arguments)["trace"]["threads"]]


def outline(calls):
    return [(call["depth"], call["name"]) for call in calls]


def events(*arguments):
    return support.query("info", *arguments)["events"]


def took(stderr, scenario):
    """How long calls_plain.c says that it took: no call within can have been longer."""
    return int(re.search(rf"{scenario} took (\d+)", stderr)[1])


def record_unharmed(options, *command):
    """Records a command, whose output must be what it is when left alone."""
    alone = support.run(*command, stdin=subprocess.DEVNULL)
    result = support.record(*options, "--", *command, stdin=subprocess.DEVNULL)
    assert result.stdout == alone.stdout
    return result


def expect(process, line):
    """Reads up to that line, and returns those before it."""
    lines = []
    while (read := process.stdout.readline()) != line + "\n":
        assert read, f"it ended with {process.wait()} before {line!r}, after {lines}"
        lines.append(read.strip())
    return lines


def proceed(process):
    process.stdin.write("\n")
    process.stdin.flush()


def start(spawn, *command):
    """A workload that waits for the test now and then: see await_test() in calls.h."""
    return spawn(*command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def start_recording(spawn, *arguments):
    support.require_root()
    return start(spawn, support.TRACECTL, "record", "-o", "tracectl.trace", *arguments)


def finish(process):
    output = process.communicate("", timeout=support.PATIENCE)[0]
    assert process.returncode == 0
    return output


def child_of(process):
    tasks = Path(f"/proc/{process.pid}/task")

    def listed():
        try:
            return "".join(path.read_text() for path in tasks.glob("*/children"))
        except (FileNotFoundError, ProcessLookupError):  # a thread has ended meanwhile
            return ""

    children = support.wait_for(listed, "a child")
    return int(children.split()[0])


def _code_ranges(pid, path):
    for line in Path(f"/proc/{pid}/maps").read_text().splitlines():
        fields = line.split()
        if "x" in fields[1] and fields[-1].endswith("/" + Path(path).name):
            first, end = (int(address, 16) for address in fields[0].split("-"))
            yield first, end - first, int(fields[2], 16)


def breakpoints(pid, path):
    """The bytes of the file that are breakpoints in the process, by offset."""
    found = {}
    original = Path(path).read_bytes()
    ranges = list(_code_ranges(pid, path))
    assert ranges, f"process {pid} has no code of {path}"
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        for address, size, offset in ranges:
            code = os.pread(memory.fileno(), size, address)
            for match in re.finditer(b"\xcc", code):
                at = offset + match.start()
                if at < len(original) and original[at] != 0xcc:
                    found[at] = original[at]
    return found


def probes_own_exits(pid, path):
    """Whether a `ret` has a probe, as none has while return probes do the timing."""
    return 0xc3 in breakpoints(pid, path).values()


def kernel_has_guards():
    """Sessions, which let a BPF program refuse a return probe call by call."""
    with contextlib.suppress(OSError):
        return b"BPF_TRACE_UPROBE_SESSION" in Path("/sys/kernel/btf/vmlinux").read_bytes()
    return False


def records(kind, *arguments):
    return [event for event in support.exported(*arguments) if event["kind"] == kind]
