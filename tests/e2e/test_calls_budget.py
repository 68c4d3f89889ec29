"""--max-overhead when a wildcard chooses more functions than it can pay for."""
import os

import pytest

import calls
import support
from harness import large_programs

pytestmark = pytest.mark.in_turn

WARM = 5000


def flat():
    return support.workload("calls_flat.c")


def report(*arguments):
    return support.query("report", *arguments)["trace"]


def listed(key, *arguments):
    return {function["name"] for function in report(*arguments)[key]}


@pytest.mark.alone
def test_a_flat_profile_keeps_its_outer_functions_and_accounts_for_the_rest():
    sweeps = 500
    result = support.record("-f", "*", "--", flat(), 10, sweeps)
    rows = calls.functions("--top", 0)
    assert (rows["main"]["recorded"], rows["phase"]["recorded"]) == (1, 10)
    assert not any(rows[name][mark] for name in ("main", "phase")
                   for mark in ("throttled", "untimed", "unwound"))
    assert "the outermost first" in result.stderr
    assert sum(row["calls"] for row in rows.values()) < WARM * 10 * sweeps / 20
    whole = {name for name, row in rows.items() if row["calls"] == 10 * sweeps}
    told = listed("unprobed") | listed("deferred") | set(calls.column("throttled", "--top", 0))
    assert {f"warm_{number}" for number in range(WARM)} <= whole | told
    assert len(listed("unprobed")) > WARM / 2
    assert "Not probed, for want of room" in support.tracectl("report").stdout


def test_an_idle_process_gets_more_probes_as_it_earns_them(spawn):
    recording = calls.start_recording(spawn, "-f", "*", "--max-overhead", "50", "--", flat(), 1, 1,
                                      "wait")
    calls.expect(recording, "ready")
    target = calls.child_of(recording)
    support.wait_for(lambda: len(calls.breakpoints(target, flat())) > 2500, "more probes")
    calls.finish(recording)
    counted = set(calls.column("calls", "--top", 0))
    late = {name for name, row in calls.functions("--top", 0).items() if "probed_after_ns" in row}
    assert late and late <= listed("deferred") and not listed("unprobed") & counted
    assert "main" in counted - late
    assert "Deferred by --max-overhead" in support.tracectl("report").stdout


def test_functions_without_probes_are_not_said_not_to_have_run():
    result = support.record("-f", "warm_*", "--", flat(), 0, 0)
    text = result.stderr + support.tracectl("report").stdout
    assert "while it had probes" in text and "none of the chosen functions ran" not in text


def test_without_a_budget_every_function_is_probed_from_the_start():
    support.record("-f", "warm_*", "--max-overhead", "off", "--", flat(), 1, 2)
    assert list(calls.column("calls", "--top", 0).values()) == WARM * [2]
    assert not listed("unprobed") and "overhead" not in report()


def test_a_function_named_exactly_never_waits():
    support.record("-f", "warm_*", "-f", "warm_4999", "--", flat(), 1, 2)
    assert calls.column("calls", "--top", 0)["warm_4999"] == 2
    assert "warm_4998" in listed("unprobed")


@pytest.mark.alone
def test_an_excess_is_told():
    support.record("-f", "hot_empty", "--max-overhead", "1", "--", calls.plain(), "session", 700)
    overhead = report()["overhead"]
    assert 0 < overhead["excess_ns"] < overhead["cost_ns"]
    assert "exceeded --max-overhead by about" in support.tracectl("report").stdout
    support.record("-f", "outer", "--", calls.plain(), "nested", 3)
    overhead = report()["overhead"]
    assert overhead["excess_ns"] == 0 < overhead["cost_ns"] < overhead["work_ns"]


@pytest.mark.parametrize("program, outer", [(large_programs.cc1plus, "toplev::main"),
                                            (large_programs.node, "node::Start")],
                         ids=["cc1plus", "node"])
def test_all_of_a_large_program(monkeypatch, program, outer):
    command, options = program()
    monkeypatch.setenv("LD_LIBRARY_PATH", os.getcwd())
    calls.record_unharmed(options, *command)
    rows = calls.functions("--top", 0)
    assert rows[outer]["recorded"] == 1 and not rows[outer]["throttled"]
    assert rows[outer]["total_ns"] > rows["main"]["total_ns"] / 2
    assert sum(row["recorded"] > 0 for row in rows.values()) > 20
    assert len(listed("unprobed")) > 10_000
