"""Trace mode's counts and times, for programs whose calls are known."""
import re
import subprocess

import pytest

import calls
import support
from calls import EXACT, MS, patterns

pytestmark = pytest.mark.in_turn

both_exits = pytest.mark.parametrize("exits", ["auto", "safe"])
NESTED = patterns("outer", "middle", "inner", "hot_empty")


@both_exits
def test_nested_calls_have_their_counts_times_and_stacks(exits):
    result = support.record(*NESTED, *EXACT, "--exits", exits, "--", calls.plain(), "nested", 3)
    rows = calls.functions()
    assert calls.column("calls") == {"outer": 3, "middle": 3, "inner": 9, "hot_empty": 3}
    assert calls.column("recorded") == calls.column("calls")
    assert 3 * 14 * MS <= rows["outer"]["total_ns"] <= calls.took(result.stderr, "nested")
    assert sum(row["self_ns"] for row in rows.values()) == rows["outer"]["total_ns"]
    for name, nap in [("outer", 3 * 5), ("middle", 3 * 3), ("inner", 9 * 2)]:
        assert rows[name]["self_ns"] >= nap * MS
    spread = [rows["inner"][key + "_ns"] for key in ("min", "median", "p90", "p99", "max")]
    assert spread == sorted(spread) and spread[0] >= 2 * MS

    (lane,) = calls.lanes()
    assert calls.outline(lane) == 3 * [(0, "outer"), (1, "hot_empty"), (1, "middle"), (2, "inner"),
                                       (2, "inner"), (1, "inner")]
    stacks = {";".join(stack[1:]): weight for stack, weight in support.folded()}
    assert set(stacks) == {"outer", "outer;hot_empty", "outer;inner", "outer;middle",
                           "outer;middle;inner"}
    assert stacks["outer;middle"] == rows["middle"]["self_ns"]
    assert stacks["outer;inner"] + stacks["outer;middle;inner"] == rows["inner"]["self_ns"]


def test_short_calls_are_counted_exactly_and_not_recorded():
    support.record(*NESTED, "--threshold", "1h", "--", calls.plain(), "nested", 3, "hot", 5000)
    rows = calls.functions()
    assert calls.column("calls") == {"outer": 3, "middle": 3, "inner": 9, "hot_empty": 5003}
    assert calls.events() == {"recorded": 0, "lost": 0, "filtered": 5018, "overwritten": 0}
    inner = rows["inner"]
    assert 2 * MS <= inner["min_ns"] <= inner["median_ns"] <= inner["max_ns"]
    assert rows["middle"]["total_ns"] - rows["middle"]["self_ns"] >= 6 * 2 * MS
    assert {stack[-1]: weight for stack, weight in support.folded()} == calls.column("self_ns")
    report = support.query("report", "--histogram", "hot_empty")["trace"]
    assert sum(bucket["calls"] for bucket in report["histograms"][0]["buckets"]) == 5003


def test_a_wildcard_skips_what_cannot_reach_the_threshold():
    support.record("-f", "hot_*", "--", calls.plain(), "hot", 10)
    assert calls.column("calls") == {"hot_loop": 1}
    (skipped,) = support.query("report")["trace"]["skipped"]
    assert skipped["name"] == "hot_empty" and "threshold" in skipped["reason"]


def test_threads_are_counted_apart():
    support.record("-f", "hot_empty", "--threshold", "1s", "--", calls.plain(),
                   "hot", 700, "threads", 4)
    rows = support.query("report", "--per-thread")["trace"]["functions"]
    assert [row["calls"] for row in rows] == 5 * [700]
    assert len({row["tid"] for row in rows} - {0}) == 5
    assert calls.column("calls", "--tid", rows[2]["tid"]) == {"hot_empty": 700}


def test_counts_wait_until_their_thread_is_known():
    """They are read from the kernel as they are now, while its reports of new threads lag."""
    support.record("-f", "hot_empty", "--threshold", "1h", "--flush", "interval=1ms", "--",
                   calls.plain(), "hot", 50, *(1000 * ["threads", 2]))
    assert [stack[0] for stack, _ in support.folded()] == ["calls_plain"]
    assert calls.column("calls") == {"hot_empty": 2001 * 50}


def test_counts_hold_for_more_threads_than_the_kernel_has_tallies():
    support.record(*patterns("hot_empty", "hot_loop"), "--threshold", "1m", "--", calls.plain(),
                   "hot", 3, *(50 * ["threads", 60]))
    assert calls.column("calls") == {"hot_loop": 3001, "hot_empty": 9003}
    assert calls.events()["filtered"] == 12004


