"""Calls that end in a tail call last until their callers have the result."""
import re

import pytest

import calls
import probed
import support
from calls import MS, patterns

pytestmark = pytest.mark.in_turn

NAP_NS = 10 * MS
DIRECT = ["by_jump", "by_plt", "by_virtual", "by_table"]


def library():
    return support.workload("calls_tail.cc", "-DLIBRARY", "-shared", "-fPIC", name="libtail.so")


def program(*flags):
    return support.workload("calls_tail.cc", *flags, "-Wl,--no-as-needed", str(library()))


def took(stderr, scenario):
    """How long each round took, as the program says: no call within can have been longer."""
    found = re.findall(rf"{scenario} took (\d+)", stderr)
    assert found, stderr
    return [int(ns) for ns in found]


@pytest.mark.guest
@pytest.mark.parametrize("exits", ["auto", "safe"])
def test_every_kind_of_tail_call_is_timed_from_the_first_call(exits):
    result = calls.record_unharmed([*patterns(*DIRECT), "--exits", exits, "--args", "--stacks"],
                                   program(), "direct", 3)
    assert calls.column("calls") == dict.fromkeys(DIRECT, 3)
    assert calls.column("jumped") == calls.column("unwound") == calls.column("untimed") == {}
    assert min(row["min_ns"] for row in calls.functions().values()) >= NAP_NS
    (lane,) = calls.lanes()
    assert calls.outline(lane) == 3 * [(0, name) for name in DIRECT]
    for index, limit_ns in enumerate(took(result.stderr, "direct")):
        made = lane[4 * index:][:4]
        assert sum(call["duration_ns"] for call in made) <= limit_ns
        assert [call["result"] for call in made] == 4 * [2 * index + 3]
    assert all(call["stack"][-2:] == ["main", "round_of"] for call in lane)


@pytest.mark.parametrize("flags", [["-fno-plt"], ["-fno-pie", "-no-pie"]], ids=lambda f: f[0])
def test_tail_calls_of_other_builds(flags):
    calls.record_unharmed(["-f", "by_*", "--threshold", "1h"], program(*flags), "direct", 2)
    assert calls.column("calls") == dict.fromkeys(DIRECT, 2) and calls.column("jumped") == {}
    assert min(calls.column("min_ns").values()) >= NAP_NS


@pytest.mark.parametrize("names", [["by_relay", "by_jump"], ["by_jump"], ["by_relay", "work"]],
                         ids=" ".join)
def test_a_chain_of_tail_calls_is_timed_whichever_of_its_links_are_traced(names):
    result = support.record(*patterns(*names), "--", program(), "relay", 2)
    (lane,) = calls.lanes()
    assert calls.outline(lane) == 2 * list(enumerate(names))
    assert not any(call["jumped"] or call["unwound"] for call in lane)
    assert all(NAP_NS <= call["duration_ns"] <= max(took(result.stderr, "relay")) for call in lane)


@pytest.mark.guest
def test_an_exception_out_of_a_tail_call_unwinds_the_call():
    result = calls.record_unharmed(["-f", "by_jump"], program(), "throw", 2, "direct", 1)
    (lane,) = calls.lanes()
    assert [(call["unwound"], call["jumped"]) for call in lane] == [(True, False), (True, False),
                                                                    (False, False)]
    assert all(NAP_NS <= call["duration_ns"] <= limit_ns
               for call, limit_ns in zip(lane, took(result.stderr, "throw")))


@pytest.mark.guest
@pytest.mark.parametrize("scenario, pattern", [("pointer", "by_pointer"),
                                               ("library", "libtail:library_entry")])
def test_a_caller_that_the_code_does_not_show_is_learnt_from_its_first_call(spawn, scenario,
                                                                            pattern):
    recording = calls.start_recording(spawn, "-f", pattern, *calls.EXACT, "--", program(),
                                      "await", "ready", scenario, 1, "await", "called",
                                      "untraced", 2, scenario, 3)
    calls.expect(recording, "ready")
    target = calls.child_of(recording)
    before = set(calls.breakpoints(target, program()))
    calls.proceed(recording)
    calls.expect(recording, "called")
    support.wait_for(lambda: set(calls.breakpoints(target, program())) - before, "a new probe")
    support.wait_for(lambda: probed.is_done_attaching(recording), "its program")
    calls.finish(recording)
    (lane,) = calls.lanes()
    assert [(call["jumped"], call["unwound"]) for call in lane] == [(True, False),
                                                                    *3 * [(False, False)]]
    (row,) = calls.functions().values()
    assert (row["calls"], row["jumped"]) == (4, 1)
    assert row["min_ns"] == min(call["duration_ns"] for call in lane[1:]) >= NAP_NS


@pytest.mark.parametrize("threshold", ["0", "1h"], ids=["recorded", "counted"])
def test_a_call_whose_end_is_not_seen_stays_out_of_the_percentiles(threshold):
    support.record("-f", "by_pointer", "--threshold", threshold, "--", program(), "pointer", 1)
    row = calls.functions()["by_pointer"]
    assert (row["calls"], row["jumped"], row["untimed"]) == (1, 1, 0)
    assert row["min_ns"] == row["median_ns"] == row["max_ns"] == 0
    assert sum(calls.events().values()) == 1
    assert row["probe_instead"] == "its caller, or work"
    assert re.search(r"Probe instead\nby_pointer +its caller, or work",
                     support.tracectl("report").stdout)


def test_a_slow_tail_call_triggers_a_snapshot():
    result = support.record("-f", "by_virtual", "--flight", "--trigger", "slow=5ms", "--",
                            program(), "direct", 1)
    assert "by_virtual took" in result.stderr
