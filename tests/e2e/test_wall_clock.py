"""`--clock wall`: the time that threads spend off the CPU."""
import copy
import json
import os
import re
import shutil
import time
from pathlib import Path

import pytest

import readers
import support
from captures import wait_for_events
from sampled import go, waiting, within

pytestmark = pytest.mark.alone

WALL = ("--clock", "wall", "--symbols", "names")
PHASES = ("computing", "sleeping", "reading", "locking")


def samples(*traces):
    text = support.tracectl("export", *(traces or ["tracectl.trace"]), "--format", "jsonl").stdout
    return [event for event in map(json.loads, text.splitlines()) if event["kind"] == "sample"]


def periods(events, condition=lambda event: True):
    return sum(event["extra_periods"] + 1 for event in events if condition(event))


def periods_in(function, events):
    return periods(events, lambda event: function in event["stack"])


def sleepers(spawn, count, program=None, **options):
    """A process whose threads are all asleep."""
    process = waiting(spawn, program or support.workload("crowd.c"), count, 0, 0, **options)
    tasks = list(Path(f"/proc/{process.pid}/task").iterdir())
    support.wait_for(lambda: all(") S " in (task / "stat").read_text() for task in tasks), "sleep")
    return process


def switches(process):
    return [re.findall(r"ctxt_switches:\s*(\d+)", status.read_text())
            for status in sorted(Path(f"/proc/{process.pid}/task").glob("*/status"))]


class Stopwatch:
    """Bounds the time that a capture was active, from before and after each command to it."""

    def __init__(self, daemon):
        self.daemon, self.least, self.most = daemon, 0.0, 0.0

    def on(self, *command):
        self.most -= time.monotonic()
        self.daemon.ctl(*command)
        self.least -= time.monotonic()

    def off(self, *command):
        self.least += time.monotonic()
        self.daemon.ctl(*command)
        self.most += time.monotonic()

    def assert_matches(self, count, frequency=999):
        assert self.least * frequency - 1 <= count <= self.most * frequency + 1


@pytest.mark.guest
@pytest.mark.parametrize("scale_us, frequency, seconds", [
    # Waits under a period are sampled by chance: 7,500 samples put 3 points at 5 sigma. In a guest,
    # the workload's own reading of its clocks would blur phases of 0.1 ms by as much.
    (800, 299, 25) if support.IN_GUEST else (100, 1999, 5),
    (20000, 499, 4) if support.IN_GUEST else (20000, 1999, 2),
], ids=["short-waits", "long-waits"])
def test_shares_of_computing_sleeping_reading_and_locking(scale_us, frequency, seconds):
    result = support.record(*WALL, "-F", frequency, "--", support.workload("waits.c"), seconds,
                            scale_us)
    true = json.loads(result.stdout)
    lifetime = sum(true[phase] for phase in PHASES)
    events = [event for event in samples() if set(PHASES) & set(event["stack"])]
    off_cpu = [event for event in events if event["state"] != "running"]
    found = {"runnable": periods(events, lambda event: event["state"] == "runnable")}
    on_cpu = dict(zip(PHASES, true["on_cpu"]))
    # An emulator's timers fire when its host next schedules, and so miss short computations.
    if scale_us >= 1000 or not support.IN_GUEST:
        found.update({phase: periods_in(phase, events) for phase in PHASES})
    # The partner may preempt the thread just as it reads its clocks after taking the lock.
    for group in ("sleeping",), ("reading",), ("locking", "computing"):
        name = " and ".join(group) + ", off the CPU"
        found[name] = sum(periods_in(phase, off_cpu) for phase in group)
        true[name] = sum(true[phase] - on_cpu[phase] for phase in group)

    assert periods(events) / frequency == pytest.approx(lifetime / 1e9, rel=0.02)
    if scale_us < 1000:
        # We count from the wake-up, and the kernel from the arrival on a run queue. Waking an idle
        # virtual CPU takes a good part of these waits, so the kernel's figure is only a floor.
        assert found.pop("runnable") / periods(events) >= true["runnable"] / lifetime - 0.03
    for name, count in found.items():
        assert count / periods(events) == pytest.approx(true[name] / lifetime, abs=0.03), name
    assert not any("partial" in event for event in events)
    assert support.query("info", "tracectl.trace")["events"]["lost"] == 0

    asleep = [event for event in events if event["state"] == "sleeping"]
    assert periods_in("locking", asleep) and periods_in("sleeping", asleep)
    assert not periods_in("computing", asleep)
    assert all(any("futex" in name for name in event["stack"][-2:])
               for event in asleep if "locking" in event["stack"])
    # A timer is nobody, whichever thread it happens to interrupt.
    assert not any("waker" in event for event in asleep if "sleeping" in event["stack"])
    ended_by_partner = [event for event in asleep if "sleeping" not in event["stack"]]
    assert periods(ended_by_partner, lambda event: event.get("waker", {}).get("thread") == "partner"
                   ) >= 0.9 * periods(ended_by_partner) > 0


@pytest.mark.guest
def test_threads_that_sleep_throughout_appear_and_are_not_woken(daemon, spawn):
    count = 50 if support.IN_GUEST else 3000
    target = sleepers(spawn, count)
    before = switches(target)
    watch = Stopwatch(daemon)
    watch.on("start", "--name", "x", "--pid", target.pid, *WALL, "-o", "x")
    time.sleep(1.5)
    watch.off("stop", "x")

    assert switches(target) == before
    totals = {}
    for event in samples("x"):
        assert event["state"] == "sleeping" and "partial" not in event
        assert (within(event["stack"], "main", "ksys_read") if event["tid"] == target.pid
                else within(event["stack"], "member", "sleeping_for_good", "do_syscall_64"))
        totals[event["tid"]] = totals.get(event["tid"], 0) + event["extra_periods"] + 1
    assert len(totals) == count + 1
    for total in totals.values():
        watch.assert_matches(total)


