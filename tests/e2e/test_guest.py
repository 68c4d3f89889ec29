"""The guest offers what the other tests count on."""
import os
from pathlib import Path

import pytest

import support

pytestmark = pytest.mark.guest_only


def test_runs_the_kernel_that_was_asked_for():
    name = os.environ["TRACECTL_GUEST"]
    version = tuple(int(part) for part in os.uname().release.split(".")[:2])
    assert version >= (6, 17) if name == "backports" else name == "%d.%d" % version


def test_has_its_file_systems():
    mounts = dict(line.split()[1:3] for line in Path("/proc/mounts").read_text().splitlines())
    assert mounts["/sys/fs/cgroup"] == "cgroup2"
    assert mounts["/sys/kernel/tracing"] == "tracefs"
    assert mounts["/tmp"] == "tmpfs"
    os.close(os.open("/dev/fuse", os.O_RDWR))
    assert "fuse" in Path("/proc/filesystems").read_text().split()


def test_the_host_compiles_workloads():
    program = support.workload("exit_with.c", "-DSTATUS=7")
    assert support.run(program, status=None).returncode == 7
