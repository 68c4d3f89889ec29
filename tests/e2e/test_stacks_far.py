"""Stacks are whole past huge frames, through other areas of memory, and by any rule of CFI."""
import os
import re
import shutil
import signal
import subprocess

import pytest

import support
from sampled import assert_whole, samples, total, within

pytestmark = pytest.mark.alone

BURIED = ("_start", "main", "buried", "on_stack", "huge_elsewhere")


def on_tour(stacks):
    found = [(frames, count) for frames, count in stacks
             if any(frame.startswith("stop_") for frame in frames)]
    assert total(found) >= 100
    return found


def assert_through(stacks, *chain):
    wrong = [(frames, count) for frames, count in stacks if not within(frames, *chain)]
    assert stacks and total(wrong) <= total(stacks) * 0.01, wrong


def record_until(spawn, condition, *arguments):
    """The tables take as long to arrive as the machine is busy, so the program runs until then."""
    support.require_root()
    recorder = spawn(support.TRACECTL, "record", "--symbols", "names", "--flush", "interval=200ms",
                     *arguments, stdin=subprocess.PIPE)
    support.wait_for(lambda: os.path.exists("tracectl.trace") and condition(samples()),
                     "whole stacks")
    return recorder


def warmed_up(stacks):
    return total(stacks, lambda frames: within(frames, *BURIED, "warm_up")) >= 50


def test_a_huge_frame_is_passed_while_the_kernel_still_lacks_rules():
    support.record("--ring-size", "128M", "--", support.workload("far_stacks.c"), "huge")
    assert_through(on_tour(samples()), "_start", "main", "huge", "tour")


@pytest.mark.parametrize("shape, flags, chain", [
    ("threaded", (), ("start_thread", "threaded", "huge")),
    ("visiting", ("-fno-omit-frame-pointer",),
     ("_start", "main", "visiting", "on_stack", "visitor", "goes_back", "on_stack"))])
def test_far_frames_are_shipped_before_the_kernel_has_been_there(spawn, shape, flags, chain):
    support.require_root()
    recorder = spawn(support.TRACECTL, "record", "--ring-size", "128M", "--",
                     support.workload("far_stacks.c", *flags), shape, stdin=subprocess.PIPE,
                     stdout=subprocess.PIPE, text=True)
    assert recorder.stdout.readline() == "ready\n"
    # A recorder that stands still gives the kernel no tables.
    recorder.send_signal(signal.SIGSTOP)
    recorder.stdin.close()
    assert recorder.stdout.readline() == "done\n"
    recorder.send_signal(signal.SIGCONT)
    assert recorder.wait(support.PATIENCE) == 0
    assert_through(on_tour(samples()), *chain, "tour")


def test_rustc_has_whole_stacks():
    """It has a frame of 540 KB, behind 28 KB of thread-local variables."""
    support.record("--symbols", "names", "--ring-size", "128M", "--",
                   support.conda_prefix("rust=1.95") / "bin/rustc", "-O", "--emit=obj",
                   support.WORKLOADS / "generics.rs")
    compiling = [(frames, count) for frames, count in samples()
                 if any("rustc_" in frame for frame in frames)]
    assert total(compiling) >= 500  # or one sample would be more than the hundredth
    assert_whole(compiling, 0.99)


def test_other_areas_are_shipped_once_the_kernel_has_been_there(spawn):
    recorder = record_until(spawn, warmed_up, "--ring-size", "128M", "--",
                            support.workload("far_stacks.c"), "buried")
    recorder.communicate(timeout=support.PATIENCE)
    assert_through(on_tour(samples()), *BURIED, "tour")


@pytest.mark.together
@pytest.mark.guest
def test_the_kernel_alone_crosses_to_another_stack(spawn):
    """No area fits so small a ring."""
    recorder = record_until(spawn, warmed_up, "--ring-size", "64K", "--frequency", "99", "--",
                            support.workload("far_stacks.c"), "buried")
    recorder.communicate(timeout=support.PATIENCE)
    assert recorder.returncode == 0 and warmed_up(samples())


def test_expressions_and_registers_saved_in_odd_places_are_followed():
    support.record("--", support.workload("far_stacks.c"), "complex")
    assert_through(on_tour(samples()), "_start", "main", "computes_cfa", "complex", "on_stack",
                   "inner", "hides_r13", "tour")


def test_ocaml_has_whole_stacks_through_fibers_c_and_its_collector(spawn):
    prefix = support.conda_prefix("ocaml=5")
    shutil.copy(support.WORKLOADS / "fibers.ml", ".")
    support.run(support.tool("micromamba"), "run", "--prefix", prefix, "ocamlopt", "-g",
                "fibers.ml", "-o", "fibers")

    # The first few samples are partial, and more of them on a busy machine.
    recorder = record_until(spawn, lambda stacks: total(stacks) >= 6000, "--", "setpriv",
                            "--pdeathsig", "KILL", "./fibers")
    recorder.terminate()
    assert recorder.wait(support.PATIENCE) == 0
    stacks = [([re.sub(r"^camlFibers\W(\w+)_\d+$", r"\1", frame) for frame in frames], count)
              for frames, count in samples()]
    assert_whole(stacks, 0.99)
    filling = [(frames, count) for frames, count in stacks if "fill" in frames]
    assert_through(filling, "_start", "main", "caml_start_program", "round", "fill")
    for chain in (("round", "caml_runstack", "in_fiber", "fill"),
                  ("fill", "label", "caml_c_call", "caml_format_int"),
                  ("fill", "caml_call_gc")):
        assert total(filling, lambda frames: within(frames, *chain)) >= 10, chain
