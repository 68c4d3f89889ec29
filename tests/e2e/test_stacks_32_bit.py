"""32-bit programs have names and whole stacks, and are not probed."""
import os
import sysconfig
from pathlib import Path

import pytest

import support
from sampled import go, recording, samples, shapes, total, waiting, within

pytestmark = pytest.mark.together

# The kernel's headers are the same for both sizes, but only gcc-multilib links them into place.
M32 = ("-m32", "-idirafter", f"/usr/include/{sysconfig.get_config_var('MULTIARCH')}")
NO_CFI = ("-fno-omit-frame-pointer", "-fno-asynchronous-unwind-tables")
BARE = ("-fomit-frame-pointer", "-fno-asynchronous-unwind-tables", "-g0")


@pytest.fixture(autouse=True)
def has_a_32_bit_libc():
    support.require(Path("/usr/lib32/libc.a").exists(), "libc6-dev-i386 is not installed")


def sample(shape, *flags, ms=500):
    support.record("--", shapes(*M32, *flags), shape, ms)
    stacks = samples()
    assert total(stacks, lambda frames: frames[0] == "[partial]") <= total(stacks) * 0.01, stacks
    return stacks


def assert_reached_by(stacks, last, condition):
    there = [(frames, count) for frames, count in stacks if last in frames]
    assert there and total(there, condition) >= total(there) * 0.99, stacks


@pytest.mark.parametrize("flags", [
    (), ("-static",), ("-no-pie", "-fno-pic"), ("-fno-omit-frame-pointer",), ("-fuse-ld=lld",),
], ids=" ".join)
def test_walks_through_libc(flags):
    assert_reached_by(sample("a", *flags), "compare", lambda frames: frames[0] == "_start"
                      and frames[3:6] == ["main", "a", "b"] and "qsort" in frames[6])


@pytest.mark.parametrize("flags", [(), ("-static",)], ids=["dynamic", "static"])
@pytest.mark.parametrize("shape, chain", [
    ("prologues", ["saves_registers"]),
    ("realigned", ["leaf"]),
    ("system_calls", ["__kernel_vsyscall"]),
    ("signalled", ["raise", "__kernel_vsyscall", "__kernel_sigreturn", "handler", "leaf"]),
    ("informed", ["raise", "__kernel_vsyscall", "__kernel_rt_sigreturn", "handler", "leaf"]),
])
def test_is_whole_wherever_the_sample_falls(shape, chain, flags):
    assert_reached_by(sample(shape, *flags), chain[-1],
                      lambda frames: within(frames, "_start", "main", shape, *chain))


def test_stubs_have_names_and_callers():
    assert_reached_by(sample("stubs"), "pthread_getconcurrency@plt",
                      lambda frames: frames[0] == "_start" and frames[3:5] == ["main", "stubs"])


def test_threads_are_whole():
    stacks = sample("threads", "-static", ms=200)
    assert_reached_by(stacks, "three_parts", lambda frames: "clone" in frames[0]
                      and frames[1:4] == ["start_thread", "split", "three_parts"])


@pytest.mark.parametrize("flags", [
    NO_CFI, ("-fno-asynchronous-unwind-tables", "-g", "-gz"), BARE,
], ids=["frame_pointers", "debug_frame", "inferred"])
def test_code_without_eh_frame_is_whole(flags):
    assert_reached_by(sample("depth_300", *flags), "leaf",
                      lambda frames: frames[0] == "_start" and frames.count("recurse") == 300)


@pytest.mark.parametrize("shape, last", [("prologues", "saves_registers"), ("realigned", "leaf")])
def test_inferred_rules_skip_no_caller(shape, last):
    assert_reached_by(sample(shape, *BARE), last,
                      lambda frames: within(frames, "_start", "main", shape, last))


def test_inlined_functions_are_found_in_the_dwarf():
    assert_reached_by(sample("leaf", "-g", "-gz"), "spin",
                      lambda frames: within(frames, "_start", "main", "leaf", "spin"))


@pytest.mark.guest
def test_the_kernel_walks_alone_once_it_has_the_tables(spawn):
    """A shipped stack of this depth does not fit the ring, so only the kernel can make it whole."""
    def whole():
        return total(samples(), lambda frames: frames[0] == "_start"
                     and frames[3:6] == ["main", "untouched_frame", "leaf"])

    support.require_root()
    recorder = spawn(support.TRACECTL, "record", "--ring-size", "64K", "--frequency", "99",
                     "--flush", "interval=200ms", "--", "setpriv", "--pdeathsig", "KILL",
                     shapes(*M32), "untouched_frame", 600_000)
    support.wait_for(lambda: os.path.exists("tracectl.trace") and whole() >= 50, "whole stacks")
    recorder.terminate()
    assert recorder.wait(support.PATIENCE) == 0


@pytest.mark.guest
def test_a_blocked_thread_is_whole(spawn):
    def blocked():
        return [(frames, count) for frames, count in samples() if "read" in frames]

    process = waiting(spawn, shapes(*M32), "leaf", 1, "wait")
    with recording("--pid", process.pid, "--clock", "wall", "--flush", "interval=100ms"):
        support.wait_for(blocked, "a sample of the wait")
        go(process)
    assert_reached_by(blocked(), "read",
                      lambda frames: within(frames, "_start", "main", "read", "__kernel_vsyscall"))


@pytest.mark.in_turn
@pytest.mark.parametrize("mode", ["trace", "coverage"])
def test_probes_are_refused(spawn, mode):
    choice = ("--mode", mode, "-f", "leaf")
    result = support.record(*choice, "--", shapes(*M32), "leaf", 1, status=1)
    assert "32-bit code, which can be sampled but not probed" in result.stderr
    process = waiting(spawn, shapes(*M32), "leaf", 1, "wait")
    result = support.record(*choice, "--pid", process.pid, "--duration", "10ms", status=1)
    assert "32-bit code, which can be sampled but not probed" in result.stderr
