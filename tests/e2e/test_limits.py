"""
The limits of docs/limits.md but those of binaries, at and past each, under a cap on memory and
time. Those that are marked `costly` run with `make stress`.
"""
import json
import os
import resource
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import calls
import support
from captures import assert_refused, samples_in, steady
from harness import bus
from oversized import DEFINITIONS, EVENTS, GIB, MIB, capped, chunk, write_trace

pytestmark = pytest.mark.together

costly = pytest.mark.costly
SAMPLE = b"\1\1\2"
# A text of 16,000 bytes.
LONG_TEXT = b"\0\x81\x7d\0" + b"o" * 16000


def info(memory, status=0):
    return capped("info", "x", "--json", memory=memory, status=status)


def padded_sample(size):
    """After a record of an unknown kind, which is skipped."""
    length = size - len(SAMPLE) - 5
    return bytes([127, *(length >> shift & 127 | 128 for shift in (0, 7, 14)), length >> 21]) \
        + bytes(length) + SAMPLE


@pytest.mark.parametrize("size, claimed, warning", [
    (17 * MIB, None, ""),
    (17 * MIB + 1, None, "past the limit"),
    (160 * MIB, None, "past the limit"),
    (160 * MIB, 1000, "damaged"),
])
def test_a_chunk_that_inflates_enormously_is_skipped(size, claimed, warning):
    write_trace("x", chunk(EVENTS, padded_sample(size), claimed), chunk(EVENTS, SAMPLE))
    result = info(64 * MIB)
    found = json.loads(result.stdout)
    assert warning in result.stderr
    assert found["complete"] == (not warning)
    assert found["events"]["recorded"] == (1 if warning else 2)


@costly
def test_a_small_file_of_many_full_chunks_is_read_in_constant_memory():
    count = 17 * MIB // len(SAMPLE)
    write_trace("x", *[chunk(EVENTS, SAMPLE * count)] * 10)
    assert json.loads(info(64 * MIB).stdout)["events"]["recorded"] == 10 * count


@pytest.mark.parametrize("count", [pytest.param(60000, marks=costly), 70000])
def test_definitions_past_the_limit_are_refused(count):
    # An object with the long name, and nameless functions in it, each of which is shown by the
    # object's name and its own offset.
    write_trace("x", chunk(DEFINITIONS, LONG_TEXT + b"\1\2\0\2" + b"".join(
        bytes([2, 6, 0, 0, 1, i & 127 | 128, i >> 7 & 127 | 128, i >> 14]) for i in range(count))))
    result = info(1536 * MIB, status=None)
    if count * 16000 > GIB:
        assert_refused(result, "past the limit of 1.00 GiB")
    else:
        assert json.loads(result.stdout)["complete"]


@costly
@pytest.mark.parametrize("late", [16000, 17000])
def test_events_out_of_order_are_held_up_to_the_limit(late):
    def notices(first_time, count):
        return b"\3\3" + bytes([2 * first_time]) + b"\0\1" + b"\3\3\0\0\1" * (count - 1)

    write_trace("x", chunk(DEFINITIONS, LONG_TEXT), chunk(EVENTS, notices(50, 5000)),
                chunk(EVENTS, notices(1, late)))
    result = capped("export", "x", "--format", "jsonl", "-o", "out", memory=512 * MIB, status=None)
    if late * 16000 > 256 * MIB:
        assert_refused(result, "256 MiB", "one at a time")
    else:
        with open("out") as lines:
            times = [json.loads(line).get("time_ns") for line in lines]
        assert (times.count(1), times.index(50) - times.index(1)) == (late, late)
    Path("out").unlink(missing_ok=True)


@pytest.mark.parametrize("size", [pytest.param(GIB - 4096, marks=costly), GIB + 1])
def test_size_of_a_jit_map(size):
    support.require_root()
    script = 'exec 3<"$0" && mount -t tmpfs none /tmp && truncate -s $1 /tmp/perf-1.map && ' \
             'echo >>/tmp/perf-1.map && exec /proc/self/fd/3'
    result = capped("record", "--", support.tool("unshare"), "--pid", "--fork", "--mount-proc",
                    "sh", "-c", script, support.workload("tiny_jit.c"), size,
                    stdin=subprocess.DEVNULL, memory=256 * MIB)
    assert ("over the limit of 1 GiB" in result.stderr) == (size > GIB)
    assert samples_in("work")
    assert bool(samples_in("second <one>")) == (size < GIB)


