"""On a host that lacks something there is a fallback, or one line with the cause and the remedy."""
import os
from pathlib import Path

import pytest

import captures
import support
from sampled import go, samples, shapes, total, waiting, within

pytestmark = pytest.mark.together


def record_after(setup, *, status):
    support.require_root()
    return support.run("unshare", "--mount", "sh", "-c",
                       f"{setup} {support.TRACECTL} record -- {shapes()} system_calls 200",
                       status=status)


def assert_refused(result, *words):
    captures.assert_refused(result, *words)
    assert not [name for name in os.listdir() if "trace" in name]


def test_without_privileges():
    support.require_root()
    # Without its capabilities, root may not reach a workload in somebody's home.
    result = support.run(support.tool("setpriv"), "--bounding-set=-all", "--inh-caps=-all",
                         support.TRACECTL, "record", "--", support.tool("true"), status=1)
    assert_refused(result, "privileges", "run as root")


def test_without_btf():
    # libbpf would also take the types from an installed kernel image.
    hide = "for d in /sys/kernel/btf /boot /lib/modules /usr/lib/debug; do " \
           "[ ! -d $d ] || mount -t tmpfs tmpfs $d; done;"
    assert_refused(record_after(hide, status=1), "no BTF", "CONFIG_DEBUG_INFO_BTF")


@pytest.mark.alone
def test_kernel_frames_are_named_without_kallsyms():
    record_after("mount --bind /dev/null /proc/kallsyms &&", status=0)
    stacks = samples()
    assert total(stacks, lambda frames: within(frames, "_start", "syscall", "do_syscall_64")) > 10
    assert not any("0xffff" in frame for frames, _ in stacks for frame in frames)


def test_a_frequency_above_the_kernels_limit():
    Path("limit").write_text("500\n")
    result = record_after("mount --bind limit /proc/sys/kernel/perf_event_max_sample_rate &&",
                          status=1)
    assert_refused(result, "500 samples a second", "--frequency")


@pytest.mark.guest_only
@pytest.mark.last
def test_under_lockdown():
    """Lockdown cannot be lifted again, so this is the guest's last test."""
    lockdown = Path("/sys/kernel/security/lockdown")
    lockdown.write_text("integrity")
    support.record("--symbols", "names", "--", shapes(), "leaf", 100)
    assert total(samples(), lambda frames: within(frames, "_start", "main", "leaf")) > 20
    os.remove("tracectl.trace")
    lockdown.write_text("confidentiality")
    assert_refused(support.record("--", "true", status=1), "lockdown", "lockdown=integrity")


@pytest.mark.alone
def test_a_target_on_a_file_system_that_stalls(daemon, spawn):
    os.mkdir("mount")
    server = spawn("unshare", "--mount", support.workload("stalling_fuse.c", "-lfuse3"), shapes(),
                   Path("stall").resolve(), "mount")
    program = Path("mount/program").resolve()
    support.wait_for(Path(f"/proc/{server.pid}/root{program}").exists, "the mount")
    stalled = waiting(spawn, "nsenter", "--mount", f"--target={server.pid}", program, "leaf", 60000,
                      "wait")
    other = waiting(spawn, shapes(), "leaf", 200, "wait")
    Path("stall").touch()
    try:
        daemon.ctl("start", "--pid", stalled.pid, "--name", "stalled", "-o", "stalled.trace")
        go(stalled)
        daemon.ctl("start", "--pid", other.pid, "--name", "other", "-o", "other.trace")
        go(other)
        support.wait_for(lambda: daemon.status("other")["state"] == "finalized", "the other's end")
        assert daemon.status("stalled")["state"] == "active"
        daemon.ctl("stop", "stalled")
    finally:
        os.remove("stall")
    assert total(samples("other.trace"), lambda frames: within(frames, "_start", "leaf")) > 100
    assert "does not answer" in daemon.log()
    assert support.query("info", "stalled.trace")["complete"]
    unnamed = total(samples("stalled.trace"), lambda frames: frames[-1].startswith("program+0x"))
    assert unnamed > 50
