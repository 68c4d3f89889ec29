"""What a capture costs those that it does not trace, and that its targets lose nothing by it."""
import os
import re
import subprocess
from pathlib import Path

import pytest

import sampled
import support
from harness import descriptors

pytestmark = pytest.mark.alone

KIB = 1024


def ring_sizes(pid):
    return sorted(int(fields["max_entries"]) for fields in descriptors.details(pid)
                  if fields.get("map_type") == "27")


def switches(pid, thread_name):
    status, = (text for path in Path(f"/proc/{pid}/task").glob("*/status")
               if f"Name:\t{thread_name}\n" in (text := read_if_there(path)))
    return int(re.search(r"^voluntary_ctxt_switches:\s*(\d+)", status, re.M)[1])


def read_if_there(path):
    try:
        return path.read_text()
    except (FileNotFoundError, ProcessLookupError):
        return ""


@pytest.fixture
def timer_runs(spawn):
    """Counts how often a process's timers have fired, by the kernel's statistics."""
    support.require_root()
    holder = spawn(support.workload("count_bpf_runs.c"), stdin=subprocess.PIPE,
                   stdout=subprocess.PIPE)
    assert holder.stdout.readline() == b"ready\n"

    def count(pid):
        runs, = {fields["prog_id"]: int(fields["run_cnt"]) for fields in descriptors.details(pid)
                 if fields.get("prog_type") == "7"}.values()
        return runs

    return count


def work_for_300_ms():
    support.run(sampled.shapes(), "depth_20", 300)


def wait_until_strangers_are_spared(count_runs):
    def is_spared():
        before = count_runs()
        work_for_300_ms()
        return count_runs() == before

    support.wait_for(is_spared, "a stranger to work without an interrupt")


@pytest.mark.guest
@pytest.mark.parametrize("how", ["pid", "wall", "cgroup", "command"])
def test_an_idle_target_costs_a_busy_stranger_no_interrupt(spawn, cgroup, timer_runs, how):
    idle = spawn("sleep", 1000)
    (cgroup / "cgroup.procs").write_text(str(idle.pid))
    options = {"pid": ["--pid", idle.pid], "wall": ["--clock", "wall", "--pid", idle.pid],
               "cgroup": ["--cgroup", cgroup], "command": ["--", "cat"]}[how]
    with sampled.recording(*options, interrupt=how != "command", stdin=subprocess.PIPE) as recorder:
        wait_until_strangers_are_spared(lambda: timer_runs(recorder.pid))


def test_a_child_that_is_not_traced_inherits_no_timer(spawn, timer_runs):
    script = 'echo ready; read go; while [ $((i += 1)) != 200000 ]; do :; done; echo; read go; "$@"'
    target = sampled.waiting(spawn, "sh", "-c", script + "; echo; read go", "sh", sampled.shapes(),
                             "depth_20", 1000)

    def step():
        sampled.go(target)
        target.stdout.readline()

    with sampled.recording("--pid", target.pid, "--no-children", interrupt=True) as recorder:
        wait_until_strangers_are_spared(lambda: timer_runs(recorder.pid))
        # The parent works first, so that its timer is not about to be replaced by a slower one.
        step()
        wait_until_strangers_are_spared(lambda: timer_runs(recorder.pid))
        before = timer_runs(recorder.pid)
        step()
        assert timer_runs(recorder.pid) - before < 200


def samples_a_period_after_waking(spawn, timer_runs):
    target = sampled.waiting(spawn, support.workload("brief_threads.c"), "born", 0)
    with sampled.recording("--pid", target.pid, "--frequency", 199) as recorder:
        wait_until_strangers_are_spared(lambda: timer_runs(recorder.pid))
        sampled.go(target)
    return sampled.total(sampled.samples()) / (0.8 * 199)


def test_a_target_that_wakes_up_gets_a_sample_a_period(spawn, timer_runs):
    assert samples_a_period_after_waking(spawn, timer_runs) == pytest.approx(1, rel=0.15)


@pytest.mark.guest_only
def test_quick_ticks_are_thinned_on_every_kernel(spawn, timer_runs):
    """An emulator misses many of the ticks, so only the upper bound is close."""
    assert 0.4 < samples_a_period_after_waking(spawn, timer_runs) < 1.15


def test_timers_slow_down_once_a_thread_has_run_much(spawn, timer_runs):
    target = spawn(sampled.shapes(), "depth_20", 1000000)

    def fires_once_a_period():
        runs, seconds = timer_runs(recorder.pid), cpu_seconds(target.pid)
        work_for_300_ms()
        runs, seconds = timer_runs(recorder.pid) - runs, cpu_seconds(target.pid) - seconds
        return seconds > 0.1 and runs == pytest.approx(seconds * 999, rel=0.2)

    with sampled.recording("--pid", target.pid, interrupt=True) as recorder:
        support.wait_for(fires_once_a_period, "the timer to fire for the target alone")


