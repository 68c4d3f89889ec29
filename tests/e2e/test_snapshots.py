"""Snapshots, asked for and triggered, and pausing."""
import re
import signal
import subprocess
import time
from pathlib import Path

import pytest

import support
from captures import wait_for_state
from cued import SMALL_QUEUE, Cued, accounted, calls, counts, events, ticks

pytestmark = pytest.mark.in_turn


def wait_for_trace(name):
    def is_complete():
        result = support.tracectl("info", name, status=None)
        return result.returncode == 0 and not result.stderr

    support.wait_for(is_complete, name)


@pytest.mark.parametrize("policy", ["stop", "interval=10ms"])
def test_a_snapshot_holds_the_newest_events_and_the_calls_in_progress(daemon, target, policy):
    target.start(daemon, "--flush", policy, *SMALL_QUEUE)
    target.do("tick 2000")
    target.do("hold 0")
    daemon.ctl("snapshot", "x", "-o", "snapshot")
    info = support.query("info", "snapshot")
    assert info["complete"] and accounted(info["events"]) == 2001
    assert ticks("snapshot") == list(range(info["events"]["overwritten"], 2000))
    assert 0 < info["events"]["overwritten"] < 2000
    assert [call["flags"] for call in calls("snapshot", "hold")] == [["unfinished"]]

    target.halt()
    daemon.ctl("stop", "x")
    assert accounted(counts("x")) == 2001
    assert ["unfinished" in call["flags"] for call in calls("x", "hold")] == [False]


@pytest.mark.alone
def test_snapshots_leave_no_gap_in_the_capture(daemon, target):
    target.start(daemon, "--flush", "interval=20ms", *SMALL_QUEUE)
    target.do("tick 1")
    target.tell("run 100")
    for number in range(8):
        daemon.ctl("snapshot", "x", "-o", number)
    total = target.halt()
    daemon.ctl("stop", "x")
    assert ticks("x") == list(range(total))
    for number in range(8):
        found = ticks(number)
        assert found == list(range(counts(number)["overwritten"], found[-1] + 1))


def test_sigusr2_takes_numbered_snapshots_under_record(spawn, target):
    support.require_root()
    recorder = spawn(support.TRACECTL, "record", "--flight", "-o", "x", *target.options())
    support.wait_for(Path("x").exists, "the recorder")
    for number in 1, 2:
        total = target.do("tick 50")
        recorder.send_signal(signal.SIGUSR2)
        wait_for_trace(f"x.{number}")
        assert ticks(f"x.{number}") == list(range(total))
    target.process.stdin.close()
    assert recorder.wait(support.PATIENCE) == 0
    assert ticks("x") == list(range(100))


@pytest.mark.guest
def test_pausing_takes_the_probes_out(daemon, target):
    untouched = target.do("code 0")
    target.start(daemon, "--mode", "trace,sampling")
    assert target.do("code 0") != untouched
    target.do("tick 10")
    for _ in range(2):
        daemon.ctl("pause", "x")
    assert daemon.status("x")["state"] == "paused" and target.do("code 0") == untouched
    target.do("tick 20000000")
    daemon.ctl("snapshot", "x", "-o", "snapshot")
    assert ticks("snapshot") == list(range(10))

    daemon.ctl("resume", "x")
    total = target.do("tick 10")
    daemon.ctl("stop", "x")
    assert ticks("x") == [*range(10), *range(total - 10, total)]
    kinds = [each.get("text", each["kind"]) for each in events("x")]
    assert not {"sample", "call"} & set(kinds[kinds.index("paused"):kinds.index("resumed")])


@pytest.mark.alone
def test_a_slow_call_triggers_a_snapshot_of_itself_and_what_led_to_it(daemon, target):
    target.start(daemon, "--no-file-flush", "--trigger", "slow=400ms", *SMALL_QUEUE)
    target.do("tick 2000")
    target.tell("nap 450")
    # The flood that follows must not push the cause out of the queue.
    target.tell("tick 20000")
    wait_for_trace("x.1")
    daemon.ctl("stop", "x")
    assert [call["duration_ns"] >= 450e6 for call in calls("x.1", "nap")] == [True]
    assert set(range(1970, 2000)) <= set(ticks("x.1"))
    assert not Path("x").exists()


@pytest.mark.alone
def test_triggers_are_limited_in_rate(daemon, target):
    target.start(daemon, "--flight", "--trigger", "slow=1ms")
    began = time.monotonic()
    for _ in range(100):
        target.do("nap 2")
    daemon.ctl("stop", "x")
    made = len(list(Path().glob("x.*")))
    assert 1 <= made <= 1 + time.monotonic() - began
    assert f"{100 - made} triggers made no snapshot" in daemon.log()


@pytest.mark.guest
def test_a_crash_triggers_a_snapshot_with_the_dying_threads_stack(daemon, target):
    target.start(daemon, "--no-file-flush", "--trigger", "crash")
    target.do("tick 100")
    target.tell("crash 0")
    assert target.process.wait(support.PATIENCE) == -signal.SIGSEGV
    wait_for_state(daemon, "x", "finalized")
    assert support.query("info", "x.1")["complete"] and ticks("x.1") == list(range(100))
    (crash,) = [event for event in events("x.1") if event["kind"] == "crash"]
    assert (crash["signal"], crash["pid"]) == (signal.SIGSEGV, target.pid)
    assert crash["tid"] != target.pid and "partial" not in crash
    assert crash["stack"][-2:] == ["reckless", "doomed"]
    assert re.search(r"SIGSEGV(.|\n)*doomed", support.tracectl("report", "x.1").stdout)


def test_a_capture_that_comes_back_keeps_the_earlier_crashes(start_daemon, spawn, cgroup):
    service = cgroup / "service"
    daemon = start_daemon(f"[capture x]\ncgroup = {service}\nno-file-flush\ntrigger = crash\n")
    pids = []
    for _ in range(3):
        wait_for_state(daemon, "x", "delayed")
        target = Cued(spawn)
        pids.append(target.pid)
        service.mkdir()
        (service / "cgroup.procs").write_text(str(target.pid))
        wait_for_state(daemon, "x", "active")
        target.tell("crash 0")
        target.process.wait(support.PATIENCE)
        service.rmdir()
    wait_for_state(daemon, "x", "delayed")
    assert [event["pid"] for number in (1, 2, 3)
            for event in events(daemon.state / f"x.trace.{number}")
            if event["kind"] == "crash"] == pids


@pytest.mark.parametrize("script, status, snapshots", [
    ("trap 'exit 3' USR1; kill -USR1 $$", 3, []),
    ("ulimit -c 0; kill -ABRT $$", 128 + signal.SIGABRT, ["x.1"]),
])
def test_only_death_by_a_signal_is_a_crash(script, status, snapshots):
    support.record("--flight", "--trigger", "crash", "--", "sh", "-c", script, output="x",
                   status=status, stdin=subprocess.DEVNULL)
    assert [path.name for path in Path().glob("x.*")] == snapshots
