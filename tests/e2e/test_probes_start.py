"""Targets that change while their capture is being prepared."""
import shutil
import subprocess

import pytest

import support
from harness import heaps

# Only some starts meet the moment at which the library comes.
STARTS = 30


@pytest.mark.costly
def test_a_library_that_comes_and_goes_is_not_taken_to_lack_the_function(spawn, daemon):
    support.available(heaps.private, "libm.so.6")
    program = shutil.copy(support.workload("reloader.c", heaps.BESIDE), "./reloader")
    target = spawn(program, stdout=subprocess.PIPE)
    assert target.stdout.readline() == b"ready\n"
    for _ in range(STARTS):
        daemon.ctl("start", "--name", "x", "--pid", target.pid, "-f", "main", "-f", "libm:cbrt",
                   "--no-file-flush")
        daemon.ctl("stop", "x")
    assert target.poll() is None and "matches no function" not in daemon.log()