def cpu_seconds(pid):
    return int(Path(f"/proc/{pid}/schedstat").read_text().split()[0]) / 1e9


@pytest.mark.parametrize("threads", ["born", "pooled"])
def test_threads_that_run_for_less_than_a_period_have_their_share(spawn, timer_runs, threads):
    frequency = 149
    target = sampled.waiting(spawn, support.workload("brief_threads.c"), threads, 300)
    with sampled.recording("--pid", target.pid, "--frequency", frequency) as recorder:
        wait_until_strangers_are_spared(lambda: timer_runs(recorder.pid))
        sampled.go(target)
        seconds = int(target.stdout.readline()) / 1e6
    found = sampled.total(sampled.samples(), lambda frames: "brief_work" in frames)
    assert seconds > 1 and found == pytest.approx(seconds * frequency, rel=0.25)


def test_strangers_execs_do_not_wake_the_watcher_of_an_idle_target(spawn):
    def sleeps_through_them():
        before = switches(recorder.pid, "tracectl-watch")
        support.run("sh", "-c", "for i in $(seq 20); do sleep 0.02; done")
        return switches(recorder.pid, "tracectl-watch") == before

    with sampled.recording("--pid", spawn("sleep", 1000).pid, interrupt=True) as recorder:
        support.wait_for(sleeps_through_them, "the watcher to sleep through 20 execs")


def test_only_a_busy_cpu_gets_a_ring_of_its_own(spawn):
    support.require(len(os.sched_getaffinity(0)) > 1, "it needs two CPUs")
    quiet_cpu, *_, busy_cpu = sorted(os.sched_getaffinity(0))
    # Its stacks are deep enough to fill a quarter of the common ring between two collections.
    target = sampled.waiting(spawn, "taskset", "-c", busy_cpu, "sh", "-c",
                             'echo ready; read go; exec "$@"', "sh", sampled.shapes(), "depth_20",
                             1000000)
    # The recorder's own CPU writes an event too: the first reading of the target's counters.
    with sampled.recording("--pid", target.pid, "--frequency", 9999, interrupt=True,
                           preexec_fn=lambda: os.sched_setaffinity(0, {quiet_cpu})) as recorder:
        quiet = ring_sizes(recorder.pid)
        assert len(quiet) == 2 and sum(quiet) <= 512 * KIB + 256 * KIB * os.cpu_count()
        sampled.go(target)
        support.wait_for(lambda: len(ring_sizes(recorder.pid)) > 2, "another ring")
        enough = cpu_seconds(target.pid) + 2
        support.wait_for(lambda: cpu_seconds(target.pid) > enough, "the target to work")
        assert len(ring_sizes(recorder.pid)) == 3
    sampled.assert_whole(sampled.samples())


def test_a_target_that_is_busy_from_the_start_has_room_for_its_first_stacks(spawn):
    target = sampled.waiting(spawn, "sh", "-c", "echo ready; while :; do :; done")
    with sampled.recording("--pid", target.pid, "--frequency", 2999, interrupt=True) as recorder:
        _, *for_events = sorted(ring_sizes(recorder.pid))
    assert min(for_events) >= 4096 * KIB


def test_a_second_capture_runs_programs_that_were_loaded_beforehand(daemon, spawn):
    def programs():
        return {fields["prog_id"] for fields in descriptors.details(daemon.pid)
                if "prog_type" in fields}

    target = spawn(sampled.shapes(), "depth_20", 1000000)
    daemon.ctl("start", "--name", "first", "--pid", target.pid)
    used = programs()
    daemon.ctl("stop", "first")
    support.wait_for(lambda: len(programs()) == len(used) and ring_sizes(daemon.pid)
                     and not programs() & used and is_settled(daemon), "programs on standby")
    on_standby = programs()
    assert daemon.attachments() == []

    daemon.ctl("start", "--name", "second", "-o", "second", "--pid", target.pid)
    assert programs() == on_standby
    support.wait_for(lambda: daemon.status("second")["events"]["recorded"] > 100, "samples")
    daemon.ctl("stop", "second")
    sampled.assert_whole(sampled.samples("second"))


def is_settled(daemon):
    names = [read_if_there(path) for path in Path(f"/proc/{daemon.pid}/task").glob("*/comm")]
    return "tracectl-spare\n" not in names
