"""The limits of timers, probes, rotation and memory mode, at and past each."""
import json
import os
import resource
import time
from pathlib import Path

import pytest

import calls
import memory
import probed
import sampled
import support
from captures import assert_refused, samples_in
from naming import hot_lines
from oversized import GIB, MIB, Program, capped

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


@costly
@pytest.mark.parametrize("sites, processes, unseen", [(65_536, 1, 0), (65_537, 1, 1),
                                                      (1, 16, 0), (1, 17, 1)])
def test_calls_past_the_most_return_sites_are_jumped(spawn, daemon, sites, processes, unseen):
    library = support.workload("tail_callers.c", "-DLIBRARY", "-shared", "-fPIC",
                               name="libforward.so")
    program = support.workload("tail_callers.c", f"-DSITES={sites}", "-Wl,--no-as-needed", library)
    server = calls.start(spawn, program, processes)
    calls.expect(server, "ready")
    daemon.ctl("start", "--name", "x", "--pid", server.pid, "-f", "libforward:forward", "--exits",
               "safe", "--probe-scope", "process", "--ring-size", "64M", *calls.EXACT, "-o",
               "tracectl.trace")
    totals = [(0, 0)]

    def jumped_in_a_round():
        calls.proceed(server)
        calls.expect(server, "done")
        daemon.ctl("flush", "x")
        row = calls.functions()["forward"]
        totals.append((row["calls"], row["jumped"]))
        assert totals[-1][0] - totals[-2][0] == sites * processes
        return totals[-1][1] - totals[-2][1]

    support.wait_for(lambda: jumped_in_a_round() <= unseen, "the sites to be learnt")
    assert [jumped_in_a_round() for _ in range(10)] == [unseen] * 10


@costly
def test_rotation_waits_while_the_most_files_await_their_names(spawn):
    """The DWARF takes seconds to read, and the calls fill a file in a moment."""
    program = Program(flags=["-g", "-DROUNDS=1000"]).grow(".debug_str", size=2 * GIB)
    recorder = calls.start_recording(spawn, "--mode", "sampling,trace", "-f", "inner", *calls.EXACT,
                                     "--flush", "interval=1ms", "--rotate", "4K", "--",
                                     program.path, 3000)
    most = 0
    while recorder.poll() is None:
        links = support.run("ls", "-l", f"/proc/{recorder.pid}/fd/", status=None).stdout
        most = max(most, links.count(".trace"))
        time.sleep(0.01)
    program.path.unlink()
    files = sorted(Path().glob("*.trace"))
    # The current file is open too, and ls may see some that have taken the place of others.
    assert recorder.returncode == 0 and 64 < most < 72 and len(files) > 64
    assert all(support.query("info", file)["complete"] for file in files)
    assert "inner" in hot_lines(max(files, key=lambda file: file.stat().st_size))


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


@costly
@pytest.mark.parametrize("count", [4_000_000, 4_400_000])
def test_faults_past_the_most_that_are_followed(count):
    support.require_root()
    result = capped("record", *memory.EXACT, "--heap", "off", "--page-sampling", 1, "--ring-size",
                    "256M", "--", support.workload("excess.c"), "faults", count, memory=1024 * MIB,
                    seconds=300)
    assert result.stdout == f"{count}\n"
    notes = memory.report()["notes"]
    assert any("the tables were full" in note for note in notes) == (count > 4 << 20)
    assert calls.events()["lost"] == 0


def test_page_sampling():
    def record(count, status):
        return capped("record", *memory.MODE, "--heap", "off", "--page-sampling", count, "--",
                      support.workload("excess.c"), "blocks", 1000, memory=256 * MIB, status=status)

    support.require_root()
    record(65536, 0)
    assert support.query("info", "tracectl.trace")["complete"]
    Path("tracectl.trace").unlink()
    assert_refused(record(2 * 65536, None), "65536", status=2)
