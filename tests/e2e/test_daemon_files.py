"""The daemon's files when the disk fills, and when somebody deletes or moves them."""
import os
import shutil
from pathlib import Path

import pytest

import support
from captures import assert_refused, samples_in, steady, wait_for_events, wait_for_state
from harness.pyroscope import Pyroscope

pytestmark = pytest.mark.together

KIB = 1024


@pytest.fixture
def disk(spawn):
    return support.small_disk(spawn, 2048 * KIB)


def free(disk):
    return shutil.disk_usage(disk).free


def fill(disk, leaving=0):
    with open(disk / "filler", "ab") as filler:
        filler.write(bytes(free(disk) - leaving))


def rotated(folder):
    return sorted(folder.glob("*Z.trace"))


def refusal(*arguments):
    return support.tracectl(*arguments, status=None)


def test_a_full_disk_refuses_a_start_and_is_left_no_file(daemon, spawn, disk):
    start = ["start", "--name", "x", "--pid", steady(spawn).pid, "-o", disk / "x.trace"]
    fill(disk)
    assert_refused(refusal(*start), "x.trace: No space left on device; make room")
    assert os.listdir(disk) == ["filler"]
    (disk / "filler").unlink()
    daemon.ctl(*start)


def test_a_rotating_capture_outlives_a_full_disk(start_daemon, spawn, disk):
    daemon = start_daemon(f"[capture x]\npid = {steady(spawn).pid}\nrotate = 200ms\n"
                          f"output = {disk}/x.trace\n")
    daemon.wait_for_log("wrote")
    support.run("sh", "-c", 'cat /dev/zero >"$0"', disk / "filler", status=1)
    daemon.wait_for_log("capture x: failed")
    assert "No space left on device" in daemon.log()
    assert min(path.stat().st_size for path in rotated(disk)) > 0
    (disk / "filler").unlink()
    daemon.wait_for_log("wrote", daemon.log().count("wrote") + 1)


def test_the_floor_costs_old_files_first_and_then_the_capture(start_daemon, spawn, disk):
    daemon = start_daemon("[retention]\nmin-free = 512K\n"
                          f"[capture x]\npid = {steady(spawn).pid}\nrotate = 1h\n"
                          f"output = {disk}/x.trace\n")
    wait_for_state(daemon, "x", "active")
    wait_for_events(daemon, "x")
    daemon.ctl("flush", "x")
    (current,) = rotated(disk)
    old = [disk / f"x.2020010{day}T000000.000Z.trace" for day in (1, 2, 3)]
    for day, path in enumerate(old):
        path.write_bytes(current.read_bytes().ljust(300 * KIB))
        os.utime(path, (day, day))

    fill(disk, leaving=500 * KIB)
    daemon.wait_for_log("retention deleted 1 file to keep min-free")
    assert rotated(disk) == [*old[1:], current] and daemon.status("x")["state"] == "active"

    # A name that is not a rotated file's is safe from retention.
    kept = disk / "kept.trace"
    os.link(current, kept)
    for path in old[1:]:
        path.rename(disk / f"{path.name}.keep")
    fill(disk, leaving=400 * KIB)
    daemon.wait_for_log("capture x: failed")
    assert "the daemon's min-free is 512 KiB" in daemon.log()
    assert support.query("info", kept)["complete"]
    start = ["start", "--pid", steady(spawn).pid, "-o", disk / "y.trace"]
    assert_refused(refusal(*start), "y.trace: its disk has", "min-free")
    daemon.ctl(*start, "--flight")

    (disk / "filler").unlink()
    wait_for_state(daemon, "x", "active")


@pytest.mark.alone
def test_events_that_a_file_lacks_are_not_blamed_on_the_rings(daemon, target, disk):
    fill(disk, leaving=64 * KIB)
    target.start(daemon, "-o", disk / "x", "--flush", "size=4K")
    target.do("noise 5000")
    wait_for_state(daemon, "x", "failed")
    warnings = support.tracectl("report", disk / "x").stderr
    assert "is missing (at least" in warnings and "--ring-size" not in warnings


@pytest.mark.parametrize("how", ["deleted", "made anew", "moved"])
def test_the_state_folder_is_followed(start_daemon, spawn, monkeypatch, how):
    monkeypatch.setenv("no_proxy", "*")
    pid = steady(spawn).pid
    with Pyroscope() as server:
        daemon = start_daemon(f"[push]\nurl = {server.url}\n"
                              f"[capture x]\npid = {pid}\nrotate = 1h\n")
        wait_for_state(daemon, "x", "active")
        if how == "moved":
            daemon.state.rename(daemon.folder / "saved")
        else:
            shutil.rmtree(daemon.state)
        if how != "deleted":
            daemon.state.mkdir(exist_ok=True)
        daemon.ctl("start", "--name", "y", "--pid", pid, "--rotate", "1h")
        wait_for_events(daemon, "y")
        daemon.ctl("stop", "y")
        assert samples_in("steady_work", "--capture", "y") > 0
        support.wait_for(lambda: any(series.labels["capture"] == "y"
                                     for series in server.stored), "a push from the new spool")
        support.wait_for(lambda: list(daemon.state.glob("x.*")), "the configured capture's file")


def test_a_configured_capture_makes_its_state_folder_anew(start_daemon, spawn):
    daemon = start_daemon(f"[capture x]\npid = {steady(spawn).pid}\nrotate = 1h\n")
    wait_for_state(daemon, "x", "active")
    shutil.rmtree(daemon.state)
    daemon.wait_for_log("capture x: active", 2)
    assert "its folder was deleted" in daemon.log() and len(rotated(daemon.state)) == 1


def test_a_deleted_trace_ends_its_capture_or_is_replaced(daemon, spawn):
    pid = steady(spawn).pid
    for name, options in {"plain": [], "rotating": ["--rotate", "1h"],
                          "flight": ["--flight"]}.items():
        daemon.ctl("start", "--name", name, "--pid", pid, *options)
    for path in list(daemon.state.iterdir()):
        path.unlink()

    wait_for_state(daemon, "plain", "failed")
    assert_refused(refusal("stop", "plain"), "plain.trace: it was deleted during the capture")

    support.wait_for(lambda: rotated(daemon.state), "a new file")
    wait_for_events(daemon, "rotating")
    assert "was deleted during the capture" in support.tracectl("stop", "rotating").stderr
    assert samples_in("steady_work", "--capture", "rotating") > 0

    daemon.wait_for_log("take a snapshot to keep its events")
    assert_refused(refusal("flush", "flight"), "it was deleted")
    daemon.ctl("snapshot", "flight", "-o", "saved")
    assert samples_in("steady_work", "saved") > 0
    assert_refused(refusal("stop", "flight"), "flight.trace: it was deleted during the capture")


def test_stop_says_where_a_moved_trace_is(daemon, spawn):
    daemon.ctl("start", "--name", "x", "--pid", steady(spawn).pid, "-o", "first")
    moved = Path("first").rename("second").resolve()
    wait_for_events(daemon, "x")
    said = support.tracectl("stop", "x").stderr
    assert f"is now {moved}" in said and "Next:" not in said
    assert support.query("info", moved)["complete"]
