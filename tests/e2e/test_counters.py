"""Each process's CPU time, memory, faults and context switches."""
import json

import pytest

import readers
import support
from sampled import go, recording, waiting

pytestmark = pytest.mark.alone

MIB = 1 << 20
QUICK = ("--frequency", 1, "--symbols", "names")


def counters(pid=None, trace="tracectl.trace"):
    return {each["name"]: each for each in support.query("info", trace)["counters"]
            if pid in (None, each["pid"])}


def assert_agrees(found, own):
    """The process goes on a little after it has asked the kernel itself."""
    slack = {"cpu time": own["cpu time"] // 2, "involuntary switches": 200}
    for name, value in own.items():
        assert value <= found[name]["last"] <= value + slack.get(name, 40), name
    assert 63 * MIB < found["peak resident"]["last"] < 80 * MIB


@pytest.mark.guest
def test_a_process_that_exits_leaves_its_final_values():
    result = support.record(*QUICK, "--", support.workload("consume.c"), input="\n")
    assert_agrees(counters(), json.loads(result.stdout.splitlines()[1]))


@pytest.mark.guest
@pytest.mark.parametrize("others", [0, 10], ids=["alone", "among-many"])
def test_a_running_process_is_measured_at_the_start_and_the_end(spawn, others):
    target, *idle = [waiting(spawn, support.workload("consume.c")) for _ in range(1 + others)]
    pids = ",".join(str(process.pid) for process in (target, *idle))
    with recording(*QUICK, "--pid", pids, interrupt=True):
        go(target)
        own = json.loads(target.stdout.readline())
    found = counters(target.pid)
    assert_agrees(found, own)
    assert found["resident"]["first"] < 8 * MIB < 63 * MIB < found["resident"]["last"] < 80 * MIB
    assert found["minor faults"]["last"] - found["minor faults"]["first"] >= 16384
    info = support.query("info", "tracectl.trace")
    assert len({each["pid"] for each in info["counters"]}) == 1 + others


def test_values_are_taken_as_the_capture_goes_and_reach_perfetto(daemon, spawn):
    target = waiting(spawn, support.workload("consume.c"))
    daemon.ctl("start", "--name", "x", "--pid", target.pid, "--flush", "interval=100ms", "-o", "x")
    go(target)
    support.wait_for(lambda: counters(trace="x").get("resident", {}).get("last", 0) > 63 * MIB,
                     "a measurement")
    daemon.ctl("stop", "x")
    support.tracectl("export", "x", "--format", "perfetto", "-o", "x.pftrace")
    rows, = readers.perfetto("x.pftrace", """
        select t.name, p.pid, cast(max(value) as int) from counter c
        join process_counter_track t on c.track_id = t.id join process p using (upid) group by 1""")
    assert sorted(map(tuple, rows)) == sorted(
        (name, target.pid, each["max"]) for name, each in counters(trace="x").items())
    assert len(rows) == 7