@calls.AUTO_IN_GUESTS
def test_recursion_100_deep_is_timed_at_every_level(exits):
    result = calls.record_unharmed(["-f", "recurse", "--exits", exits], calls.plain(), "recurse", 1)
    (lane,) = calls.lanes()
    assert [call["depth"] for call in lane] == list(range(100))
    assert all(call["self_ns"] >= MS and not call["unwound"] for call in lane)
    assert sum(call["self_ns"] for call in lane) == lane[0]["duration_ns"]
    assert lane[0]["duration_ns"] <= calls.took(result.stderr, "recurse")


@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_calls_end_at_the_branch_of_a_stack_protector_without_a_step(level):
    program = support.workload("calls_plain.c", level, "-fstack-protector-all")
    (listed,) = support.query("functions", program, "recurse")["functions"]
    assert listed["exits"] and listed["stepped_exits"] == 0
    calls.record_unharmed(["-f", "recurse", "--exits", "safe"], program, "recurse", 1)
    (lane,) = calls.lanes()
    assert [call["depth"] for call in lane] == list(range(100))
    assert all(call["self_ns"] >= MS and not call["unwound"] and not call["unfinished"]
               for call in lane)


@pytest.mark.guest
def test_recursion_through_a_pointer_changes_over_to_the_exits(spawn):
    recording = calls.start_recording(spawn, "-f", "descend", "--", calls.plain(), "descend", 1)
    calls.expect(recording, "deepest")
    target = calls.child_of(recording)
    support.wait_for(lambda: calls.probes_own_exits(target, calls.plain()), "the change-over")
    calls.finish(recording)
    (lane,) = calls.lanes()
    assert [call["depth"] for call in lane] == list(range(100))
    assert all(call["self_ns"] >= MS and not call["unwound"] for call in lane)


@calls.AUTO_IN_GUESTS
def test_tail_calls_nest_in_their_callers(exits):
    calls.record_unharmed([*patterns("tail_*", "ping", "pong"), *EXACT, "--exits", exits],
                          calls.plain(), "tail", 2, "ping", 1)
    rows = calls.functions()
    assert calls.column("calls") == {"tail_first": 2, "tail_second": 2, "tail_last": 2,
                                     "ping": 500, "pong": 500}
    assert calls.column("unwound") == calls.column("untimed") == {}
    assert rows["tail_first"]["min_ns"] >= 7 * MS and rows["tail_second"]["min_ns"] >= 5 * MS
    assert calls.outline(calls.lanes()[0][:6]) == 2 * [(0, "tail_first"), (1, "tail_second"),
                                                       (2, "tail_last")]


def test_a_tail_call_to_an_untraced_function_is_part_of_the_call():
    support.record("-f", "tail_first", "--exits", "safe", "--", calls.plain(), "tail", 2)
    assert calls.column("calls") == {"tail_first": 2} and calls.column("jumped") == {}
    assert calls.column("min_ns")["tail_first"] >= 7 * MS


def test_a_tail_call_to_a_function_that_the_program_replaces_ends_without_it():
    support.record(*patterns("libstdc++:_Znam", "libstdc++:_Znwm"), *EXACT, "--",
                   support.workload("own_new.cc"))
    assert calls.column("calls") == {"operator new[]": 6}
    assert calls.column("unwound") == calls.column("untimed") == {}
    # The first call is made before its caller, in another file, has a probe.
    assert calls.lanes()[0][0]["jumped"]
    assert f'{calls.column("jumped")["operator new[]"]} jumped' in support.tracectl("report").stdout
    assert calls.outline(calls.lanes()[0]) == 6 * [(0, "operator new[](unsigned long)")]


@both_exits
def test_arguments_result_and_the_callers_stack(exits):
    support.record("-f", "mix", "--args", "--stacks", "--exits", exits, "--", calls.plain(),
                   "mix", 1)
    ((call,),) = calls.lanes()
    assert (call["args"], call["result"]) == ([1, 2, 3, 4, 5, 6], 654321)
    assert call["stack"][-1] == "mix_caller" and "main" in call["stack"]
    assert support.query("info")["stacks"] == {"whole": 1, "partial": 0}
    assert support.folded()[0][0][-2:] == ["mix_caller", "mix"]
    assert "mix (1, 2, 3, 4, 5, 6) = 654321" in support.tracectl("timeline").stdout


