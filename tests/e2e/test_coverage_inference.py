"""Blocks that have no probe of their own are covered exactly as if they had."""
import os
import signal
import subprocess
from pathlib import Path

import pytest

import calls
import probed
import support
from harness import workloads

pytestmark = pytest.mark.in_turn

BLOCKS = ("--mode", "coverage", "--granularity", "block")
PAUSE = "34 "


def ways():
    return support.workload("coverage/ways.c", "-rdynamic")


def blocks():
    return {row["name"]: (row["blocks"]["covered"], row["blocks"]["possible"])
            for row in probed.coverage()["functions"]}


@pytest.mark.guest
def test_a_fault_or_a_hidden_way_in_misleads_no_conclusion():
    faults = ["faults_before_branch", "faults_before_jump", "divides", "overflows_stack"]
    lines = [*(f"way_{name} 0" for name in faults), "way_forks 0", "way_computes_goto 0",
             "way_switches 6", "enter_from_afar 0", "enter_mid_block 0", "enter_from_nearby 0"]
    result = support.record(*BLOCKS, "-f", "way_*", "--", ways(), input="\n".join(lines))
    assert result.stdout.split()[1:] == ["1"] * len(faults) + ["0"] * (len(lines) - len(faults))
    assert blocks() == {
        "way_faults_before_branch": (1, 3), "way_faults_before_jump": (1, 2),
        "way_divides": (1, 2), "way_overflows_stack": (1, 2), "way_forks": (3, 4),
        "way_computes_goto": (3, 3), "way_switches": (3, 4), "way_entered_from_afar": (1, 3),
        "way_entered_mid_block": (1, 3), "way_entered_from_nearby": (1, 3), "way_waits": (0, 4)}


@pytest.mark.guest
def test_the_way_not_taken_gets_a_probe_when_its_branch_loses_one(spawn):
    puppet = probed.recorded_puppet(spawn, ways(), *BLOCKS, "-f", "way_forks")
    (branch,) = calls.breakpoints(puppet.pid, ways())
    puppet.do("way_forks 1")
    support.wait_for(lambda: branch not in calls.breakpoints(puppet.pid, ways()), "the sweep")
    assert len(calls.breakpoints(puppet.pid, ways())) == 1
    puppet.do("way_forks 0")
    puppet.finish()
    assert blocks() == {"way_forks": (4, 4)}


def wait_in_function(puppet):
    print("way_waits 0", file=puppet.process.stdin, flush=True)
    support.wait_for(lambda: Path(f"/proc/{puppet.pid}/syscall").read_text().startswith(PAUSE),
                     "the pause")


def test_a_capture_that_starts_within_a_function_has_only_the_rest_of_it(spawn):
    support.require_root()
    puppet = probed.Puppet(spawn, ways())
    wait_in_function(puppet)
    recorder = spawn(support.TRACECTL, "record", *BLOCKS, "-f", "way_waits", "--pid", puppet.pid)
    support.wait_for(lambda: probed.is_active(recorder), "the capture's start")
    os.kill(puppet.pid, signal.SIGUSR1)
    puppet.finish()
    assert recorder.wait(support.PATIENCE) == 0
    assert blocks() == {"way_waits": (2, 4)}


def test_a_program_that_is_killed_within_a_function_has_only_the_start_of_it(spawn):
    puppet = probed.recorded_puppet(spawn, ways(), *BLOCKS, "-f", "way_waits")
    wait_in_function(puppet)
    os.kill(puppet.pid, signal.SIGKILL)
    puppet.process.wait(support.PATIENCE)
    assert blocks() == {"way_waits": (1, 4)}


def test_libsqlite3_needs_a_quarter_fewer_probes_for_the_same_result(spawn):
    """Every process that maps the file pays for each of them."""
    support.require_root()
    library = probed.private_copy(workloads.SQLITE_LIBRARY)
    sqlite, database, *query = workloads.sqlite_query(200)
    probes, hits = {}, {}
    for sites in ("first-byte", "best"):
        recorder = spawn(
            support.TRACECTL, "record", *BLOCKS, "-f", "libsqlite3:*", "--", sqlite, database,
            env={**os.environ, "LD_LIBRARY_PATH": library.parent, "TRACECTL_PROBE_SITES": sites},
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        print(".print ready", file=recorder.stdin, flush=True)
        assert recorder.stdout.readline() == "ready\n"
        probes[sites] = len(calls.breakpoints(calls.child_of(recorder), library))
        recorder.communicate("\n".join(query), timeout=support.PATIENCE)
        assert recorder.returncode == 0
        hits[sites] = {event["offset"] for event in support.exported()
                       if event["kind"] == "coverage_hit"}
    assert hits["best"] == hits["first-byte"] and len(hits["best"]) > 2000
    assert 0 < probes["best"] < 0.75 * probes["first-byte"]
