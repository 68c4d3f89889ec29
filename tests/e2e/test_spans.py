"""--span."""
from pathlib import Path

import pytest

import calls
import readers
import support
import test_system_calls
import test_usdt
from calls import EXACT, MS
from support import record, tracectl
from values import ask, counts_by, refusal, timeline, values_of

pytestmark = pytest.mark.in_turn

WORK = ["--span", "work=begin..finish*", *ask(name="name@begin", status="status@finish*")]
BY_KEY = [*WORK, *ask(key="id")]


def program():
    return support.workload("spans.c", "-g")


def spans(*arguments):
    """By the name that each was begun with."""
    return {call["values"]["name"]: call for call in timeline(*arguments) if call["name"] == "work"}


@pytest.mark.guest
def test_spans_with_keys_overlap_and_move_between_threads():
    result = record(*BY_KEY, "--", program(), "overlapping")
    own = {line.split()[0]: int(line.split()[1]) for line in result.stdout.splitlines()}
    found = spans()
    assert {name: span["values"] for name, span in found.items()} == {
        "long": {"name": "long", "key": 1, "status": 200},
        "short": {"name": "short", "key": 2, "status": 404},
        "moved": {"name": "moved", "key": 3, "status": 302}}
    for name, least_ms in ("long", 50), ("short", 40), ("moved", 10):
        assert least_ms * MS <= found[name]["duration_ns"] <= own[name]
    assert calls.functions()["work"]["calls"] == 3


def test_perfetto_has_a_track_for_each_span_that_overlaps():
    record(*BY_KEY, "--", program(), "overlapping")
    tracectl("export", "--format", "perfetto", "-o", "trace.pftrace")
    (rows,) = readers.perfetto("trace.pftrace", """select track.name, dur from slice
        join track on track.id = track_id where slice.name = 'work' order by ts""")
    found = spans()
    assert rows == [(f"spans {track}", found[name]["duration_ns"])
                    for track, name in ((1, "long"), (2, "short"), (1, "moved"))]


@pytest.mark.parametrize("options", [pytest.param(WORK, marks=pytest.mark.guest), BY_KEY],
                         ids=["by thread", "by key"])
def test_a_span_that_never_ends_is_counted_and_not_timed(options):
    record(*options, "--", program(), "without-ends")
    row = calls.functions()["work"]
    assert (row["calls"], row["untimed"], row["unfinished"]) == (4, 3, 0)
    assert list(spans()) == ["whole" if options == WORK else "abandoned"]
    assert counts_by("name", "work") == dict.fromkeys(
        ["replaced", "whole", "abandoned", "orphaned"], 1)
    # Some are counted only as their thread ends.
    assert all(row["tid"] for row in support.query("report", "--per-thread")["trace"]["functions"]
               if row["calls"])


def test_a_key_can_be_used_again_before_the_call_that_ends_its_span_has_returned():
    record(*BY_KEY, "--", program(), "reused")
    found = spans()
    assert {name: span["values"]["status"] for name, span in found.items()} == {"first": 200,
                                                                                "again": 500}
    assert found["first"]["duration_ns"] >= 20 * MS and found["again"]["duration_ns"] >= 40 * MS


def test_short_spans_are_counted_by_the_values_of_both_ends():
    record(*BY_KEY, "--threshold", "1h", "--max-overhead", "off", "--", program())
    assert timeline() == []
    assert counts_by("name", "work") == {"get": 2000, "set": 1000}
    assert counts_by("status", "work") == {200: 2400, 500: 600}
    assert calls.functions()["work"]["median_ns"] > 0


def test_a_slow_span_is_a_trigger_though_its_ends_are_quick():
    record("--span", "order=usdt:shop:order__start..usdt:shop:order__done", "--flight",
           "--trigger", "slow=15ms", *ask(item="str(arg0)@order__start"),
           "--", test_usdt.program(), "orders")
    assert values_of("order", "tracectl.trace.1")[0] == {"item": "tea"}
    # USDT probes that are only its ends are not shown.
    assert {name: row["calls"] for name, row in calls.functions().items()} == {"order": 2}


@pytest.mark.guest
def test_usdt_probes_without_values_mark_spans():
    marks = ["--span", "order=usdt:shop:order__start..usdt:shop:order__done",
             "--span", "pause=usdt:shop:order__done..usdt:shop:order__start"]
    record(*marks, *EXACT, "--", test_usdt.program(), "orders")
    tea, pause, cake = timeline()
    assert [tea["name"], pause["name"], cake["name"]] == ["order", "pause", "order"]
    assert tea["duration_ns"] >= 20 * MS and cake["duration_ns"] >= MS
    assert tea["start_ns"] + tea["duration_ns"] == pause["start_ns"]
    assert pause["start_ns"] + pause["duration_ns"] == cake["start_ns"]
    assert {name: (row["calls"], row["untimed"]) for name, row in calls.functions().items()} == {
        "order": (2, 0), "pause": (2, 1)}


def test_a_span_can_begin_with_a_result():
    record("--span", "file=syscall:openat..syscall:close", *EXACT,
           *ask(key="result@openat", name="str(arg1)@openat"), *ask(key="arg0@close"),
           "--", test_system_calls.program())
    files = {call["values"]["name"]: call for call in timeline() if call["name"] == "file"}
    assert files["second"]["duration_ns"] >= 50 * MS
    assert files["first"]["start_ns"] + files["first"]["duration_ns"] < files["second"]["start_ns"]
    assert calls.functions()["file"]["untimed"] == 0


def test_an_open_span_is_in_a_snapshot_and_does_not_outlast_a_pause(daemon, spawn):
    target = calls.start(spawn, program(), "open")
    calls.expect(target, "ready")
    daemon.ctl("start", "--name", "x", "-o", "x", "--pid", target.pid, *BY_KEY)
    calls.proceed(target)
    calls.expect(target, "begun")
    daemon.ctl("snapshot", "x", "-o", "snapshot")
    daemon.ctl("pause", "x")
    daemon.ctl("resume", "x")
    calls.proceed(target)
    calls.expect(target, "finished")
    daemon.ctl("stop", "x")
    for path in "snapshot", "x":
        assert [(call["unfinished"], call["values"]) for call in timeline(path)
                if call["name"] == "work"] == [(True, {"name": "stuck", "key": 1})]
    assert "spans of tid" in tracectl("timeline", "x").stdout


def test_a_key_at_one_end_only_is_warned_of():
    result = record(*WORK, *ask(key="id@begin"), "--", program(), "reused")
    assert "paired by thread, since only its start has a value named key" in result.stderr


def test_refusals():
    command = ["--", program(), "overlapping"]
    assert "two dots" in refusal("--span", "work=begin,finish", *command, status=2)
    assert "another span has that name" in refusal(*WORK, *WORK, *command, status=2)
    assert "near matches: finish" in refusal("--span", "work=begin..finsh", *command)
    assert "'_start' is skipped" in refusal("--span", "work=begin.._start", *command)
    assert not Path("tracectl.trace").exists()
