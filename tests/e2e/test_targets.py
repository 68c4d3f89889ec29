"""The right processes are traced, and no others."""
import os
import shutil
import subprocess
from pathlib import Path

import pytest

import support
from sampled import assert_whole, go, recording, samples, shapes, total, waiting, within

pytestmark = pytest.mark.together


def pids():
    return {each["pid"] for each in support.query("info", "tracectl.trace")["processes"]}


def in_leaf(stacks):
    return total(stacks, lambda frames: within(frames, "_start", "main", "leaf"))


@pytest.mark.parametrize("flags, traced", [([], True), (["--no-children"], False)])
def test_children_that_come_later(spawn, flags, traced):
    process = waiting(spawn, shapes(), "child", 200, "wait")
    with recording("--pid", process.pid, *flags):
        go(process)
    assert process.pid in pids()
    assert (in_leaf(samples()) > 100) if traced else in_leaf(samples()) == 0


def test_children_that_are_there_already(spawn):
    process = waiting(spawn, "sh", "-c", f"sh -c '{shapes()} leaf 200 wait; true'; true")
    with recording("--pid", process.pid):
        go(process)
    assert in_leaf(samples()) > 100


def test_several_pids_and_no_bystander(spawn):
    first, second, bystander = (waiting(spawn, shapes(), "leaf", 200, "wait") for _ in range(3))
    with recording("--pid", f"{first.pid},{second.pid}"):
        for process in (bystander, first, second):
            go(process)
    assert pids() == {first.pid, second.pid}


@pytest.mark.alone
def test_a_stranger_that_reuses_a_pid(spawn):
    program = support.workload("pid_reuse.c")
    target = waiting(spawn, program)
    with recording("--pid", target.pid):
        go(target)
        support.run(program, int(target.stdout.readline()))
        go(target)
    stacks = samples()
    assert total(stacks, lambda frames: "target_work" in frames) >= 50
    assert total(stacks, lambda frames: "stranger_work" in frames) == 0
    assert total(stacks) < 150 and support.query("info", "tracectl.trace")["events"]["lost"] == 0


def test_another_binary_mounted_over_the_path(spawn):
    shutil.copy(support.workload("pid_reuse.c"), "program")
    process = waiting(spawn, "unshare", "--mount", "sh", "-c",
                      f"mount --bind {shapes()} program && exec ./program leaf 200 wait")
    with recording("--pid", process.pid):
        go(process)
    assert in_leaf(samples()) > 100


@pytest.mark.guest
def test_a_tracer_in_a_pid_namespace():
    support.require_root()
    result = support.run("unshare", "--pid", "--fork", "--mount-proc", support.TRACECTL, "record",
                         "--symbols", "names", "--", "sh", "-c",
                         f"{shapes()} leaf 200 & echo $!; wait")
    assert in_leaf(samples("tracectl.trace", "--pid", int(result.stdout))) > 50


def test_a_target_in_a_pid_namespace_has_our_pid(spawn):
    outer = waiting(spawn, "unshare", "--pid", "--kill-child", shapes(), "leaf", 200, "wait")
    inner = int(support.run("pgrep", "-P", outer.pid).stdout)
    with recording("--pid", inner):
        go(outer)
    assert pids() == {inner} and in_leaf(samples()) > 100


def test_a_file_is_let_go_once_its_process_has_ended(spawn):
    support.require_root()
    os.mkdir("disk")
    script = (f"mount -t tmpfs tmpfs disk && cp {shapes()} disk/program && "
              "disk/program leaf 100 && until umount disk; do sleep 0.1; done")
    support.record("--", "unshare", "--mount", "sh", "-c", script)
    assert in_leaf(samples()) > 50


def enter(cgroup, process):
    cgroup.mkdir(parents=True, exist_ok=True)
    (cgroup / "cgroup.procs").write_text(str(process.pid))


