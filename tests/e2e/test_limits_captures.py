"""The limits of timers, tied probes and memory mode, at and past each."""
import json
import os
import resource
from pathlib import Path

import pytest

import calls
import memory
import probed
import sampled
import support
from captures import assert_refused, samples_in
from oversized import MIB, capped

costly = pytest.mark.costly


def count_perf_events(pid):
    links = support.run("ls", "-l", f"/proc/{pid}/fd/", status=None).stdout
    return links.count("perf_event")


@pytest.mark.parametrize("threads", [4096, 4097])
def test_timers_stay_on_the_cpus_past_the_most_threads(spawn, threads):
    support.require(resource.getrlimit(resource.RLIMIT_NOFILE)[1] > 8192, "too few descriptors")
    target = sampled.waiting(spawn, support.workload("excess.c"), "threads", threads)
    with sampled.recording("--pid", target.pid, "--frequency", 499) as recorder:
        if threads == 4096:
            support.wait_for(lambda: count_perf_events(recorder.pid) >= threads, "their timers")
        sampled.go(target)
        while threads > 4096 and target.poll() is None:
            assert count_perf_events(recorder.pid) <= 4 * os.cpu_count()
    assert calls.finish(target) == f"{threads}\n"
    assert samples_in("compute") == pytest.approx(499, rel=0.3)


@costly
@pytest.mark.parametrize("processes", [256, 257])
def test_processes_past_the_most_that_have_tied_probes_have_gaps(spawn, daemon, processes):
    server = calls.start(spawn, probed.private_copy(support.workload("workers.c")), processes - 1)
    calls.expect(server, "ready")
    daemon.ctl("start", "--name", "x", "--pid", server.pid, "-f", "work", "--probe-scope",
               "process", *calls.EXACT, "-o", "tracectl.trace")
    calls.proceed(server)
    calls.expect(server, "done")
    daemon.ctl("stop", "x")
    report = support.query("report")
    left_out = {gap["pid"] for gap in report["gaps"]}
    assert len(left_out) == processes - 256
    assert calls.column("calls") == {"work": processes - 1 - len(left_out - {server.pid})}


def record_memory(scenario, count):
    """The figures of its blocks, and whether the report says that the tables were full."""
    support.require_root()
    result = capped("record", *memory.EXACT, "--ring-size", "64M", "--",
                    memory.program("excess.c"), scenario, count, memory=1024 * MIB, seconds=300)
    assert result.stdout == f"{count}\n"
    report = json.loads(capped("report", "--json", memory=1024 * MIB).stdout)["memory"]
    return report, any("the tables were full" in note for note in report["notes"])


@costly
@pytest.mark.parametrize("count", [2_000_000, 2_200_000])
def test_blocks_past_the_most_that_are_paired_are_not_live(count):
    report, is_full = record_memory("blocks", count)
    figures = memory.by_name(report)["keep_block"]
    assert is_full == (count > 2_000_000)
    assert min(count, (2 << 20) - 100) <= figures["live_blocks"] <= min(count, 2 << 20)


@costly
@pytest.mark.parametrize("count", [3000, 6000])
def test_blocks_past_the_most_stacks_are_counted_without_one(count):
    report, is_full = record_memory("stacks", count)
    assert is_full == (count > 3000)
    assert (memory.by_name(report)["keep_block"]["live_blocks"] < count) == is_full
    assert report["live_blocks"] == pytest.approx(count, abs=10)


def test_page_sampling():
    def record(count, status):
        return capped("record", *memory.MODE, "--heap", "off", "--page-sampling", count, "--",
                      support.workload("excess.c"), "blocks", 1000, memory=256 * MIB, status=status)

    support.require_root()
    record(65536, 0)
    assert support.query("info", "tracectl.trace")["complete"]
    Path("tracectl.trace").unlink()
    assert_refused(record(2 * 65536, None), "65536", status=2)
