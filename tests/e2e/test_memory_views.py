"""Memory mode in the report, the exports, `diff`, `top`, rotated files and pushes."""
import re
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest

import readers
import support
from memory import EXACT, Driven, by_name, program, recording, report
from page import Page
from support import TRACECTL, folded, query, tracectl, wait_for
from test_access import ALICE, User
from test_push import any_way, serve, server  # noqa: F401

pytestmark = pytest.mark.in_turn

FILLED = 750 * (24 + 100 + 500 + 2000)
LEAK = 100 * 1000


@pytest.fixture
def phases(spawn):
    support.require_root()
    target = Driven(spawn, program("heap_phases.c"))
    target.do("nothing")
    return target


def by_leaf(*arguments):
    return {stack[-1]: value for stack, value in folded("tracectl.trace", *arguments)}


def test_steady_growth_is_told_from_a_cache_that_has_filled(daemon, phases):
    def trends():
        phases.do("leak")
        daemon.ctl("snapshot", "x", "-o", "now")
        functions = by_name(report("now"))
        return functions["fill"]["trend"], functions["leak"]["trend"]

    with recording(daemon, phases, *EXACT, "--flight", "--buffer-size", "1K", "--buffer-max", 4):
        phases.do("fill")
        wait_for(lambda: trends() == ("levelled", "growing"), "the trends")
    text = tracectl("report", "now").stdout
    assert re.search(r"\AHeap: .*Still growing: leak.*#0 +leak.*Resident growth", text, re.DOTALL)
    assert by_name(report("now"))["fill"]["live_bytes"] == FILLED


def test_a_heap_that_is_freed_before_the_exit_points_to_its_peak(daemon, phases):
    def is_filled():
        """The snapshot's own reading is in no other file, so there must be one before it too."""
        daemon.ctl("snapshot", "x", "-o", "now")
        return sum(event["kind"] == "memory" and event["source"] == "heap"
                   and event["live_bytes"] >= FILLED for event in support.exported("now")) > 1

    daemon.ctl("start", "--name", "x", "-o", "tracectl.trace", "--pid", phases.pid, *EXACT,
               "--flight")
    phases.do("fill")
    wait_for(is_filled, "the cache in a periodic reading")
    phases.do("empty", "leak")
    phases.process.stdin.close()
    wait_for(lambda: Path("tracectl.trace").exists() and query("info")["complete"], "the end")
    text = tracectl("report").stdout
    peak = re.search(r"freed most of its heap before it ended; '--to (\w+)'", text)[1]
    assert report()["functions"][0]["name"] == "leak" and "Still growing" not in text
    assert report("--to", peak)["functions"][0]["name"] == "fill"
    assert re.search(r"Function +Object\n.* fill ", tracectl("report", "--metric=allocated").stdout)


def test_every_view_carries_it(daemon, phases, browser):
    with recording(daemon, phases, *EXACT):
        phases.do("fill", "leak", "scratch")
    shutil.copy("tracectl.trace", "before")
    assert by_leaf() == {"fill": FILLED, "leak": LEAK}
    assert by_leaf("--metric", "allocated") == {"fill": FILLED, "leak": LEAK, "scratch": 50000}
    assert by_leaf("--metric", "resident")["fill"] == pytest.approx(FILLED, rel=0.1)
    assert "not 'heavy'" in tracectl("report", "--metric", "heavy", status=2).stderr
    assert "scratch" in tracectl("report", "--tree", "--metric", "allocated").stdout
    page = Page(browser)
    assert "Live heap · 1.97 MiB" in page.text("facts")
    assert {("fill", 95), ("leak", 5)} <= set(page.shares())
    page.choose("metric", "Allocated")
    assert ("scratch", 2) in page.shares()
    group, = report("--by", "pid")["groups"]
    assert (group["key"], group["grown_bytes"]) == ({"pid": phases.pid}, FILLED + LEAK)

    tracectl("export", "--format", "pprof", "-o", "profile")
    assert "Type: inuse_space" in readers.pprof("profile", "-top", "-symbolize=none")
    for kind, row in [("inuse_space", f"{LEAK}B .* leak"), ("alloc_space", "50000B .* scratch"),
                      ("inuse_objects", "3000 .* fill"), ("alloc_objects", "1 .* scratch")]:
        text = readers.pprof("profile", "-top", "-symbolize=none", f"-sample_index={kind}",
                             "-nodefraction=0", *(["-unit=B"] if "space" in kind else []))
        assert re.search(rf"^ *{row}$", text, re.MULTILINE), text

    tracectl("export", "--format", "perfetto", "-o", "timeline")
    peaks, = readers.perfetto("timeline", "select name, max(value) from counter join counter_track "
                              "t on track_id = t.id where name glob 'live heap: *' group by name")
    assert dict(peaks) == {"live heap: fill": FILLED, "live heap: leak": LEAK}

    with recording(daemon, phases, *EXACT):
        phases.do("leak", "leak", "leak")
    difference = query("diff", "before", "tracectl.trace")
    changes = {row["name"]: row["self"]["change"] for row in difference["functions"]}
    assert (changes["leak"], changes["fill"]) == (2 * LEAK, -FILLED)