def mapping_burst(count, before="pass", after="pass"):
    """A command that makes that many executable mappings, then loads a library and works in it."""
    script = (f"import mmap, sys, time; file = open(sys.executable); {before};"
              "kept = [mmap.mmap(file.fileno(), 4096, mmap.MAP_PRIVATE, mmap.PROT_EXEC)"
              f" for _ in range({count})]; import _decimal; {after}; time.sleep(3);"
              "_decimal.Context(prec=20000).sqrt(2)")
    files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    return ["prlimit", f"--nofile={files}", sys.executable, "-c", script]


@pytest.mark.alone
@pytest.mark.parametrize("count", [5000, pytest.param(17000, marks=costly)])
def test_a_burst_of_mappings_takes_bounded_memory(count):
    support.require_root()
    capped("record", "--", *mapping_burst(count), memory=256 * MIB)
    found = support.query("report", "tracectl.trace")["sampling"]["functions"]
    assert "Py_BytesMain" in [each["name"] for each in found]
    assert any("_decimal" in each["object"] for each in found) or count > 16384


@pytest.mark.alone
def test_lost_reports_of_mappings_are_made_up_for(spawn):
    command = mapping_burst(3000, before="print('ready', flush=True); input()",
                            after="print('mapped', flush=True); input()")
    recorder = calls.start_recording(spawn, "--symbols", "names", "--", *command)
    calls.expect(recorder, "ready")
    recorder.send_signal(signal.SIGSTOP)
    calls.proceed(recorder)
    calls.expect(recorder, "mapped")
    recorder.send_signal(signal.SIGCONT)
    calls.proceed(recorder)
    calls.finish(recorder)
    found = support.query("report", "tracectl.trace")["sampling"]["functions"]
    assert any("_decimal" in each["object"] for each in found)


@costly
@pytest.mark.parametrize("options", [
    "--buffer-size 16M --buffer-max 256", "--buffer-size 1K --buffer-max 4194304",
    "--buffer-size 1K --buffer-max 2 --ring-size 4K", "--workers 256", "--frequency 100000",
    "--ring-size 1G",
])
def test_options_at_their_limits_record(options):
    support.require_root()
    capped("record", *options.split(), "--", support.workload("named.c"), 200, memory=256 * MIB)
    assert support.query("info", "tracectl.trace")["complete"] and samples_in("inner")


@pytest.mark.parametrize("most, make, words", [
    (10_000, lambda count: ["--pid=1", *["--duration=1s"] * (count - 1)], "10000 options"),
    (4096, lambda size: ["--pid=1", "--label=k=" + "v" * (size - 2)], "4096 bytes"),
    (64, lambda count: ["--pid=1", *(f"--label=k{i}=v" for i in range(count))], "64 labels"),
    (200, lambda count: [f"--pid={i + 1}" for i in range(count)], "200 processes"),
])
def test_counts_of_options(most, make, words):
    def start(count):
        return capped("start", "--socket", "absent", *make(count), memory=16 * MIB, status=None)

    assert_refused(start(most), "no daemon answers")
    assert_refused(start(most + 1), words, status=2)


@pytest.mark.parametrize("most, make, words", [
    (MIB, lambda size: "\n" * size, "1.00 MiB at most"),
    (256, lambda count: "".join(f"[capture c{i}]\nall\n" for i in range(count)), "256 captures"),
])
def test_size_of_the_configuration(most, make, words):
    def check(count, status):
        Path("conf").write_text(make(count))
        return support.run(support.TRACECTLD, "--check-config", "--config", "conf", status=status)

    check(most, 0)
    assert_refused(check(most + 1, None), words)


