"""Trace mode through a capture's life: snapshots, pauses, triggers, stops, rotation and kills."""
import contextlib
import json
import os
import shutil
import time
from pathlib import Path

import pytest

import calls
import support
from calls import EXACT, MS, patterns

pytestmark = pytest.mark.in_turn

WAITING = patterns("around_waiting", "waiting", "inner")


def traced(spawn, daemon, options, *scenarios):
    """calls_plain.c under the capture "c", which was active before its first call."""
    process = calls.start(spawn, calls.plain(), "await", "ready", *scenarios, "await", "end")
    calls.expect(process, "ready")
    daemon.ctl("start", "--name", "c", "--pid", process.pid, "-o", "tracectl.trace", *options)
    calls.proceed(process)
    return process


@pytest.mark.guest
def test_open_calls_are_unfinished_in_a_snapshot_and_at_the_stop(spawn, daemon):
    process = traced(spawn, daemon, WAITING, "waiting", 2)
    calls.expect(process, "waiting")
    daemon.ctl("snapshot", "c", "-o", "snapshot.trace")
    (lane,) = calls.lanes("snapshot.trace")
    assert [(call["name"], call["unfinished"]) for call in lane] == [
        ("around_waiting", True), ("waiting", True), ("inner", False)]
    assert sum(call["self_ns"] for call in lane) == lane[0]["duration_ns"]

    calls.proceed(process)
    calls.expect(process, "waiting")
    daemon.ctl("stop", "c")
    assert calls.column("calls") == {"around_waiting": 2, "waiting": 2, "inner": 2}
    assert calls.column("unfinished") == {"around_waiting": 1, "waiting": 1}
    assert calls.events()["recorded"] == 6
    assert not calls.breakpoints(process.pid, calls.plain())
    assert calls.finish(process) == "end\n"


def test_the_grace_period_lets_a_call_end_and_no_other_begin(spawn, daemon):
    process = traced(spawn, daemon, [*WAITING, "--grace-period", "1h"], "waiting", 2)
    calls.expect(process, "waiting")
    stopping = spawn(support.TRACECTL, "stop", "c")
    support.wait_for(lambda: daemon.status("c")["state"] == "finalizing", "the grace period")
    time.sleep(0.2)
    calls.proceed(process)
    assert stopping.wait(support.PATIENCE) == 0
    assert calls.column("recorded")["around_waiting"] == 1
    assert calls.column("unfinished") == {}


def test_a_pause_takes_the_probes_out(spawn, daemon):
    process = traced(spawn, daemon, WAITING, "waiting", 3, "nested", 1)
    calls.expect(process, "waiting")
    daemon.ctl("pause", "c")
    assert not calls.breakpoints(process.pid, calls.plain())
    calls.proceed(process)
    calls.expect(process, "waiting")
    daemon.ctl("resume", "c")
    calls.proceed(process)
    calls.expect(process, "waiting")
    calls.proceed(process)
    calls.expect(process, "end")
    daemon.ctl("stop", "c")
    assert calls.column("calls") == {"around_waiting": 2, "waiting": 2, "inner": 5}
    assert calls.column("unfinished") == {"around_waiting": 1, "waiting": 1}
    assert not [stack for stack, _ in support.folded() if "[partial]" in stack]


@pytest.mark.alone
def test_a_slow_call_triggers_a_snapshot_with_its_callers():
    support.record(*patterns("main", "around_slow", "slow", "inner"), "--flight",
                   "--trigger", "slow=390ms", "--", calls.plain(), "slow", 1)
    (lane,) = calls.lanes("tracectl.trace.1")
    assert calls.outline(lane) == [(0, "main"), (1, "around_slow"), (2, "inner"), (2, "slow")]
    assert lane[3]["duration_ns"] >= 400 * MS and not lane[3]["unfinished"]
    notices = support.query("info", "tracectl.trace.1")["notices"]
    assert any("slow took" in notice["text"] for notice in notices)


