"""When events reach the file under each policy, and that every one of them is counted."""
import os
import signal
import time
from pathlib import Path

import pytest

import support
from captures import assert_refused, wait_for_state
from cued import SMALL_QUEUE, accounted, calls, counts, events, ticks, wait_until_taken

pytestmark = pytest.mark.in_turn


def wait_for_file(count):
    support.wait_for(lambda: counts("x")["recorded"] >= count, f"{count} events in the file")


def assert_only_a_header():
    """After several of the writer's turns, so that a write that should not come would have."""
    time.sleep(0.25)
    assert 0 < os.path.getsize("x") < 512 and accounted(counts("x")) == 0


def stop(daemon, total):
    reported = support.query("stop", "x")["events"]
    info = support.query("info", "x")
    assert info["complete"] and accounted(info["events"]) == total
    assert {key: reported[key] for key in info["events"]} == info["events"]
    return info["events"]


def test_an_interval_writes_when_it_is_over_and_only_what_is_new(daemon, target):
    target.start(daemon, "--flush", "interval=1h")
    target.start(daemon, "--flush", "interval=100ms", name="often")
    target.do("tick 100")
    support.wait_for(lambda: ticks("often") == list(range(100)), "the flush")
    wait_until_taken(daemon, 100)

    def is_left_alone():
        size = os.path.getsize("often")
        assert_only_a_header()
        assert_only_a_header()
        return os.path.getsize("often") == size

    # Names may still come.
    support.wait_for(is_left_alone, "five intervals without a write")
    assert stop(daemon, 100)["recorded"] == 100


@pytest.mark.parametrize("policy", ["size=20K", "interval=1h,size=20K"])
def test_a_size_writes_when_it_is_reached(daemon, target, policy):
    target.start(daemon, "--flush", policy)
    wait_until_taken(daemon, target.do("tick 100"))
    assert_only_a_header()
    target.do("tick 3000")
    wait_for_file(101)
    assert not support.query("info", "x")["complete"]
    stop(daemon, 3100)
    assert ticks("x") == list(range(3100))


def test_a_full_queue_flushes_early_rather_than_lose(daemon, target):
    target.start(daemon, "--flush", "interval=1h", *SMALL_QUEUE)
    target.do("tick 5000")
    wait_for_file(4500)
    stop(daemon, 5000)
    assert ticks("x") == list(range(5000))


@pytest.mark.guest
def test_a_flight_recorder_writes_the_newest_at_its_end(daemon, target):
    target.start(daemon, "--flight", *SMALL_QUEUE)
    wait_until_taken(daemon, target.do("tick 3000"))
    assert_only_a_header()
    found = stop(daemon, 3000)
    assert found["lost"] == 0 and 50 < found["recorded"] < 500
    assert ticks("x") == list(range(found["overwritten"], 3000))
    functions = support.query("report", "x")["trace"]["functions"]
    assert [(each["calls"], each["recorded"]) for each in functions if each["name"] == "tick"] \
        == [(3000, found["recorded"])]


def test_a_manual_policy_writes_at_each_flush(daemon, target):
    target.start(daemon, "--flush", "manual", *SMALL_QUEUE)
    wait_until_taken(daemon, target.do("tick 30"))
    assert_only_a_header()
    daemon.ctl("flush", "x")
    assert ticks("x") == list(range(30))
    target.do("tick 3000")
    daemon.ctl("flush", "x")
    flushed = counts("x")
    assert ticks("x") == [*range(30), *range(30 + flushed["overwritten"], 3030)]
    target.do("tick 7")
    assert stop(daemon, 3037)["overwritten"] == flushed["overwritten"] > 0


def test_no_file_flush_writes_only_snapshots(daemon, target):
    target.start(daemon, "--no-file-flush", *SMALL_QUEUE)
    target.do("tick 3000")
    assert_refused(support.tracectl("flush", "x", status=None), "snapshot")
    daemon.ctl("snapshot", "x", "-o", "snapshot")
    assert accounted(support.query("stop", "x")["events"]) == accounted(counts("snapshot")) == 3000
    assert os.listdir() == ["snapshot"]


def test_filtered_calls_are_counted_under_every_policy(daemon, target):
    policies = ["interval=10ms", "size=1K", "stop", "manual"]
    for policy in policies:
        target.start(daemon, "--flush", policy, "--buffer-size", "1K", "--buffer-max", 2,
                     name=policy.split("=")[0], threshold="250us")
    target.do("mix 1000")
    daemon.ctl("stop", "--all")
    for policy in policies:
        found = counts(policy.split("=")[0])
        assert accounted(found) == 1000 and 0 < found["filtered"] <= 500
        assert bool(found["overwritten"]) == ("=" not in policy)