def test_size_of_a_bus_message(daemon):
    def status_call(size):
        empty = len(bus.message("Status", "s", bytes(bus.Writer().text("").data)))
        return bus.message("Status", "s", bytes(bus.Writer().text("x" * (size - empty)).data))

    with bus.connect(daemon.socket) as client:
        client.sendall(status_call(2 * MIB)[:-1])
        assert "no capture is named" in bus.call(client, b"\0")
        client.sendall(status_call(2 * MIB + 1)[:16])
        assert client.recv(1) == b""


@costly
def test_the_most_pids_fit_one_request(daemon, spawn):
    pids = [steady(spawn).pid, *(spawn("sleep", "600").pid for _ in range(199))]
    assert support.query("start", "--pid", ",".join(map(str, pids)))["processes"] == 200


@costly
def test_the_most_captures_wait_at_once_and_the_last_are_remembered(daemon, spawn):
    target = spawn("sleep", "600")
    request = bus.start_message("", {"pid": str(target.pid), "delay": "1h"}, 1)
    with bus.connect(daemon.socket) as client, open(os.pidfd_open(target.pid)) as pidfd:
        answers = [bus.call(client, request, [pidfd.fileno()]) for _ in range(1025)]
    assert answers[:-1] == [None] * 1024 and "1024 captures are running" in answers[-1]
    assert daemon.figure("VmRSS") < 256 * 1024
    assert len(support.query("stop", "--all")) == 1024
    assert len(support.query("list")) == 32


@pytest.mark.in_turn
def test_requests_that_wait_on_one_capture(daemon, spawn):
    process = calls.start(spawn, calls.plain(), "await", "ready", "waiting", 1)
    calls.expect(process, "ready")
    daemon.ctl("start", "--name", "c", "--pid", process.pid, "-f", "waiting", "--grace-period",
               "1h")
    calls.proceed(process)
    calls.expect(process, "waiting")
    stops = [spawn(support.TRACECTL, "stop", "c", stdout=subprocess.DEVNULL,
                   stderr=subprocess.PIPE, text=True) for _ in range(65)]
    (refused,) = support.wait_for(lambda: [stop for stop in stops if stop.poll() is not None],
                                  "a refusal")
    assert "too many requests wait" in refused.stderr.read()
    calls.proceed(process)
    assert sorted(stop.wait(support.PATIENCE) for stop in stops) == [0] * 64 + [1]


@pytest.mark.alone
@pytest.mark.parametrize("depth", [20_000, 100_000])
def test_calls_past_the_most_that_can_be_open_are_counted_as_untimed(depth):
    support.require_root()
    result = capped("record", "-f", "plunge", *calls.EXACT, "--ring-size", "16M", "--",
                    calls.plain(), "plunge", depth, memory=256 * MIB)
    row = calls.functions()["plunge"]
    assert result.stdout == f"{depth}\n" and row["calls"] == depth
    assert row["recorded"] + row["untimed"] == depth and row["untimed"] == calls.events()["lost"]
    assert 0.99 * min(depth, 65536) < row["recorded"] <= 65536


@costly
@pytest.mark.guest_only
def test_the_most_targets(spawn):
    most = 32768
    Path("/proc/sys/kernel/pid_max").write_text("65536")
    Path("/proc/sys/kernel/threads-max").write_text("65536")
    horde = calls.start(spawn, support.workload("horde.c"), most - 1, 1)
    calls.expect(horde, "ready")
    options = ["--pid", horde.pid, "--frequency", 19, "--symbols", "names"]
    with ThreadPoolExecutor() as pool:
        recording = pool.submit(capped, "record", *options, "--duration", "20s", memory=512 * MIB)
        while not Path("tracectl.trace").exists() and not recording.done():
            time.sleep(0.5)
        calls.proceed(horde)
        calls.expect(horde, "ready")
    assert "some new processes are not traced" in recording.result().stderr
    assert len(support.query("info", "tracectl.trace")["processes"]) == most
    assert_refused(capped("record", *options, memory=512 * MIB, status=None),
                   "more than 32768 processes", "--all")
