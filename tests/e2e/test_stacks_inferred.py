"""Stacks are whole in code that has no .eh_frame, or partial, but never made up."""
import pytest

import support
from sampled import assert_whole, samples, shapes, total, within

pytestmark = pytest.mark.together


def is_partial(frames):
    return frames[0] == "[partial]"


def run_shape(shape, ms=600):
    """Long enough for the kernel to get its tables, so that both walkers have their turn."""
    support.record("--", support.workload("no_cfi.c"), shape, ms)
    return samples()


@pytest.mark.parametrize("flags", [
    pytest.param((), id="dynamic", marks=pytest.mark.guest),
    pytest.param(("-static",), id="static"),
    pytest.param(("-static", "-Os", "-fno-asynchronous-unwind-tables"), id="without_any_cfi"),
])
def test_musl_programs_have_whole_stacks(flags):
    support.record("--", support.workload("musl_sort.c", *flags, compiler="musl-gcc"), 900)
    stacks = samples()
    assert total(stacks, is_partial) <= total(stacks) * 0.01, stacks
    # musl's shared library is stripped, so its own frames are known by their number.
    callers = {"main": [], "handler": [], "thread": []}
    for frames, count in stacks:
        if "compare" in frames and not is_partial(frames):
            where = ("thread" if "in_thread" in frames else
                     "handler" if "in_handler" in frames else "main")
            callers[where] += [tuple(frames[:frames.index("sort")])] * count
    assert all(len(each) >= 20 and len(set(each)) == 1 for each in callers.values()), callers
    in_main, in_handler, in_thread = (each[0] for each in callers.values())
    assert len(in_main) == 3 and in_main[-1] == "main"
    assert in_handler[:len(in_main) + 1] == (*in_main, "raise") and in_handler[-1] == "in_handler"
    assert len(in_thread) == 3 and in_thread[-1] == "in_thread"
    if flags:
        assert in_main[1] == "libc_start_main_stage2"
        assert in_thread[:2] == ("__clone", "start") and in_handler[-2] == "__restore_rt"


@pytest.mark.alone
@pytest.mark.parametrize("flags", [(), ("-g",)], ids=["instructions", "debug_frame"])
def test_code_with_neither_cfi_nor_frame_pointers_is_whole(flags):
    support.record("--", shapes("-fno-asynchronous-unwind-tables", *flags), "depth_300", 300)
    inside = [(frames, count) for frames, count in samples() if "leaf" in frames]
    assert total(inside) > 100
    assert all(frames[0] == "_start" and frames.count("recurse") == 300 for frames, _ in inside)


def test_the_samples_of_a_stripped_function_add_up_under_its_start():
    flags = ("-fno-asynchronous-unwind-tables",)
    symbols = support.run("nm", shapes(*flags)).stdout.split()
    start = {name: int(symbols[symbols.index(name) - 2], 16) for name in ("recurse", "leaf")}
    support.run("strip", "-o", "bare", shapes(*flags))
    support.record("--", "./bare", "depth_300", 300)
    stacks = samples()
    assert_whole(stacks, 0.99)
    right = total(stacks, lambda frames: frames.count(f"bare+{start['recurse']:#x}") == 300
                  and f"bare+{start['leaf']:#x}" in frames)
    assert right >= total(stacks) * 0.9 > 100


@pytest.mark.alone
@pytest.mark.guest
def test_assembly_that_realigns_its_stack_is_whole():
    inside = [(frames, count) for frames, count in run_shape("assembly") if "count_down" in frames]
    assert total(inside) > 100
    for frames, _ in inside:
        assert frames[0] == "_start"
        assert frames[3:7] == ["main", "assembly", "keeps_rsp_in_memory", "count_down"]


@pytest.mark.guest
def test_a_return_address_that_follows_no_call_is_refused():
    inside = [(frames, count) for frames, count in run_shape("false_return")
              if "count_down" in frames]
    assert total(inside) > 100
    assert all(frames[:2] == ["[partial]", "count_down"] for frames, _ in inside), inside


def test_code_without_a_rule_is_not_walked_by_the_frame_pointer_of_its_caller():
    inside = [(frames, count) for frames, count in run_shape("no_rule")
              if frames[-1] == "defies_inference"]
    assert total(inside) > 100
    assert all(frames[-2] in ("[partial]", "keeps_frame_pointer") for frames, _ in inside), inside


@pytest.mark.alone
def test_generated_trampolines_keep_their_caller():
    inside = [(frames, count) for frames, count in run_shape("trampolines")
              if frames[-1].startswith("[anon]")]
    assert total(inside) > 100
    assert total(inside, lambda frames: within(frames, "_start", "main", "trampolines")
                 and frames[-2] == "trampolines") == total(inside), inside