@pytest.mark.alone
@pytest.mark.parametrize("limit, load", [("100ms", "run 200"), ("64K", "run 1")])
def test_rotated_files_share_the_calls_out_exactly(daemon, target, limit, load):
    target.start(daemon, "--rotate", limit, "--flush", "size=16K")
    target.tell(load)
    support.wait_for(lambda: len(os.listdir()) > 2, "rotations")
    total = target.halt()
    daemon.ctl("stop", "x")
    assert [index for name in sorted(os.listdir()) for index in ticks(name)] == list(range(total))
    functions = support.query("report", *os.listdir())["trace"]["functions"]
    assert [each["calls"] for each in functions if each["name"] == "tick"] == [total]


def test_sync_says_how_often_the_file_is_synchronised(daemon, spawn, target):
    watcher = spawn(support.TRACECTL, "record", "-o", "syncs", "--pid", daemon.pid,
                    "-f", "libc:fsync", "--threshold", 0, "--flush", "interval=10ms")
    support.wait_for(Path("syncs").exists, "the watcher")
    ends = []
    for sync in "never", "stop", "flush":
        target.start(daemon, "--flush", "manual", "--sync", sync)
        for _ in range(3):
            target.do("tick 1")
            daemon.ctl("flush", "x")
        daemon.ctl("stop", "x")
        ends.append(time.monotonic_ns())
    watcher.send_signal(signal.SIGINT)
    assert watcher.wait(support.PATIENCE) == 0
    times = [call["time_ns"] for call in calls("syncs", "fsync")]
    # With `flush`: the header, three flushes and the end.
    assert [sum(each < end for each in times) for end in ends] == [0, 1, 6]


def test_the_grace_period_is_an_upper_bound(daemon, spawn, target):
    target.start(daemon, "--grace-period", "1h", name="idle")
    daemon.ctl("stop", "idle")

    target.start(daemon, "--grace-period", "1h")
    target.start(daemon, "--grace-period", "50ms", name="hasty")
    target.do("hold 0")
    daemon.ctl("stop", "hasty")
    stopping = spawn(support.TRACECTL, "stop", "x")
    wait_for_state(daemon, "x", "finalizing")
    target.halt()
    assert stopping.wait(support.PATIENCE) == 0
    assert ["unfinished" in call["flags"] for name in ("hasty", "x")
            for call in calls(name, "hold")] == [True, False]


@pytest.mark.alone
def test_a_trace_can_be_piped_from_recorder_to_reader(spawn, target):
    support.require_root()
    os.mkfifo("pipe")
    # Held open so that neither end has to come first.
    keeper = os.open("pipe", os.O_RDWR)
    with open("events", "w") as output:
        reader = spawn(support.TRACECTL, "export", "pipe", "--format", "jsonl", stdout=output)
    support.record("-f", "tick", "--threshold", 0, "--", support.workload("on_cue.c"),
                   output="pipe", input="tick 20000\n")
    os.close(keeper)
    assert reader.wait(support.PATIENCE) == 0
    assert Path("events").read_text().count('"kind":"call",') == 20000


@pytest.mark.alone
def test_every_mode_shares_one_queue_in_time_order(daemon, target):
    target.start(daemon, "--mode", "sampling,trace,coverage", "--flight", "--buffer-max", 3)
    target.do("nap 1")
    target.do("tick 100000")
    daemon.ctl("stop", "x")
    found = events("x")
    assert [each["time_ns"] for each in found] == sorted(each["time_ns"] for each in found)
    assert {"sample", "call"} <= {each["kind"] for each in found}
    assert not calls("x", "nap"), "that call was overwritten"
    assert "nap" in {each["function"] for each in found if each["kind"] == "coverage_hit"}


@pytest.mark.parametrize("options, reason", [
    ("--flush interval=soon", "soon"),
    ("--flush size=0", "the least is"),
    ("--flush interval=1s,interval=2s", "expected interval="),
    ("--flush stop,size=1K", "expected interval="),
    ("--flight --flush interval=1s", "contradicts"),
    ("--no-file-flush --flush manual", "contradicts"),
    ("--flight --rotate 1m", "contradicts"),
    ("--buffer-size 64", "the least is"),
    ("--buffer-size 17M", "the most is"),
    ("--buffer-max 1", "from 2"),
    ("--buffer-size 16M --buffer-max 257", "the most is"),
    ("--sync often", "never"),
    ("--grace-period -1s", "-1s"),
    ("--trigger boom", "crash"),
    ("--trigger slow=1ms", "--function"),
    ("-f main --trigger slow=1us", "threshold"),
])
def test_bad_options_are_refused_before_the_command_runs(options, reason):
    result = support.tracectl("record", *options.split(), "--", "touch", "ran", status=None)
    assert_refused(result, reason, status=2)
    assert os.listdir() == []