@pytest.mark.guest
def test_a_cgroup_has_all_its_members_and_no_outsiders(spawn, cgroup):
    nested, moved, leaver, outsider = (waiting(spawn, shapes(), "leaf", 150, "wait")
                                       for _ in range(4))
    enter(cgroup / "traced" / "a" / "b", nested)
    enter(cgroup / "traced", leaver)
    enter(cgroup / "beside", outsider)
    with recording("--cgroup", cgroup / "traced", "--symbols", "names", interrupt=True):
        enter(cgroup / "traced" / "new", moved)
        enter(cgroup / "beside", leaver)
        later = spawn("sh", "-c", f"echo $$ > {cgroup}/traced/cgroup.procs; {shapes()} leaf 150 & "
                      "echo $!; wait", stdout=subprocess.PIPE)
        for process in (nested, moved, leaver, outsider):
            go(process)
        for process in (nested, moved, leaver, outsider, later):
            process.wait()
    members = {nested.pid, moved.pid, int(later.stdout.read())}
    assert pids() - {later.pid} == members | {leaver.pid}
    assert in_leaf(samples("tracectl.trace", "--pid", leaver.pid)) == 0
    for pid in members:
        assert in_leaf(samples("tracectl.trace", "--pid", pid)) > 30


def test_a_capture_ends_when_its_cgroup_is_removed(cgroup):
    (cgroup / "brief").mkdir()
    with recording("--cgroup", f"/{cgroup.name}/brief"):
        (cgroup / "brief").rmdir()
    assert support.query("info", "tracectl.trace")["complete"]


@pytest.mark.in_turn
def test_a_unit_by_its_name(spawn, cgroup):
    unit = f"tracectl-test-{os.getpid()}"
    process = waiting(spawn, shapes(), "leaf", 200, "wait")
    enter(cgroup / "system.slice" / f"{unit}.service", process)
    with recording("--unit", unit):
        go(process)
    [traced] = support.query("info", "tracectl.trace")["processes"]
    assert (traced["pid"], traced["unit"]) == (process.pid, f"{unit}.service")


@pytest.mark.in_turn
def test_a_container_by_a_prefix_that_must_be_unique(spawn, cgroup):
    prefix = os.urandom(16).hex()
    pod = cgroup / "kubepods-burstable-pod0f3a1c52_9d1e_4b7a_8c55_2f6e0b9d7a11.slice"
    wanted, other = (waiting(spawn, shapes(), "leaf", 200, "wait") for _ in range(2))
    enter(pod / f"cri-containerd-{prefix}{'a' * 32}.scope", wanted)
    enter(pod / f"cri-containerd-{prefix}{'b' * 32}.scope", other)
    assert "more than one container" in support.record("--container", prefix, status=1).stderr
    assert "no container" in support.record("--container", prefix + "c", status=1).stderr
    with recording("--container", prefix + "a"):
        go(other)
        go(wanted)
    [traced] = support.query("info", "tracectl.trace")["processes"]
    assert traced["pid"] == wanted.pid
    assert traced["container"] == prefix + "a" * 32
    assert traced["pod_uid"] == "0f3a1c52-9d1e-4b7a-8c55-2f6e0b9d7a11"


@pytest.mark.guest_only
def test_all_has_every_process(spawn):
    with recording("--all", "--frequency", 499, interrupt=True):
        support.run(shapes(), "leaf", 400)
    stacks = samples()
    assert in_leaf(stacks) > 100
    assert_whole([(frames, count) for frames, count in stacks if "leaf" in frames])
    info = support.query("info", "tracectl.trace")
    assert len(info["processes"]) > 1 and info["events"]["lost"] == 0


@pytest.mark.guest_only
def test_a_cpu_that_comes_online_is_sampled(spawn):
    online = Path("/sys/devices/system/cpu/cpu1/online")
    online.write_text("0")
    try:
        process = waiting(spawn, shapes(), "leaf", 2500, "wait")
        with recording("--pid", process.pid, "--symbols", "names", "--frequency", 199):
            online.write_text("1")
            os.sched_setaffinity(process.pid, {1})
            go(process)
    finally:
        online.write_text("1")
    assert in_leaf(samples()) > 100
