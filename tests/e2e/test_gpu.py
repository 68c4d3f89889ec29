"""GPU mode on Debian's real amdgpu and scheduler modules, with timers for hardware."""
import os
import statistics
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest

import fakegpu
import support
from fakegpu import DEVICE, GFX, SDMA

pytestmark = pytest.mark.guest_only

MS = 1_000_000
BURST = 30
SENSORS = {"gpu_busy_percent": "37", "mem_info_vram_used": "1073741824",
           "hwmon/hwmon2/power1_average": "95000000", "hwmon/hwmon2/temp1_input": "61000"}


def play(client, bystander):
    """The client's jobs and fences are numbered in the comments."""
    client.do("draw 20000")                       # 1, behind the bystander's early job
    fakegpu.await_rings()
    bystander.do("release 0")
    client.do("wait 1", "copy 0")                 # 2
    fakegpu.await_rings()
    client.do("draw 10000 2")                     # 3, after a job on the other ring
    client.begin_wait(3)
    bystander.do("sleep 30", "release 1")
    client.finish_step()

    bystander.do("draw 0")
    fakegpu.await_rings()
    client.do("draw 8000")                        # 4, behind the bystander's
    fakegpu.await_rings()
    bystander.do("sleep 30", "release 0")
    client.do("wait 4")

    client.do("fence", "fence", "draw 1000 5")    # 5, 6, 7
    client.do("draw 1000 2 6")                    # 8, which is ready while 7 holds it up
    client.do("sleep 10", "signal 6", "sleep 10", "signal 5", "wait 8")
    client.do("foreign 1000", "wait 9")           # 9

    client.do("move 4096 1 2", "move 8192 1 2", "move 65536 2 0", "flush 0")
    client.do(f"interrupt {fakegpu.UTCL2} 0 0xdead 0x21",
              f"interrupt {fakegpu.SDMA_CLIENT} 224 1 1", "interrupt 0 146 0 0")
    client.do(*["draw 300", "copy 500"] * (BURST // 2), f"wait {8 + BURST}", f"wait {9 + BURST}")
    client.do("draw 0", "sleep 300")              # never ends
    fakegpu.await_rings()


@pytest.fixture(scope="module")
def sensors(tmp_path_factory):
    tree = tmp_path_factory.mktemp("sensors")
    for name, value in SENSORS.items():
        (tree / DEVICE / name).parent.mkdir(parents=True, exist_ok=True)
        (tree / DEVICE / name).write_text(value + "\n")
    fakegpu.start()
    support.run("mount", "--bind", tree, "/sys/bus/pci/drivers/amdgpu")
    yield
    support.run("umount", "/sys/bus/pci/drivers/amdgpu")


@pytest.fixture(scope="module")
def scene(tmp_path_factory, sensors):
    trace = tmp_path_factory.mktemp("gpu") / "gpu.trace"
    script = '"$0" "copy 5000" "wait 1" >"$1"; "$0"'
    first_pid = trace.with_name("pid")
    with fakegpu.Client() as bystander:
        bystander.do("draw 0")
        fakegpu.await_rings()
        early = set(fakegpu.ftrace("amdgpu_cs_ioctl"))
        with fakegpu.recorded(trace, command=["sh", "-c", script, fakegpu.program(),
                                              first_pid]) as client:
            play(client, bystander)
            client.end()
        kernel = {name: fakegpu.ftrace(event) for name, event in [
            ("submit_ns", "amdgpu_cs_ioctl"), ("run_ns", "amdgpu_sched_run_job"),
            ("done_ns", "dma_fence_signaled")]}
        bystander.do("release 0")
    timeline = support.query("timeline", trace)["gpu"]
    own = [job for job in timeline["jobs"] if job["pid"] == client.pid]
    return SimpleNamespace(trace=trace, kernel=kernel, early=early, jobs=timeline["jobs"],
                           timeline=timeline, report=support.query("report", trace)["gpu"],
                           own=dict(zip([1, 2, 3, 4, 7, 8], own)), last=own[-1], pid=client.pid,
                           first_pid=int(first_pid.read_text()), bystander=bystander.pid)


def fence(item):
    return item["context"], item["seqno"]


def test_jobs_match_ftrace_one_for_one(scene):
    submitted = scene.kernel["submit_ns"]
    assert sorted(map(fence, scene.jobs)) == sorted(submitted)
    assert len(scene.jobs) == 10 + BURST
    for job in scene.jobs:
        _, pid, ring = submitted[fence(job)]
        assert (job["device"], job["ring"]) == (DEVICE, ring)
        assert job["pid"] == (None if pid == scene.bystander else pid)
    for stage, seen in scene.kernel.items():
        ours = {fence(job): job[stage] for job in scene.jobs if job[stage]}
        assert set(ours) == set(seen) & set(submitted) - (set() if stage == "done_ns"
                                                          else scene.early)
        assert statistics.median(abs(ours[key] - seen[key][0]) for key in ours) < 2 * MS


def test_known_durations_come_back(scene):
    """A timer may fire late on a busy host, but never early."""
    asked = {1: 20 * MS, 3: 10 * MS, 4: 8 * MS, 7: MS, 8: MS}
    late = [scene.own[n]["done_ns"] - scene.own[n]["start_ns"] - asked[n] for n in asked]
    assert 0 <= min(late) < 10 * MS


def test_two_submitters_have_whole_stacks(scene):
    named = [job for job in scene.jobs if job["pid"]]
    assert {job["pid"] for job in named} == {scene.first_pid, scene.pid}
    for job in named:
        function = {GFX: "draw_frame", SDMA: "upload_texture"}[job["ring"]]
        assert job["function"] == function
        assert job["stack"][-4:-1] == ["main", "step", function]
        assert "[partial]" not in job["stack"]
    assert support.query("info", scene.trace)["stacks"]["partial"] == 0


def test_a_job_is_ready_when_its_dependency_on_another_ring_is_done(scene):
    copy, draw = scene.own[2], scene.own[3]
    assert [fence(item) for item in draw["dependencies"]] == [fence(copy)]
    assert draw["submit_ns"] + 30 * MS <= draw["ready_ns"] == copy["done_ns"] <= draw["run_ns"]
    assert draw["done_ns"] < draw["retired_ns"]
    assert copy["retired_ns"] is None


def test_a_dependency_is_seen_even_if_it_is_met_while_the_job_is_not_next(scene):
    ahead, behind = scene.own[7], scene.own[8]
    assert len(behind["dependencies"]) == 2
    assert behind["submit_ns"] + 10 * MS <= behind["ready_ns"] <= ahead["ready_ns"] - 10 * MS


def test_jobs_of_others_hold_the_ring_without_name_or_stack(scene):
    early, later = [job for job in scene.jobs if not job["pid"]]
    assert early["stack"] == later["stack"] == []
    assert scene.own[1]["run_ns"] < scene.own[1]["start_ns"] == early["done_ns"]
    assert scene.own[4]["run_ns"] + 30 * MS <= scene.own[4]["start_ns"] == later["done_ns"]
    processes = support.query("info", scene.trace)["processes"]
    assert scene.bystander not in [process["pid"] for process in processes]


def test_jobs_cut_by_the_ends_of_the_capture_are_marked(scene):
    assert [job["gap"] for job in scene.jobs if job["gap"]] == ["began earlier", "unfinished"]
    assert scene.last["gap"] == "unfinished" and scene.last["start_ns"]


def test_moves_flushes_faults_and_waits(scene):
    report = scene.report
    assert [(move["from"], move["to"], move["count"], move["bytes"]) for move in report["moves"]] \
        == [("VRAM", "system", 1, 65536), ("GTT", "VRAM", 2, 12288)]
    assert {ring["name"]: ring["flushes"] for ring in report["rings"]} == {GFX: 1, SDMA: 0}
    assert [(fault["address"], fault["write"], fault["pid"]) for fault in report["faults"]] \
        == [(0x1_0000_dead_000, True, scene.pid), (None, False, scene.pid)]
    (waits,) = report["waits"]
    # Of its eight waits, those on a fence that had signalled are none.
    begun = [event for event in support.exported(scene.trace) if event.get("what") == "wait_begin"]
    assert (waits["name"], waits["count"]) == ("wait_for_gpu", len(begun))
    assert fence(scene.own[3]) in map(fence, begun) and len(begun) <= 8
    assert waits["total_ns"] >= 40 * MS


def test_sensors(scene):
    assert {sensor["name"]: (sensor["max"], sensor["unit"]) for sensor in scene.report["sensors"]} \
        == {f"{DEVICE} busy": (37, "%"), f"{DEVICE} VRAM": (1 << 30, "bytes"),
            f"{DEVICE} power": (95000, "mW"), f"{DEVICE} temperature": (61, "°C")}


def test_flame_graph_has_gpu_time_under_the_submitter(scene):
    stacks = support.folded(scene.trace, "--pid", scene.first_pid)
    (job,) = [job for job in scene.jobs if job["pid"] == scene.first_pid]
    assert stacks == [(["gpu_client", *job["stack"], f"[GPU {SDMA}]"],
                       job["done_ns"] - job["start_ns"])]


def test_triggers():
    fakegpu.start()
    with fakegpu.recorded("gpu.trace", "--flight", "--trigger", "slow=200ms", "--trigger",
                          "gpu-fault") as client:
        client.do("draw 0")
        support.wait_for(Path("gpu.trace.1").exists, "the snapshot of a hung job")
        client.do("release 0", "wait 1")

        def faulted():
            client.do(f"interrupt {fakegpu.UTCL2} 0 7 0", "sleep 500")
            return Path("gpu.trace.2").exists()

        support.wait_for(faulted, "the snapshot of a fault")
        client.end()
    hung = support.query("report", "gpu.trace.1")["gpu"]
    assert (hung["jobs"], hung["faults"]) == (1, [])
    assert hung["rings"][0]["busy_ns"] > 0
    assert support.query("report", "gpu.trace.2")["gpu"]["faults"][0]["address"] == 7 << 12


def test_a_missing_tracepoint_costs_only_its_own_feature():
    """With none of the scheduler's tracepoints, amdgpu's own and the fences' tell of the jobs."""
    fakegpu.start()
    hidden = ["amdgpu_bo_move", "drm_sched_job", "drm_sched_job_queue", "drm_run_job",
              "drm_sched_job_run", "drm_sched_process_job", "drm_sched_job_done"]
    env = {**os.environ, "HIDDEN_TRACEPOINTS": ",".join(hidden),
           "LD_PRELOAD": str(support.workload("hide_tracepoints.c", "-shared", "-fPIC"))}
    with fakegpu.recorded("gpu.trace", env=env, stderr=subprocess.PIPE) as client:
        client.do("draw 5000", "move 4096 1 2", "flush 0", "wait 1")
        assert "no tracepoint amdgpu_bo_move, so the trace will lack buffer moves" in client.end()
    report = support.query("report", "gpu.trace")["gpu"]
    assert (report["jobs"], report["moves"], report["rings"][0]["flushes"]) == (1, [], 1)
    assert report["slowest"][0]["function"] == "draw_frame"
    assert report["rings"][0]["busy_ns"] >= 5 * MS

    findings = support.tracectl("doctor", env=env, status=None).stdout
    assert "amdgpu_bo_move" in findings and "amdgpu_iv" not in findings