def test_samples_have_whole_stacks_through_return_probes():
    support.record("--mode", "sampling,trace", *patterns("hot_*"), "--threshold", "1s",
                   "-f", "hot_empty", "--max-overhead", "off", "--", calls.plain(), "session", 300)
    stacks = [stack for stack, _ in support.folded("tracectl.trace", "--mode", "sampling",
                                                   "--raw-frames")]
    within = [stack for stack in stacks if "hot_loop" in stack and "[partial]" not in stack]
    assert within and all(stack[stack.index("hot_loop") - 2:][:2] == ["main", "hot_session"]
                          for stack in within)
    # For an instant the kernel has a return address neither on the stack nor in its list.
    for stack in stacks:
        assert "[partial]" not in stack or re.search("u(ret)?probe", " ".join(stack))


def test_calls_that_the_programs_end_cuts_short_are_unwound():
    support.record(*patterns("main", "leave_program"), "--", calls.plain(), "exit", 1, status=7)
    (lane,) = calls.lanes()
    assert calls.outline(lane) == [(0, "main"), (1, "leave_program")]
    assert all(call["unwound"] and call["duration_ns"] >= 2 * MS for call in lane)


@pytest.mark.guest
def test_a_million_calls_into_tiny_rings_are_all_accounted_for():
    count = 5_000 if support.IN_GUEST else 1_000_000
    support.record("-f", "hot_loop", "-f", "hot_empty", *EXACT, "--ring-size", "4K", "--",
                   calls.plain(), "hot", count - 1)
    assert sum(calls.events().values()) == count
    assert calls.column("calls") == {"hot_loop": 1, "hot_empty": count - 1}


@pytest.mark.alone
@pytest.mark.guest
def test_the_budget_drops_a_hot_function_and_keeps_exact_counts_of_the_rest():
    result = support.record("-f", "hot_*", "--threshold", "0", "--", calls.plain(),
                            "session", 4000 if support.IN_GUEST else 1500)
    rows = calls.functions()
    assert rows["hot_empty"]["throttled"] and rows["hot_empty"]["throttled_after_ns"] > 0
    assert rows["hot_empty"]["calls"] < 5000 * int(result.stdout)
    assert "--max-overhead" in result.stderr
    assert "Throttled" in support.tracectl("report").stdout
    # It was running while its probes were replaced.
    assert (rows["hot_session"]["recorded"], rows["hot_session"]["unwound"]) == (1, 0)
    assert rows["hot_session"]["total_ns"] <= calls.took(result.stderr, "session")


@pytest.mark.alone
def test_replacing_probes_neither_loses_nor_repeats_a_call():
    result = support.record("-f", "hot_e*", "-f", "hot_loop", "--threshold", "0", "--",
                            calls.plain(), "session", 1000)
    rows = calls.functions()
    assert rows["hot_empty"]["throttled"]
    assert (rows["hot_loop"]["calls"], rows["hot_loop"]["unwound"]) == (int(result.stdout), 0)


@pytest.mark.alone
def test_a_function_named_exactly_stays_with_a_warning():
    result = support.record("-f", "hot_empty", "--max-overhead", "1", "--", calls.plain(),
                            "session", 700)
    assert "hot_empty" in result.stderr and "named exactly" in result.stderr
    assert calls.column("calls") == {"hot_empty": 5000 * int(result.stdout)}
    assert calls.column("throttled") == {}


def test_the_report_sorts_cuts_and_draws():
    support.record(*NESTED, *EXACT, "--", calls.plain(), "nested", 2)
    assert list(calls.functions("--sort", "name")) == ["hot_empty", "inner", "middle", "outer"]
    assert list(calls.functions("--sort", "calls", "--top", 1)) == ["inner"]
    assert next(iter(calls.functions())) == "outer"
    tree = support.tracectl("report", "--tree").stdout
    assert tree.index("outer") < tree.index("middle")
    assert "###" in support.tracectl("report", "--histogram", "inner").stdout
    assert "mean inner?" in support.tracectl("report", "--histogram", "iner", status=1).stderr
    assert "median" in support.tracectl("report", "--sort", "speed", status=2).stderr
    assert "9 later calls" in support.tracectl("timeline", "--max-rows", 3).stdout


def test_an_unknown_preset_is_refused_before_the_command_starts():
    result = support.record("-f", "@nothing", "--", calls.plain(), "await", "ran",
                            stdin=subprocess.DEVNULL, status=None)
    assert result.returncode and "@nothing" in result.stderr and not result.stdout


def test_a_window_too_short_for_the_counts_of_short_calls_is_warned_of():
    def warns(*window):
        return "counted once a second" in support.tracectl("report", *window).stderr

    support.record("-f", "inner", "--threshold", "1h", "--", calls.plain(), "nested", 5)
    assert warns("--to", "10ms") and not warns()
    support.record("-f", "inner", "--threshold", 0, "--", calls.plain(), "nested", 5)
    assert not warns("--to", "10ms")
