"""Sampled stacks are whole, without frame pointers, wherever the sample falls."""
import os
import shutil

import pytest

import support
from sampled import (assert_whole, go, recording, samples, shapes, total, waiting, within)

pytestmark = pytest.mark.together


def sample(shape, ms=400, **options):
    support.record("--symbols", "names", "--", shapes(), shape, ms, **options)
    return samples()


@pytest.mark.guest
def test_walks_through_libc():
    stacks = sample("a", 600)
    assert_whole(stacks, 0.99)
    inside = [(frames, count) for frames, count in stacks if "compare" in frames]
    assert total(inside) >= 50
    for frames, _ in inside:
        assert frames[:2] == ["_start", "__libc_start_main"]
        assert frames[3:6] == ["main", "a", "b"] and frames[6].startswith("qsort")


@pytest.mark.parametrize("shape, chain", [
    ("prologues", ["prologues", "saves_registers"]),
    ("stubs", ["stubs", "pthread_getconcurrency@plt"]),
    ("signalled", ["signalled", "raise", "__restore_rt", "handler", "leaf"]),
    ("realigned", ["realigned", "leaf"]),
    ("untouched_frame", ["untouched_frame", "leaf"]),
    pytest.param("system_calls", ["system_calls", "syscall", "do_syscall_64"],
                 marks=pytest.mark.guest),
])
def test_is_whole_wherever_the_sample_falls(shape, chain):
    stacks = sample(shape)
    assert_whole(stacks, 0.99)
    # The workload also enters the kernel to read its clock, by another chain.
    there = total(stacks, lambda frames: chain[-1] in frames and shape in frames
                  and (shape != "system_calls" or "clock_gettime" not in frames))
    assert there >= 5
    assert total(stacks, lambda frames: within(frames, "_start", "main", *chain)) >= there - 2


def test_is_whole_in_the_vdso():
    stacks = sample("vdso")
    assert_whole(stacks)
    functions = support.query("report", "tracectl.trace")["sampling"]["functions"]
    assert sum(each["self"] for each in functions if each["object"] == "[vdso]") >= 50


@pytest.mark.alone
def test_deep_recursion_is_whole():
    inside = [frames for frames, _ in sample("depth_300") if "leaf" in frames]
    assert inside
    assert all(frames[0] == "_start" and frames.count("recurse") == 300 for frames in inside)


def test_recursion_past_the_limit_keeps_the_innermost_frames():
    # The ring holds all that is shipped, since one that is nearly full cuts stacks sooner.
    support.record("--symbols", "names", "--ring-size", "128M", "--", shapes(), "depth_5000", 400)
    inside = [(frames, count) for frames, count in samples() if "leaf" in frames]
    assert total(inside) >= 100
    for frames, _ in inside:
        assert frames[0] == "[partial]" and frames.count("recurse") >= 1000
    assert support.query("info", "tracectl.trace")["stacks"]["partial"] >= total(inside)


@pytest.mark.alone
def test_short_runs_of_a_program_that_is_then_deleted():
    shutil.copy(shapes(), "brief")
    support.record("--", "sh", "-c", "for i in $(seq 50); do ./brief leaf 30; done; rm brief")
    runs = [each for each in support.query("info", "tracectl.trace")["processes"]
            if each["name"] == "brief"]
    assert len(runs) == 50
    assert_whole(samples())
    for run in runs:
        stacks = samples("tracectl.trace", "--pid", run["pid"])
        assert total(stacks, lambda frames: within(frames, "_start", "main", "leaf")) >= 10


@pytest.mark.alone
def test_libraries_that_take_turns_at_one_address():
    flags = ("-shared", "-fPIC")
    first = support.workload("stack_plugin.c", *flags, name="first.so")
    second = support.workload("stack_plugin.c", *flags, "-DWORK=second_work", "-DFRAME=3000",
                              name="second.so")
    stacks = sample("plugins", 1500,
                    env={**os.environ, "FIRST_PLUGIN": first, "SECOND_PLUGIN": second})
    assert_whole(stacks, 0.99)
    for work in ("first_work", "second_work"):
        there = total(stacks, lambda frames: within(frames, "main", "plugins", "plugin_run", work))
        assert 500 < there == pytest.approx(total(stacks) / 2, rel=0.15)


def test_the_kernel_walks_alone_once_it_has_the_tables(spawn):
    """A shipped stack of this depth does not fit the ring, so only the kernel can make it whole."""
    def in_leaf_from(first):
        return total(samples(), lambda frames: frames[0] == first and "leaf" in frames)

    support.require_root()
    # The tables take as long to arrive as the machine is busy, so the program runs until they have.
    recorder = spawn(support.TRACECTL, "record", "--ring-size", "64K", "--frequency", "99",
                     "--flush", "interval=200ms", "--", "setpriv", "--pdeathsig", "KILL", shapes(),
                     "untouched_frame", 600_000)
    support.wait_for(lambda: os.path.exists("tracectl.trace")
                     and in_leaf_from("_start") >= max(75, in_leaf_from("[partial]")),
                     "most stacks to be whole")
    recorder.terminate()
    assert recorder.wait(support.PATIENCE) == 0
    assert in_leaf_from("_start") >= in_leaf_from("[partial]") >= 1


@pytest.mark.alone
def test_a_known_split_of_time_on_each_thread():
    support.record("--", shapes(), "threads", 1400)
    events = support.tracectl("export", "tracectl.trace", "--format", "jsonl").stdout
    tids = {int(line.split('"tid":')[1].split(",")[0].rstrip("}")) for line in events.splitlines()
            if "three_parts" in line}
    assert len(tids) == 3
    for tid in tids:
        stacks = samples("tracectl.trace", "--tid", tid)
        assert_whole(stacks)
        three = total(stacks, lambda frames: within(frames, "split", "three_parts"))
        one = total(stacks, lambda frames: within(frames, "split", "one_part"))
        assert 100 * three / (three + one) == pytest.approx(75, abs=2)


def test_a_process_whose_main_thread_has_left(spawn):
    process = waiting(spawn, shapes(), "headless", 300)
    support.wait_for(lambda: ") Z " in open(f"/proc/{process.pid}/stat").read(), "main to leave")
    with recording("--pid", process.pid):
        go(process)
    chain = ("start_thread", "outlives_main", "leaf")
    assert total(samples(), lambda frames: within(frames, *chain)) > 100


def test_code_with_frame_pointers_and_no_unwind_data():
    flags = ("-fno-asynchronous-unwind-tables", "-fno-omit-frame-pointer")
    support.record("--", shapes(*flags), "depth_300", 300)
    stacks = samples()
    assert total(stacks, lambda frames: within(frames, "_start", "main", "recurse", "leaf")) > 100
