"""How jobs end, and who waits for them: the kernel's own sync objects, timeouts and resets."""
import errno
from pathlib import Path
from types import SimpleNamespace

import pytest

import fakegpu
import support
from fakegpu import COMPUTE, GFX

pytestmark = pytest.mark.guest_only

MS = 1_000_000
NOWHERE, SYSTEM, GTT, VRAM = 0xffffffff, 0, 1, 2
USER_QUEUES = fakegpu.TRACING / "events/amdgpu/amdgpu_userq_emit_fence"


def wait_for_release(client, bystander, how, *numbers, rings=(0,)):
    fakegpu.await_rings()
    client.begin_wait(*numbers, how=how)
    for ring in rings:
        bystander.do("sleep 20", f"release {ring}", "sleep 20")
        if ring != rings[-1]:
            client.await_sleep()
    client.finish_step()


def play(client, bystander):
    """The client's jobs and fences are numbered in the comments."""
    for number, how in enumerate(["sync", "point", "poll"], 1):
        client.do("draw 0")                                  # 1, 2, 3
        wait_for_release(client, bystander, how, number)
    client.do("draw 0", "copy 0")                            # 4, 5
    wait_for_release(client, bystander, "sync", 4, 5, rings=(0, 1))
    client.do("draw 0", "copy 0")                            # 6, 7
    wait_for_release(client, bystander, "poll", 6, 7, rings=(1, 0))
    client.do("wait 1", "sync 1", "point 2", "poll 3")       # all have signalled

    client.do("draw 0", "glance 8 300")                      # 8
    client.begin_wait(600_000, how="idle")
    bystander.do("release 0", "sleep 20")
    client.do("sleep 0")
    client.finish_step()

    client.do("fence")                                       # 9
    with fakegpu.until_a_job_is_held():
        client.do("vmid 1000 9")                             # 10
    client.do("sleep 30", "signal 9", "wait 10")
    client.do(f"fail 200000 {errno.EIO}", "wait 11")         # 11

    client.do(f"move 4096 {NOWHERE} {VRAM}", f"move 8192 {SYSTEM} {VRAM} 1",
              f"move 65536 {NOWHERE} {GTT}", f"move 65536 {GTT} {SYSTEM}",
              f"move 65536 {SYSTEM} {GTT}", f"move 8192 {VRAM} {GTT}",
              f"move 4096 {VRAM} {NOWHERE}")
    client.do(f"interrupt {fakegpu.UTCL2} 1 0xbeef 0x201fa1 0x0c01",
              f"interrupt {fakegpu.UTCL2} 0 0xbeef 0xa0 0x0c01",
              f"interrupt {fakegpu.UTCL2} 1 0xbeef 0 0x0c00")


@pytest.fixture(scope="module")
def scene(tmp_path_factory):
    trace = tmp_path_factory.mktemp("gpu") / "gpu.trace"
    fakegpu.start()
    with fakegpu.Client() as bystander, fakegpu.recorded(trace) as client:
        play(client, bystander)
        client.end()
    jobs = support.query("timeline", trace)["gpu"]["jobs"]
    report = support.query("report", trace)["gpu"]
    return SimpleNamespace(trace=trace, report=report, events=support.exported(trace),
                           jobs=dict(zip([*range(1, 9), 10, 11], jobs, strict=True)),
                           waits={wait["name"]: wait for wait in report["waits"]})


def test_each_kind_of_wait_retires_its_job(scene):
    for number in range(1, 7):
        job = scene.jobs[number]
        assert job["retired_ns"] and job["done_ns"] < job["retired_ns"], number
    # The merged file's other job ended first, and woke nobody.
    assert scene.jobs[7]["retired_ns"] is None


def test_waits_have_the_waiters_stacks_and_signalled_fences_make_none(scene):
    counts = {name: wait["count"] for name, wait in scene.waits.items() if name != "wait_for_gpu"}
    assert counts == {"wait_for_objects": 3, "wait_for_point": 1, "wait_in_poll": 2,
                      "glance_at_object": 1}
    assert all(scene.waits[name]["max_ns"] >= 20 * MS for name in counts)
    waits = [event for event in scene.events if event.get("what") in ("wait_begin", "wake")]
    assert {(*event["stack"][-4:-2], "partial" in event)
            for event in waits if "stack" in event} == {("main", "step", False)}
    first = scene.jobs[1]["context"], scene.jobs[1]["seqno"]
    assert [event["what"] for event in waits if (event["context"], event["seqno"]) == first] \
        == ["wake"]