def test_a_pause_is_left_out_and_a_snapshot_is_up_to_date(daemon, spawn):
    watch = Stopwatch(daemon)
    watch.on("start", "--name", "x", "--pid", sleepers(spawn, 1).pid, *WALL, "-o", "x")
    time.sleep(0.3)
    watch.off("pause", "x")
    time.sleep(1)
    watch.on("resume", "x")
    time.sleep(0.3)
    so_far = copy.copy(watch)
    so_far.off("snapshot", "x", "-o", "snapshot")
    watch.off("stop", "x")
    so_far.assert_matches(periods_in("sleeping_for_good", samples("snapshot")))
    watch.assert_matches(periods_in("sleeping_for_good", samples("x")))


def test_each_rotated_file_has_its_own_share(daemon, spawn):
    watch = Stopwatch(daemon)
    os.mkdir("out")
    watch.on("start", "--name", "x", "--pid", sleepers(spawn, 1).pid, *WALL, "--rotate", "1s",
             "-o", "out/x")
    support.wait_for(lambda: len(os.listdir("out")) >= 4, "rotations")
    watch.off("stop", "x")
    files = sorted(Path("out").iterdir(), key=lambda file: file.stat().st_mtime)
    watch.assert_matches(periods_in("sleeping_for_good", samples(*files)))
    for file in files[1:-1]:
        seconds = support.query("info", file)["duration_ns"] / 1e9
        assert periods_in("sleeping_for_good", samples(file)) == pytest.approx(999 * seconds, abs=5)


def test_very_many_waits_are_thinned_without_bias(daemon, spawn):
    frequency = 499
    target = waiting(spawn, support.workload("crowd.c"), 500, 5000, 2)
    daemon.ctl("start", "--name", "x", "--pid", target.pid, *WALL, "-F", frequency, "-o", "x")
    wait_for_events(daemon, "x")
    go(target)
    naps, napped_ns = map(int, target.stdout.readline().split())
    daemon.ctl("stop", "x")
    events = [event for event in samples("x") if "napping" in event["stack"]]
    assert periods(events) / frequency == pytest.approx(napped_ns / 1e9, rel=0.03)
    # Each nap is longer than a period. A CPU may take 2,000 stacks a second, for two samples each.
    assert len(events) < min(naps, 2 * 2 * 2000 * 2 * os.cpu_count())


def test_exports_keep_real_running_and_blocked_time_apart():
    support.record(*WALL, "-F", 1000, "--", support.workload("waits.c"), 0.4, 2000)
    events = samples()
    running = periods(events, lambda event: event["state"] == "running")
    blocked = periods(events) - running
    assert 0 < running < blocked
    for kind in "pprof", "perfetto":
        support.tracectl("export", "tracectl.trace", "--format", kind, "-o", kind)
    for kind, count in ("cpu", running), ("blocked", blocked):
        assert f"of {count}ms total" in readers.pprof("pprof", "-top", "-unit=ms",
                                                      f"-sample_index={kind}")
    (slices,), = readers.perfetto("perfetto", """
        select sum(extract_arg(arg_set_id, 'debug.samples')) from slice
        where category = 'blocked'""")
    assert tuple(slices) == (blocked,)


def test_threads_shorter_than_a_period_count():
    script = "for i in $(seq 200); do sleep 0.004; done"
    support.record(*WALL, "-F", 99, "--", "bash", "-c", script)
    asleep = periods(samples(), lambda event: event["process"] == "sleep"
                     and event["state"] == "sleeping" and "clock_nanosleep" in event["stack"])
    # Each has a chance of 0.4, so the standard deviation is 7.
    assert 45 < asleep < 160


def test_waiting_for_a_disk_is_told_from_sleep():
    kind = support.run("stat", "--file-system", "--format=%T", ".").stdout.strip()
    support.require(kind != "tmpfs", "the scratch folder is not on a disk")
    support.record(*WALL, "-F", 4999, "--", "dd", "if=/dev/zero", "of=file", "bs=256k", "count=200",
                   "oflag=direct")
    on_disk = [event for event in samples() if event["state"] == "io-wait"]
    assert periods_in("vfs_write", on_disk) > periods(on_disk) / 2


@pytest.mark.guest
def test_a_user_gets_no_kernel_frames_and_no_stranger_as_waker(daemon, spawn):
    user = {"user": 61001, "group": 61001, "extra_groups": []}
    home = daemon.folder / "home"
    home.mkdir()
    os.chown(home, user["user"], user["group"])
    daemon.socket.chmod(0o666)
    ctl = shutil.copy(support.TRACECTL, home)
    target = sleepers(spawn, 1, shutil.copy(support.workload("crowd.c"), home), **user)
    support.run(ctl, "start", "--name", "x", "--pid", target.pid, *WALL, "-o", home / "x", **user)
    for _ in range(10):
        time.sleep(0.03)
        go(target)
    support.run(ctl, "stop", "x", **user)

    events = samples(home / "x")
    assert periods_in("sleeping_for_good", events) >= 250 <= periods_in("main", events)
    assert not any("waker" in event or "do_syscall_64" in event["stack"] for event in events)


def test_a_commands_trace_has_nothing_of_our_own_setting_up():
    support.record(*WALL, "--", "sleep", "0.2")
    assert not any("child_fork" in event["stack"] for event in samples())
    assert periods(samples()) >= 0.2 * 999 - 1
