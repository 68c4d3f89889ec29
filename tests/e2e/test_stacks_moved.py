"""Code that was moved to other memory keeps its names and callers, if it is still the file's."""
import contextlib
import os
import subprocess
from pathlib import Path

import pytest

import support
from sampled import go, recording, samples, total, waiting, within

pytestmark = pytest.mark.together

FLUSH = ("--flush", "interval=100ms")
HOW_STARTED = pytest.mark.parametrize("attach", [False, True], ids=["command", "pid"])


def program(*flags):
    return support.workload("moves_text.c", "-fno-toplevel-reorder", *flags)


@contextlib.contextmanager
def running(spawn, attach, *command):
    """Gives the process whose input the command reads, and ends the command by closing that."""
    if attach:
        process = waiting(spawn, *command)
        with recording(*FLUSH, "--pid", process.pid):
            yield process
            process.stdin.close()
    else:
        support.require_root()
        process = waiting(spawn, support.TRACECTL, "record", *FLUSH, "--", *command)
        yield process
        process.stdin.close()
    assert process.wait(support.PATIENCE) == 0


def wait_for_samples(condition):
    support.wait_for(lambda: os.path.exists("tracectl.trace")
                     and total(samples(), condition) >= 300, "samples")


def is_anonymous(frames):
    return any(frame.startswith("[anon]") for frame in frames)


def assert_as_if_not_moved(spawn, attach, *command):
    def is_right(frames):
        return frames[0] == "_start" and frames[3:7] == ["main", "before", "outer", "inner"]

    with running(spawn, attach, *command):
        wait_for_samples(lambda frames: is_right(frames) or frames[0] == "[partial]")
    stacks = samples()
    wrong = total(stacks, lambda frames: frames[0] == "[partial]" or is_anonymous(frames)
                  or "inner" in frames and not is_right(frames))
    assert wrong <= total(stacks, is_right) * 0.01, stacks


@HOW_STARTED
@pytest.mark.parametrize("how", ["anonymous", "mremap", "memfd"])
def test_moved_code_is_named_and_whole(spawn, attach, how):
    assert_as_if_not_moved(spawn, attach, program(), how)


@pytest.mark.parametrize("flags", [("-static",), ("-fuse-ld=lld",), ("-Wl,-z,noseparate-code",)],
                         ids=" ".join)
def test_other_layouts_of_the_file(spawn, flags):
    assert_as_if_not_moved(spawn, True, program(*flags), "anonymous")


@pytest.mark.guest_only
@pytest.mark.parametrize("attach, how", [(False, "huge"), (True, "pages/textXXXXXX")])
def test_code_on_huge_pages(spawn, attach, how):
    Path("/proc/sys/vm/nr_hugepages").write_text("4")
    Path("pages").mkdir()
    subprocess.run(["mount", "-t", "hugetlbfs", "none", "pages"], check=True)
    try:
        assert_as_if_not_moved(spawn, attach, program("-no-pie", "-DUNIT=0x200000"), how)
    finally:
        subprocess.run(["umount", "--lazy", "pages"], check=True)
        Path("/proc/sys/vm/nr_hugepages").write_text("0")


@HOW_STARTED
def test_a_page_that_is_changed_loses_its_names(spawn, attach):
    with running(spawn, attach, program(), "anonymous") as process:
        wait_for_samples(lambda frames: within(frames, "before", "inner"))
        go(process)
        wait_for_samples(lambda frames: is_anonymous(frames) or within(frames, "after", "inner"))
    stacks = samples()
    assert total(stacks, is_anonymous) >= 300
    assert not total(stacks, lambda frames: "inner" in frames and "before" not in frames), stacks


def test_the_kernel_walks_through_moved_code(spawn):
    """With a ring that has no room for a shipped stack of this size, only it can make one whole."""
    process = waiting(spawn, program("-DFRAME=100000"), "mremap")
    with recording(*FLUSH, "--ring-size", "64K", "--frequency", 199, "--pid", process.pid):
        wait_for_samples(lambda frames: within(frames, "_start", "before", "outer", "inner"))
        process.stdin.close()
