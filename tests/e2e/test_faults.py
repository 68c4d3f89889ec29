"""Full and slow disks, a daemon that is killed, and files that are torn, damaged or hostile."""
import json
import os
import random
import struct
import subprocess
import threading
import time
from pathlib import Path

import pytest

import support
import traces
from captures import assert_refused, wait_for_state
from cued import accounted, counts, ticks, wait_until_taken

pytestmark = pytest.mark.alone

KILLS = int(os.environ.get("TRACECTL_KILLS", 4))
MAGIC = b"\x89TRACE\r\n"


@pytest.fixture
def small_disk(spawn):
    return support.small_disk(spawn, 64 << 10)


@pytest.fixture
def stalled_disk():
    """The reading end of the FIFO `x`."""
    os.mkfifo("x")
    with open(os.open("x", os.O_RDONLY | os.O_NONBLOCK), "rb") as pipe:
        os.set_blocking(pipe.fileno(), True)
        yield pipe


def test_a_full_disk_fails_one_capture_and_keeps_what_was_written(daemon, target, small_disk):
    target.start(daemon)
    daemon.ctl("start", "--name", "full", "-o", small_disk / "full", "--flush", "size=4K",
               *target.options())
    target.do("noise 5000")
    wait_for_state(daemon, "full", "failed")
    assert "No space left on device" in daemon.status("full")["reason"]
    kept = ticks(small_disk / "full")
    assert len(kept) > 500 and kept == list(range(len(kept)))
    assert not support.query("info", small_disk / "full")["complete"]
    assert daemon.status("full")["events"]["recorded"] == len(kept)

    assert_refused(support.tracectl("snapshot", "x", "-o", small_disk / "snapshot", status=None),
                   "No space left on device")
    total = target.do("tick 10")
    used = daemon.bpf_objects()
    daemon.ctl("stop", "x")
    assert ticks("x") == list(range(total)) and daemon.attachments() == []
    assert used and not used & daemon.bpf_objects()


@pytest.mark.in_turn
def test_record_reports_a_write_error_and_lets_its_command_finish():
    result = support.record("-f", "tick", "--threshold", 0, "--", support.workload("on_cue.c"),
                            output="/dev/full", input="nap 300\ntick 5\n", status=None)
    assert result.returncode == 1 and "No space left on device" in result.stderr
    assert result.stdout == "0\n5\n"


def test_a_slow_disk_costs_counted_losses_and_not_the_targets_time(daemon, target, stalled_disk):
    target.start(daemon, "--buffer-max", 4)
    total = target.do("noise 150000")
    daemon.ctl("snapshot", "x", "-o", "snapshot")
    assert accounted(counts("snapshot")) == total and daemon.status("x")["state"] == "active"

    copier = threading.Thread(target=lambda: Path("copy").write_bytes(stalled_disk.read()))
    copier.start()
    daemon.ctl("stop", "x")
    copier.join()
    info = support.query("info", "copy")
    assert info["complete"] and info["events"]["lost"] > 0
    assert info["events"]["recorded"] + info["events"]["lost"] == total


@pytest.mark.in_turn
def test_stop_gives_up_on_a_disk_that_takes_nothing(daemon, target, stalled_disk):
    target.start(daemon, "--flush", "size=4K")
    wait_until_taken(daemon, target.do("noise 5000"))
    assert_refused(support.tracectl("stop", "x", status=None), "nothing has been taken")
    assert daemon.status("x")["state"] == "failed" and daemon.attachments() == []
    assert not daemon.bpf_objects()
    Path("copy").write_bytes(stalled_disk.read())
    kept = ticks("copy")
    assert kept and kept == list(range(len(kept)))


@pytest.mark.in_turn
def test_a_reader_that_goes_away_fails_the_capture(daemon, target, stalled_disk):
    target.start(daemon, "--flush", "interval=10ms")
    stalled_disk.close()
    target.do("tick 10")
    wait_for_state(daemon, "x", "failed")
    assert "Broken pipe" in daemon.status("x")["reason"]


def programs_of(daemon):
    """The ids of its BPF programs."""
    return {number for kind, number in daemon.bpf_objects() if kind == "prog"}


def loaded_programs():
    listing = support.run(support.tool("bpftool"), "--json", "prog", "list", status=None).stdout
    return {program.get("id") for program in json.loads(listing)}


@pytest.mark.parametrize("seed", range(KILLS))
def test_a_killed_daemon_leaves_the_target_and_the_flushed_events(daemon, spawn, target, seed):
    dice = random.Random(seed)
    untouched = target.do("code 0")
    target.start(daemon, "--mode", "trace,sampling", "--exits", dice.choice(["auto", "safe"]),
                 "--flush", dice.choice(["interval=1ms", "interval=1s", "size=1K", "manual"]))
    programs = programs_of(daemon)
    support.wait_for(lambda: programs and programs <= loaded_programs(), "the programs to show")
    flushed = target.do(f"tick {dice.randrange(1, 3000)}")
    daemon.ctl("flush", "x")

    target.tell(f"run {dice.choice([20, 1000])}")
    time.sleep(dice.uniform(0, 0.15))
    request = dice.choice(["status x", "flush x", "snapshot x -o snapshot", "pause x", "stop x"])
    client = spawn(support.TRACECTL, *request.split(), stdout=subprocess.DEVNULL,
                   stderr=subprocess.DEVNULL)
    time.sleep(dice.uniform(0, 0.02))
    daemon.kill()

    assert client.wait(support.PATIENCE) in (0, 1)
    total = target.halt()
    target.answer()
    assert target.do("tick 5") == total + 5 and target.do("code 0") == untouched
    support.wait_for(lambda: not programs & loaded_programs(), "the programs to go")
    found = ticks("x")
    assert len(found) >= flushed and found == list(range(len(found)))


@pytest.mark.together
def test_a_newer_format_is_refused_by_its_number():
    Path("x").write_bytes(MAGIC + struct.pack("<II", 7, 0))
    for command in ["info"], ["report"], ["export", "--format", "jsonl"]:
        assert_refused(support.tracectl(*command, "x", status=None), "version 7", "newer tracectl")


@pytest.mark.together
def test_damage_in_the_middle_costs_one_buffer_and_is_told():
    data = bytearray(traces.Trace().samples("main work", 12000).write("x").read_bytes())
    middle = data.index(b"\xf7CK\x9d\x03", len(data) // 2) + 45
    data[middle:middle + 4] = b"rot!"
    Path("x").write_bytes(data)

    result = support.tracectl("info", "x", "--json")
    info = json.loads(result.stdout)
    lost = info["events"]["lost"]
    assert not info["complete"] and 0 < lost < 3000 and accounted(info["events"]) == 12000
    assert "damaged in 1 place" in result.stderr and f"{lost:,} events are missing" in result.stderr
    assert support.folded("x") == [(["app", "main", "work"], 12000 - lost)]
