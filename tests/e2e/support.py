"""Running tracectl and the workloads from tests."""
import hashlib
import json
import os
import shutil
import subprocess
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("TRACECTL_BUILD", ROOT / "build")).resolve()
TRACECTL = BUILD / "tracectl"
TRACECTLD = BUILD / "tracectld"
WORKLOADS = ROOT / "tests" / "workloads"
IN_GUEST = "TRACECTL_GUEST" in os.environ
# An upper bound for anything to happen, never a measure of speed.
PATIENCE = 120


def require(condition, reason):
    """Skips the test, or in CI fails it, unless the condition holds."""
    if not condition:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def require_root():
    require(os.geteuid() == 0, "loading BPF programs needs root")


def tool(name):
    path = shutil.which(name, path="/usr/bin:/usr/sbin:" + os.environ["PATH"])
    require(path, f"{name} is not installed")
    return path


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


def wait_for(condition, what):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.02)
    return result


def workload(source, *flags, compiler=None, name=None):
    """Compiles a file of tests/workloads, optimised and without frame pointers, once per content.

    The guest is too slow to compile: it finds what the same test left when it ran on the host.
    """
    path = WORKLOADS / source
    compiler = compiler or ("g++" if path.suffix == ".cc" else "gcc")
    flags = [str(flag) for flag in flags]
    text = b"".join(file.read_bytes() for file in [path, *sorted(path.parent.glob("*.h"))])
    key = hashlib.sha256(repr((compiler, flags)).encode() + text).hexdigest()[:16]
    output = ROOT / "build" / "workloads" / key / (name or path.stem)
    if not output.exists():
        assert not IN_GUEST, f"{source} was not built on the host"
        output.parent.mkdir(parents=True, exist_ok=True)
        partial = output.with_name(f"partial-{os.getpid()}")
        run(tool(compiler), "-O2", "-fomit-frame-pointer", "-pthread", "-D_GNU_SOURCE", path,
            *flags, "-o", partial)
        partial.rename(output)
    return output
