"""Running tracectl and the workloads from tests."""
import functools
import json
import os
import subprocess
import time
from pathlib import Path

import pytest

from harness import conda, paths, workloads
from harness.daemon import PATIENCE
from harness.paths import BUILD, ROOT, TRACECTL, TRACECTLD, WORKLOADS  # noqa: F401

IN_GUEST = "TRACECTL_GUEST" in os.environ


def require(condition, reason):
    """Skips the test, or in CI fails it, unless the condition holds."""
    if not condition:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def require_root():
    require(os.geteuid() == 0, "loading BPF programs needs root")


@functools.cache
def sanitized():
    """Whether tracectl has a sanitizer, which reserves terabytes and so fits under no cap."""
    program = TRACECTL.read_bytes()
    return b"__asan_init" in program or b"__tsan_init" in program


def available(find, *arguments, **options):
    """Calls a function of the harness, and treats what this machine lacks as require() does."""
    try:
        return find(*arguments, **options)
    except paths.Unavailable as reason:
        require(False, str(reason))


def tool(name):
    return available(paths.tool, name)


def conda_prefix(package, dependencies=True):
    """The folder where a package of conda-forge, such as "python=3.12", is installed."""
    return available(conda.prefix, package, dependencies)


def run(*command, status=0, **options):
    """Runs a command to its end and checks its exit status, unless that is None."""
    options = {"timeout": PATIENCE, "errors": "surrogateescape", **options}
    result = subprocess.run([str(word) for word in command], capture_output=True, **options)
    assert status is None or result.returncode == status, result.stderr
    return result


def tracectl(*arguments, **options):
    return run(TRACECTL, *arguments, **options)


def query(*arguments):
    return json.loads(tracectl(*arguments, "--json").stdout)


def record(*arguments, output="tracectl.trace", **options):
    require_root()
    return tracectl("record", "-o", output, *arguments, **options)


def folded(*arguments):
    """The folded export, as pairs of a list of frames (the process first) and a value."""
    text = tracectl("export", *(arguments or ["tracectl.trace"]), "--format", "folded").stdout
    pairs = (line.rsplit(" ", 1) for line in text.splitlines())
    return [(stack.split(";"), int(value)) for stack, value in pairs]


def exported(*arguments):
    """The events of the jsonl export."""
    text = tracectl("export", *arguments, "--format", "jsonl").stdout
    return [json.loads(line) for line in text.splitlines()]


def wait_for(condition, what):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.02)
    return result


def workload(source, *flags, compiler=None, name=None):
    """Compiles a file of tests/workloads, optimised and without frame pointers."""
    return available(workloads.build, source, *flags, compiler=compiler, name=name)


def small_disk(spawn, size):
    """A folder on a file system of that size, which goes with the namespace that it is in."""
    require_root()
    os.mkdir("small")
    holder = spawn(tool("unshare"), "--mount", "sh", "-c",
                   f"mount -t tmpfs -o size={size} none small && echo mounted && exec cat",
                   stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    assert holder.stdout.readline() == b"mounted\n"
    return Path(f"/proc/{holder.pid}/cwd/small")