def test_rotated_files_each_have_all_that_is_live_and_their_own_allocations(daemon, phases):
    def rotate():
        count = len(list(Path().glob("m*.trace")))
        wait_for(lambda: len(list(Path().glob("m*.trace"))) >= count + 3, "more files")

    daemon.ctl("start", "--name", "x", "-o", "m.trace", "--pid", phases.pid, *EXACT,
               "--rotate", "200ms")
    phases.do("fill", "leak")
    rotate()
    between = time.time()
    phases.do("empty", "leak")
    rotate()
    daemon.ctl("stop", "x")
    files = sorted(Path().glob("m*.trace"), key=lambda path: query("info", path)["start_ns"])
    for arguments, leaked, allocated, filled in [
            (files, 2, 2, FILLED), (files[-1:], 2, 0, 0),
            ([*files, "--from", f"@{between}"], 2, 1, 0)]:
        functions = by_name(report(*arguments))
        assert functions["leak"]["live_bytes"] == leaked * LEAK
        assert functions["leak"]["allocated_bytes"] == allocated * LEAK
        fill = functions.get("fill", {"live_bytes": 0, "allocated_bytes": 0})
        assert (fill["live_bytes"], fill["allocated_bytes"]) == (0, filled)
    assert by_name(report(*files, "--to", f"@{between}"))["fill"]["live_bytes"] == FILLED


def test_top_shows_it(phases, spawn):
    top = spawn(TRACECTL, "top", "--pid", phases.pid, *EXACT, "--interval", "100ms", text=True,
                stdout=subprocess.PIPE)
    while not re.search(r"KiB .* leak +heap_phases", top.stdout.readline() or pytest.fail("ended")):
        phases.do("leak")
    top.send_signal(signal.SIGTERM)
    top.communicate(timeout=support.PATIENCE)
    assert top.returncode == 0


def test_pushes_carry_it(start_daemon, phases, any_way):  # noqa: F811
    pyroscope, section = any_way
    daemon = start_daemon(section)
    daemon.ctl("start", "--name", "x", "--pid", phases.pid, *EXACT, "--rotate", "300ms")
    phases.do("leak", "scratch")

    def totals(kind):
        return [total for series in list(pyroscope.stored) for name, total in series.types.items()
                if name.endswith(f":{kind}:bytes:space:bytes")]

    wait_for(lambda: totals("inuse_space").count(LEAK) >= 2 and totals("resident_space"), "pushes")
    assert sum(totals("alloc_space")) == LEAK + 50000


def test_a_user_gets_the_memory_of_their_own_process_alone(daemon, spawn, phases):
    daemon.socket.chmod(0o666)
    alice = User(ALICE, daemon, spawn)
    alice.install(Path("libc.so.6"))
    target = Driven(spawn, alice.install(Path("heap_phases")), **alice.identity)
    target.do("nothing")
    assert alice.refused("start", "--pid", phases.pid, *EXACT).returncode
    with recording(alice, target, *EXACT):
        target.do("leak")
    found = report(alice.home / "tracectl.trace")
    assert by_name(found)["leak"]["live_bytes"] == LEAK and found["resident_bytes"] > 0
