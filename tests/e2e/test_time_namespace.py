"""A tracer whose monotonic clock is offset from the kernel's records as any other does."""
import os
import time

import pytest

import support
from captures import samples_in, steady, wait_for_events, wait_for_state
from harness.daemon import Daemon

pytestmark = pytest.mark.alone

DAY = 86400


def shifted(monotonic, boottime):
    support.require_root()
    support.require(os.path.exists("/proc/self/ns/time"), "the kernel has no time namespaces")
    return [support.tool("unshare"), "--time", "--fork", "--kill-child=TERM",
            f"--monotonic={monotonic}", f"--boottime={boottime}"]


def assert_on_the_kernels_clock(trace, start_ns, kinds):
    info, events = support.query("info", trace), support.exported(trace)
    first, last = info["start_ns"], info["start_ns"] + info["duration_ns"]
    assert start_ns <= first <= last <= time.monotonic_ns()
    assert info["events"]["lost"] == 0
    times = [event["time_ns"] for event in events if event["kind"] in kinds]
    assert kinds <= {event["kind"] for event in events}
    assert start_ns <= min(times) and max(times) <= last


@pytest.mark.guest
@pytest.mark.parametrize("ahead", [True, False])
@pytest.mark.parametrize("options, kinds", [
    (["--mode", "sampling,trace", "--clock", "wall", "-f", "outer"], {"sample", "call"}),
    (["--mode", "sampling,coverage"], {"sample", "coverage_hit"}),
])
def test_record(ahead, options, kinds):
    program, start_ns = support.workload("named.c"), time.monotonic_ns()
    offset = DAY if ahead else -int(time.monotonic() / 2)
    support.run(*shifted(offset, 2 * DAY), support.TRACECTL, "record", *options, "--", program, 100)
    assert_on_the_kernels_clock("tracectl.trace", start_ns, kinds)
    assert samples_in("inner") > 0


def test_a_daemon_and_a_client_in_different_namespaces(spawn):
    target, start_ns = steady(spawn), time.monotonic_ns()
    with Daemon() as daemon:
        daemon.ctl("start", "--name", "outside", "--pid", target.pid, "-o", "outside")
        wait_for_events(daemon, "outside")
        daemon.terminate()
        inner = spawn(*shifted(DAY, 3 * DAY), *daemon.command, stderr=open("log", "w"))
        support.wait_for(lambda: "listens on" in open("log").read(), "the daemon")
        client = [*shifted(2 * DAY, DAY), support.TRACECTL]
        support.run(*client, "start", "--name", "inside", "--pid", target.pid, "-o", "inside",
                    "--duration", "1s", "--socket", daemon.socket)
        wait_for_state(daemon, "inside", "finalized")
        assert inner.poll() is None
    assert_on_the_kernels_clock("inside", start_ns, {"sample"})
    assert "steady_work" in support.run(*client, "report", "inside", "--from", "-1m").stdout
