"""The presets for ROCm, on Debian's real runtimes. With no GPU, every call of theirs fails."""
from pathlib import Path

import pytest

import readers
import support
from harness.debian import RELEASE

pytestmark = pytest.mark.in_turn

MS = 1_000_000


def runtime(name):
    path = Path("/usr/lib/x86_64-linux-gnu") / name
    support.require(path.exists(), f"{name} is not installed")
    if Path("/sys/module/amdgpu").exists():
        pytest.skip("the expected errors are those of a machine with no amdgpu")
    return path


def trace(which, library, *options, flags=()):
    """The lanes of the timeline. The program must behave as it does when left alone."""
    command = [support.workload("rocm_user.c", *flags), which, library]
    traced = support.record("-f", f"@{which}", *options, "--", *command)
    assert traced.stdout == support.run(*command).stdout
    return support.query("timeline", "tracectl.trace")["trace"]["threads"]


def outermost(lane):
    return [(call["name"], call.get("label")) for call in lane["calls"] if call["depth"] == 0]


@pytest.mark.parametrize("flags", [(), ("-no-pie", "-fuse-ld=lld")])
def test_hip_from_the_first_call_after_dlopen(flags):
    (lane,) = trace("hip", runtime("libamdhip64.so.5"), "--threshold", "0", flags=flags)
    later = "hipErrorInvalidDevice" if RELEASE == 12 else "hipErrorNoDevice"
    assert outermost(lane) == [
        ("hipMalloc", "1048576 bytes, hipErrorInvalidDevice"),
        ("hipMemcpy", f"48 bytes, {later}"),
        ("hipMemsetD32", f"20 bytes, {later}"),
        ("hipMemcpy2D", f"21 bytes, {later}"),
        ("hipLaunchKernel", f"saxpy(int), {later}"),
        ("hipLaunchKernel", f"__device_stub__saxpy(int), {later}"),
        ("hipLaunchKernel", later),
    ]


def test_hsa_from_the_first_call_after_dlopen():
    (lane,) = trace("hsa", runtime("libhsa-runtime64.so.1"), "--threshold", "0")
    assert outermost(lane) == [
        ("hsa_init", "HSA_STATUS_ERROR_OUT_OF_RESOURCES"),
        ("hsa_memory_allocate", "4096 bytes, HSA_STATUS_ERROR_NOT_INITIALIZED"),
        ("hsa_iterate_agents", None),
    ]
    assert [call["jumped"] for call in lane["calls"]] == [False, False, True]


def test_hsa_gets_no_return_probe_when_exits_must_be_safe():
    (lane,) = trace("hsa", runtime("libhsa-runtime64.so.1"), "--threshold", "0", "--exits", "safe")
    assert [(call["jumped"], call.get("label")) for call in lane["calls"]] \
        == [(True, None), (True, "4096 bytes"), (True, None)]


def test_a_preset_whose_library_is_yet_to_come_warns_once(cgroup):
    result = support.record("--cgroup", cgroup, "-f", "@hsa", "--duration", "10ms")
    assert result.stderr.count("waiting for a file") == 1


def test_roctx_ranges_become_calls(monkeypatch):
    library = support.workload("roctx_stand_in.c", "-shared", "-fPIC", name="libroctx64.so.4")
    monkeypatch.setenv("LD_LIBRARY_PATH", str(library.parent))
    lanes = [[(call["name"], call["depth"], call.get("label")) for call in lane["calls"]]
             for lane in trace("roctx", library)]
    (calls,) = [lane for lane in lanes if lane[0][0] == "roctxRangePop"]
    assert [label for _, _, label in calls] == [
        None, "epoch", "upload", *["step"] * 6, "prefetch", "upload", "checkpoint", "epoch",
        "prefetch"]
    assert sorted(lane for lane in lanes if lane is not calls) == [
        [("epoch", 0, None), *[("step", 1, None)] * 3], [("prefetch", 0, None)],
        [("upload", 0, None)]]

    report = support.query("report", "tracectl.trace")["trace"]["functions"]
    ranges = {item["name"]: item for item in report if item["object"] == "[roctx]"}
    assert ranges["step"]["calls"] == 3 and ranges["step"]["min_ns"] >= 5 * MS
    assert ranges["epoch"]["total_ns"] - ranges["epoch"]["self_ns"] == ranges["step"]["total_ns"]

    support.tracectl("export", "--format", "perfetto", "-o", "ranges.pftrace")
    (slices,) = readers.perfetto("ranges.pftrace", "select name, depth from slice "
                                 "where name in ('epoch', 'step') order by ts")
    assert slices == [("epoch", 0), *[("step", 1)] * 3]