def test_a_wait_that_times_out_or_is_for_something_else_retires_nothing(scene):
    assert scene.jobs[8]["done_ns"] and scene.jobs[8]["retired_ns"] is None
    assert "step" not in scene.waits


def test_a_job_that_awaits_a_vmid_is_not_ready(scene):
    job = scene.jobs[10]
    assert len(job["dependencies"]) == 1
    assert job["submit_ns"] + 30 * MS <= job["ready_ns"] <= job["run_ns"]


def test_a_failed_job_has_its_error_and_is_in_no_mean(scene):
    assert {number: (job["failure"], job["error"]) for number, job in scene.jobs.items()
            if job["failure"]} == {11: ("failed", "EIO")}
    (ring,) = [ring for ring in scene.report["rings"] if ring["name"] == GFX]
    good = [job["done_ns"] - job["start_ns"] for job in scene.jobs.values()
            if job["ring"] == GFX and not job["failure"]]
    assert (ring["executions"], ring["mean_executing_ns"]) == (len(good), sum(good) // len(good))
    assert "failed, EIO" in support.tracectl("report", scene.trace).stdout


def test_only_copies_are_moves_and_allocations_are_counted_by_domain(scene):
    assert scene.report["moves"] == [{"from": "VRAM", "to": "GTT", "count": 1, "bytes": 8192}]
    memory = {row.pop("domain"): row for row in scene.report["memory"]}
    assert memory["VRAM"] == {"allocations": 2, "allocated_bytes": 12288, "released_bytes": 4096,
                              "change_bytes": 0, "peak_bytes": 12288}
    assert memory["GTT"]["change_bytes"] == 65536 + 8192


def test_faults_of_gmc_12_1(scene):
    faults = scene.report["faults"]
    assert [(fault["address"], fault["write"], fault["retry"]) for fault in faults] \
        == [(0x1fa1 << 44 | 0xbeef000, True, True), (0xa0 << 44 | 0xbeef000, False, False)]


def test_the_scheduler_times_a_job_out():
    fakegpu.start()
    with fakegpu.recorded("gpu.trace", "--trigger", "gpu-fault") as client:
        # The ring takes two, and the third is still queued at the reset.
        client.do("compute 1000", "sync 1")
        client.do("fence", "compute 0 2", "compute 1000", "compute 1000", "signal 2", "sync 5")
        support.wait_for(Path("gpu.trace.1").exists, "the snapshot of the hang")
        client.do("release 3")
        client.end()
    jobs = support.query("timeline", "gpu.trace")["gpu"]["jobs"]
    assert [job["failure"] for job in jobs] == [None, "hung", "cancelled", "skipped"]
    assert [job["error"] for job in jobs[2:]] == ["ECANCELED"] * 2 and jobs[1]["error"]
    assert jobs[3]["start_ns"] is None
    report = support.query("report", "gpu.trace")["gpu"]
    assert (report["failed_jobs"], report["rings"][0]["executions"]) == (3, 1)
    assert [event["what"] for event in report["incidents"]] == ["hang", "reset"]
    for event in report["incidents"]:
        assert (event["ring"], event["context"], event["seqno"], event["pid"]) \
            == (COMPUTE, jobs[1]["context"], jobs[1]["seqno"], client.pid)
        assert event["stack"][-4:-1] == ["main", "step", "trace_rays"]
    assert support.query("report", "gpu.trace.1")["gpu"]["hang_count"] == 1
    assert "hung was submitted from\n  ioctl" in support.tracectl("report", "gpu.trace").stdout


def test_a_user_mode_queue_has_submits_and_ends_but_no_starts():
    fakegpu.start()
    if not USER_QUEUES.exists():
        pytest.skip("this kernel has no such tracepoint; use KERNELS=backports")
    with fakegpu.recorded("gpu.trace") as client:
        client.do("user 12", "sleep 20", "signal 1")
        client.end()
    (job,) = support.query("timeline", "gpu.trace")["gpu"]["jobs"]
    assert (job["ring"], job["function"], job["start_ns"]) == ("userq_12", "step", None)
    assert job["done_ns"] >= job["submit_ns"] + 20 * MS and "user-mode queue" in job["gap"]
