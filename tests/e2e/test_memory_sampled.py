"""Memory mode's heap under its budget, where probes see a small part of a program's work."""
import re

import pytest

import support
from memory import MODE, Driven, by_name, program, recording, report
from support import tracectl, wait_for

pytestmark = pytest.mark.alone


def cpu_seconds(pid):
    with open(f"/proc/{pid}/schedstat") as file:
        return int(file.read().split()[0]) / 1e9


def work_for(seconds, daemon, spawn, command, *options):
    """Records that much of its CPU time. Returns its own account: leaked bytes, allocations."""
    target = Driven(spawn, *command)
    assert target.answer() == "ready"
    with recording(daemon, target, *MODE, *options):
        target.tell()
        for second in range(1, seconds + 1):
            wait_for(lambda: cpu_seconds(target.pid) >= second, f"{second} s of work")
        daemon.ctl("snapshot", "x", "-o", "at-work")
        target.tell()
        leaked, allocations = map(int, target.answer().split())
    return leaked, allocations


def test_the_leak_is_found_among_a_million_allocations_a_second(daemon, spawn):
    leaked, allocations = work_for(20, daemon, spawn, [program("heap_leak.c")])
    for trace in "at-work", "tracectl.trace":
        found = report(trace)
        first, *others = found["functions"]
        assert found["estimated"] and found["heap_estimated"]
        assert (first["name"], first["trend"]) == ("leak", "growing")
        assert first["live_bytes"] == pytest.approx(leaked, rel=0.25)
        assert 0 < first["live_error_bytes"] < leaked
        assert sum(function["live_bytes"] for function in others) < 0.1 * leaked
        assert found["allocations"] == pytest.approx(allocations, rel=0.25)
    text = tracectl("report").stdout
    assert "the heap is estimated from" in text and re.search(r"Heap: an estimated .*B ±", text)
    assert "the estimate is revised" in tracectl("report", "--every", "200ms").stderr
    allocated = [interval["allocated_bytes"] or 0
                 for interval in report("--every", "200ms")["intervals"]]
    assert 0 <= min(allocated) < max(allocated)


def test_the_cost_of_its_probes_is_not_put_on_the_allocator(daemon, spawn):
    work_for(1, daemon, spawn, [program("heap_leak.c")], "--mode", "sampling,memory",
             "--max-overhead", 50)
    sampling = support.query("report")["sampling"]
    assert by_name(sampling)["[tracer overhead]"]["self"] > 0.1 * sampling["samples"]


@pytest.mark.guest
def test_windows_open_and_close_on_every_kernel(daemon, spawn):
    work_for(3, daemon, spawn, [program("heap_leak.c")], "--max-overhead", 50)
    found = report()
    functions = by_name(found)
    assert found["heap_estimated"] and not found["incomplete"]
    assert functions["scratch"]["allocations"] > functions["cache_put"]["allocations"] > 0
    assert functions["leak"]["live_bytes"] == functions["leak"]["allocated_bytes"] > 0
    assert functions["scratch"]["live_bytes"] < functions["scratch"]["allocated_bytes"] / 100


@pytest.mark.in_turn
@pytest.mark.parametrize("compiler", ["gcc", "musl-gcc"])
def test_blocks_that_are_freed_while_no_probe_is_in_are_not_live(daemon, spawn, compiler):
    target = Driven(spawn, program("heap_phases.c", "-static", compiler=compiler))
    target.do("nothing")
    with recording(daemon, target, *MODE, "--max-overhead", "off"):
        target.do("fill", "leak")
        daemon.ctl("pause", "x")
        target.do("empty")
        daemon.ctl("resume", "x")
    functions = by_name(report())
    assert functions["leak"]["live_bytes"] == 100 * 1000
    assert functions["fill"]["allocations"] == 3000
    # glibc's tcache holds seven of each size, and the ends of its fast bins are not sure either.
    assert functions["fill"]["live_blocks"] <= 4 * 7 + 2 * 3
    assert "frees were not seen for a time" in support.query("report")["memory"]["notes"][0]
