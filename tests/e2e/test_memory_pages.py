"""Resident growth, and the snapshot of a process that is killed for lack of memory."""
import re
from pathlib import Path

import pytest

import support
from memory import EXACT, MIB, MODE, Driven, by_name, killed, program, recording, report
from support import folded, tracectl, wait_for

pytestmark = pytest.mark.in_turn

# Of the pages of a program's own stack and code, which any function may be the first to touch.
SLACK = 32 << 10


@pytest.fixture
def pages(spawn):
    support.require_root()
    target = Driven(spawn, program("pages.c"))
    target.do("nothing")
    return target


@pytest.mark.guest
def test_pages_count_while_they_are_resident_and_for_who_came_first(daemon, pages):
    expected = {"keep": 4, "unmap_half": 1, "discard": 0, "remap": 3, "only_read": 0,
                "read_then_write": 1, "rewrite": 0, "map_file": 0}
    Path("data").write_bytes(b"x" * MIB)
    with recording(daemon, pages, *EXACT, "--heap", "off", "--no-children"):
        pages.do(*expected)
    found = report()
    functions = by_name(found)
    for name, size in expected.items():
        anonymous = functions.get(name, {"anonymous_bytes": 0})["anonymous_bytes"]
        assert size * MIB <= anonymous <= size * MIB + SLACK, name
    assert MIB <= functions["map_file"]["file_bytes"] <= MIB + 8 * SLACK
    assert not found["estimated"] and found["allocations"] == 0
    text = tracectl("report").stdout
    assert "Resident growth" in text and "no proof of a leak" in text and "Heap" not in text
    assert (["keep"], 4 * MIB) in [(stack[-1:], value) for stack, value in folded()]


def test_pages_that_went_just_before_the_exit_do_not_count():
    support.record(*EXACT, "--heap", "off", "--", program("pages.c"),
                   input="unmap_half\ndiscard\nremap\n")
    functions = by_name(report())
    for name, size in {"unmap_half": 1, "discard": 0, "remap": 3}.items():
        anonymous = functions.get(name, {"anonymous_bytes": 0})["anonymous_bytes"]
        assert size * MIB <= anonymous <= size * MIB + SLACK, name


@pytest.mark.alone
@pytest.mark.guest
def test_huge_pages_are_apart_and_never_sampled_away(daemon, pages):
    if support.IN_GUEST:
        Path("/sys/kernel/mm/transparent_hugepage/enabled").write_text("madvise")
    with recording(daemon, pages, *MODE, "--heap", "off", "--page-sampling", 8):
        pages.do("huge", "keep")
    smaps = Path(f"/proc/{pages.pid}/smaps_rollup").read_text()
    huge = int(re.search(r"AnonHugePages: +(\d+)", smaps)[1]) << 10
    support.require(huge, "the kernel gave no huge page")
    found = report()
    functions = by_name(found)
    assert functions["huge"]["huge_bytes"] == huge
    # 128 pages are expected, with a standard deviation of 11.
    assert functions["keep"]["anonymous_bytes"] == pytest.approx(4 * MIB, rel=0.5)
    assert 0 < functions["keep"]["resident_error_bytes"] < 2 * MIB and found["estimated"]
    assert "estimated from a sample of the pages" in tracectl("report").stdout


@pytest.mark.guest_only
def test_all_processes_need_no_probe(daemon, pages):
    daemon.ctl("start", "--name", "x", "-o", "tracectl.trace", "--all", *MODE)
    pages.do(*["keep"] * 12)
    daemon.ctl("stop", "x")
    found = report("--pid", pages.pid)
    assert by_name(found)["keep"]["resident_bytes"] == pytest.approx(40 * MIB, rel=0.5)
    assert "the first 8 MiB" in tracectl("report").stdout
    assert found["estimated"] and found["allocations"] == 0


@pytest.mark.guest_only
def test_a_kill_for_lack_of_memory_leaves_a_snapshot_that_names_the_culprit(daemon, cgroup, pages,
                                                                            spawn):
    (cgroup.parent / "cgroup.subtree_control").write_text("+memory")
    (cgroup / "memory.max").write_text("48M")
    bystander = Driven(spawn, "./pages")
    for target in pages, bystander:
        (cgroup / "cgroup.procs").write_text(str(target.pid))
    daemon.ctl("start", "--name", "x", "-o", "flight", "--cgroup", cgroup, *MODE, "--flight",
               "--trigger", "oom")
    bystander.do("keep")
    pages.tell("hoard")
    assert killed(pages.process)
    wait_for(lambda: Path("flight.1").exists() and support.query("info", "flight.1")["complete"],
             "the snapshot")
    found = report("flight.1")
    culprit, other = found["processes"]
    assert (culprit["pid"], culprit["oom_killed"]) == (pages.pid, True)
    assert (other["pid"], other["oom_killed"]) == (bystander.pid, False)
    assert found["functions"][0]["name"] == culprit["resident_stack"][-1] == "hoard"
    assert culprit["rss_bytes"] > 32 * MIB and culprit["resident_bytes"] > 16 * MIB
    assert re.search(rf"\AOut of memory: pid {pages.pid} \(pages\).*#0 +hoard",
                     tracectl("report", "flight.1").stdout, re.DOTALL)
    # Any other kill is not the kernel's.
    bystander.process.kill()
    assert killed(bystander.process)
    daemon.ctl("stop", "x")
    assert not Path("flight.2").exists()
