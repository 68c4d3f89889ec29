"""What the output says of the times in which a target ran without its probes."""
import signal
import subprocess
import time
from pathlib import Path

import pytest

import calls
import probed
import support
from traces import Trace

pytestmark = pytest.mark.alone


def plugin():
    return probed.private_copy(
        support.workload("on_demand_plugin.c", "-shared", "-fPIC", name="libplugin.so"))


def miss_a_library(spawn, *options):
    """The target loads a library, calls it and ends, all while the tracer is stopped."""
    library = plugin()
    puppet = probed.recorded_puppet(spawn, support.workload("on_demand.c"),
                                    "-f", "libplugin:plugin_work", *options, stderr=subprocess.PIPE)
    puppet.process.send_signal(signal.SIGSTOP)
    puppet.do(f"load {library}")
    puppet.do("plugin")
    puppet.process.stdin.close()
    support.wait_for(lambda: open(f"/proc/{puppet.pid}/stat").read().split()[2] == "Z", "its end")
    puppet.process.send_signal(signal.SIGCONT)
    return puppet.pid, puppet.process.stderr.read()


@pytest.mark.parametrize("mode", ["trace", "coverage", "sampling,trace"])
def test_a_library_that_came_and_went_unseen_is_a_gap_at_the_top_of_every_summary(spawn, mode):
    pid, stderr = miss_a_library(spawn, "--mode", mode)
    assert stderr.index("has 1 gap") < stderr.index("Recorded")
    info = support.query("info")
    (gap,) = info["gaps"]
    assert (gap["pid"], gap["object"], gap["reason"]) == (pid, "libplugin.so", "new file")
    assert info["start_ns"] < gap["start_ns"] < gap["start_ns"] + gap["duration_ns"]
    assert support.query("report")["gaps"] == [gap]
    assert not support.query("info", "--to", "1ns")["gaps"]
    for command in (["info"], ["report"],
                    ["report", "--missed" if mode == "coverage" else "--tree"]):
        text = support.tracectl(*command).stdout
        assert text.startswith("Gaps: 1 ") and text.count("Gaps:") == 1
        assert "functions ran" not in text and "Never ran" not in text


def test_a_gap_that_lasts_is_one_gap_in_the_status_in_a_snapshot_and_at_the_stop(spawn, daemon):
    library = plugin()
    puppet = probed.Puppet(spawn, support.workload("on_demand.c"))
    puppet.do(f"load {library}")
    with open(library, "r+b"):
        daemon.ctl("start", "--name", "c", "--pid", puppet.pid, "-f", "libplugin:plugin_work",
                   "-f", "step_1", "--threshold", 0, "--flight", "--buffer-size", "1K",
                   "--buffer-max", 2, "-o", "tracectl.trace")
        daemon.ctl("snapshot", "c", "-o", "snapshot.trace")
        (first,) = support.query("info", "snapshot.trace")["gaps"]
        assert daemon.status("c")["gap_count"] == 1
        for _ in range(1000):
            puppet.do("call 1")
        before_ns = time.monotonic_ns()
        assert "has 1 gap" in support.tracectl("stop", "c").stderr
    (whole,) = support.query("info")["gaps"]
    assert calls.events()["overwritten"] and whole["start_ns"] == first["start_ns"]
    assert whole["start_ns"] + whole["duration_ns"] > before_ns


def test_the_gap_of_a_library_that_cannot_be_read_is_told_while_it_lasts(spawn, daemon):
    library = plugin()
    puppet = probed.Puppet(spawn, support.workload("on_demand.c"))
    daemon.ctl("start", "--name", "c", "--pid", puppet.pid, "-f", "libplugin:plugin_work",
               "-f", "step_1", "-o", "tracectl.trace")
    daemon.process.send_signal(signal.SIGSTOP)
    puppet.do(f"load {library}")
    puppet.do("unload")
    library.unlink()
    daemon.process.send_signal(signal.SIGCONT)

    def gaps_so_far():
        daemon.ctl("snapshot", "c", "-o", "snapshot.trace")
        return probed.gaps("snapshot.trace")

    support.wait_for(gaps_so_far, "the gap")
    assert gaps_so_far() == {(puppet.pid, "libplugin.so", "refused")}
    assert "has 1 gap" in support.tracectl("stop", "c").stderr


def test_the_late_notes_of_an_old_trace_are_gaps():
    Trace("trace").add("probe_note", 9, what=2, gap_ns=300,
                       reason="libz.so.1 in pid 77").write("tracectl.trace")
    assert probed.gaps() == {(77, "libz.so.1", "late")}
    (late,) = support.query("report")["trace"]["late"]
    assert (late["what"], late["gap_ns"]) == ("libz.so.1 in pid 77", 300)
    assert support.tracectl("report").stdout.startswith("Gaps: 1 ")


@pytest.mark.parametrize("mode", ["trace", "coverage"])
@pytest.mark.parametrize("spoil", [lambda library: library.write_bytes(b""), Path.unlink],
                         ids=["overwritten", "removed"])
def test_a_library_that_can_no_longer_be_read_is_a_gap(spawn, mode, spoil):
    library = plugin()
    puppet = probed.recorded_puppet(spawn, support.workload("on_demand.c"),
                                    "--mode", mode, "-f", "libplugin:plugin_work",
                                    stderr=subprocess.PIPE)
    puppet.process.send_signal(signal.SIGSTOP)
    puppet.do(f"load {library}")
    puppet.do("plugin")
    puppet.do("unload")
    spoil(Path(library))
    puppet.process.send_signal(signal.SIGCONT)
    support.wait_for(lambda: "libplugin" in puppet.process.stderr.readline(), "the warning")
    puppet.finish()
    # The reason depends on whether the capture ends before the attempt to read it does.
    assert {gap[:2] for gap in probed.gaps()} == {(puppet.pid, "libplugin.so")}