def test_a_wrapped_queue_still_has_every_call_in_its_figures(spawn, daemon):
    process = traced(spawn, daemon, [*patterns("hot_empty", "inner"), *EXACT, "--flight",
                                     "--buffer-size", "4K", "--buffer-max", 4],
                     "nested", 1, "hot", 20000)
    calls.expect(process, "end")
    daemon.ctl("snapshot", "c", "-o", "snapshot.trace")
    daemon.ctl("stop", "c")
    for trace in ("snapshot.trace", "tracectl.trace"):
        assert calls.column("calls", trace) == {"hot_empty": 20001, "inner": 3}
        assert list(calls.column("recorded", trace)) == ["hot_empty"]
        assert calls.functions(trace)["inner"]["min_ns"] >= 2 * MS
        assert calls.events(trace)["overwritten"] and sum(calls.events(trace).values()) == 20004


def test_rotated_files_add_up():
    support.record(*patterns("main", "outer", "inner", "hot_empty"), "--threshold", "1ms",
                   "--rotate", "1s", "--", calls.plain(), "nested", 160)
    files = sorted(Path().glob("*.trace"))
    wanted = {"main": 1, "outer": 160, "inner": 480, "hot_empty": 160}
    assert len(files) >= 3 and calls.column("calls", *files) == wanted
    each = [calls.column("calls", file) for file in files]
    assert {name: sum(one.get(name, 0) for one in each) for name in wanted} == wanted
    assert sum(calls.events(*files).values()) == 801
    rows = calls.functions(*files)
    assert sum(row["self_ns"] for row in rows.values()) == rows["main"]["total_ns"]


def test_counts_survive_the_writers_death(spawn):
    recording = calls.start_recording(spawn, *patterns("hot_empty", "inner"), "--threshold", "1h",
                                      "--flush", "interval=100ms", "--", calls.plain(),
                                      "nested", 2, "hot", 3000, "await", "end")
    calls.expect(recording, "end")
    support.wait_for(lambda: calls.events()["filtered"] == 3008, "a flush")
    recording.kill()
    recording.communicate("")
    assert not support.query("info")["complete"]
    assert calls.column("calls") == {"hot_empty": 3002, "inner": 6}


@pytest.fixture
def overlay_container(spawn):
    """Starts runc containers whose roots are overlays of one lower folder, with the program."""
    support.require_root()
    lower = Path("lower").resolve()
    lower.mkdir()
    shutil.copy(support.workload("calls_plain.c", "-static"), lower / "program")
    with contextlib.ExitStack() as stack:
        def start(label, *arguments):
            name, bundle = f"tracectl-test-{os.getpid()}-{label}", Path(label).resolve()
            for folder in ("rootfs", "upper", "work"):
                (bundle / folder).mkdir(parents=True)
            support.run("mount", "-t", "overlay", "overlay", "-o",
                        f"lowerdir={lower},upperdir={bundle}/upper,workdir={bundle}/work",
                        bundle / "rootfs")
            stack.callback(support.run, "umount", "--lazy", bundle / "rootfs")
            support.run(support.tool("runc"), "spec", "--bundle", bundle)
            config = json.loads((bundle / "config.json").read_text())
            config["process"].update(terminal=False, args=["/program", *arguments], rlimits=[])
            config["linux"]["cgroupsPath"] = f"/{name}"
            (bundle / "config.json").write_text(json.dumps(config))
            stack.callback(support.run, "runc", "delete", "--force", name, status=None)
            process = calls.start(spawn, "runc", "run", "--bundle", bundle, name)
            calls.expect(process, "ready")
            support.wait_for(lambda: name in support.run("runc", "list", "-q").stdout, "its state")
            return process, name, json.loads(support.run("runc", "state", name).stdout)["pid"]

        yield start


def test_of_two_containers_over_one_lower_folder_only_one_is_probed(daemon, overlay_container):
    scenario = ["await", "ready", "nested", "5", "await", "end"]
    inside, name, inside_pid = overlay_container("a", *scenario)
    outside, _, outside_pid = overlay_container("b", *scenario)
    daemon.ctl("start", "--name", "c", "--container", name, *patterns("outer", "inner"),
               "-o", "tracectl.trace")
    for container in (outside, inside):
        calls.proceed(container)
        calls.expect(container, "end")
    assert calls.breakpoints(inside_pid, "lower/program")
    assert not calls.breakpoints(outside_pid, "lower/program")
    assert "[uprobes]" not in Path(f"/proc/{outside_pid}/maps").read_text()
    daemon.ctl("stop", "c")
    assert calls.column("calls") == {"outer": 5, "inner": 15}
    assert [each["pid"] for each in support.query("info")["processes"]] == [inside_pid]
