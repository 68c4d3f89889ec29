"""
The limits of docs/limits.md, at and past each, under a cap on memory and time. Those that are
marked `costly` run with `make stress`.
"""
import json
import os
import resource
import subprocess
import sys
from pathlib import Path

import pytest

import support
from captures import assert_refused, samples_in, steady
from harness import bus
from naming import assert_mostly
from oversized import DEFINITIONS, EVENTS, GIB, MIB, NOP, Program, capped, chunk, write_trace

costly = pytest.mark.costly
SAMPLE = b"\1\1\2"
# A text of 16,000 bytes.
LONG_TEXT = b"\0\x81\x7d\0" + b"o" * 16000
MOST_FUNCTIONS = 8 << 20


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


def sample(program, memory):
    support.require_root()
    result = capped("record", "--workers", 1, "--", program.path, 300, memory=memory)
    program.path.unlink()
    return result.stderr


def assert_unnamed(warnings, *words):
    assert all(word in warnings for word in words), warnings
    assert support.query("info", "tracectl.trace")["complete"]
    assert sum(count for frames, count in support.folded() if "named+0x" in frames[-1]) > 100


def functions(program, pattern, memory=128 * MIB, status=0):
    return capped("functions", program.path, pattern, "--json", memory=memory, status=status)


@pytest.mark.parametrize("grow, most, words", [
    (Program.set_segment_count, 1024, "more than 1024 segments"),
    (Program.set_section_count, 131072, "more than 131072 sections"),
])
def test_headers_of_a_binary(grow, most, words):
    assert json.loads(functions(grow(Program(), most), "inner").stdout)["functions"]
    assert_refused(functions(grow(Program(), most + 1), "inner", status=None), words)


@pytest.mark.parametrize("section", [".symtab", ".strtab", ".eh_frame"])
def test_a_table_past_the_limit_is_refused(section):
    program = Program().grow(section, size=GIB + 24)
    assert_refused(functions(program, "inner", status=None), "limit", "1 GiB")


@costly
@pytest.mark.parametrize("section", [".symtab", ".strtab", ".eh_frame"])
def test_a_table_at_the_limit_is_read_if_there_is_memory(section):
    sample(Program().grow(section, size=GIB), 1280 * MIB)
    assert_mostly("main", "outer", "inner")
    assert_unnamed(sample(Program().grow(section, size=GIB), 192 * MIB), "of memory")


@costly
def test_the_most_functions_are_named():
    sample(Program(MOST_FUNCTIONS).add_functions(MOST_FUNCTIONS - 100), GIB)
    assert_mostly("main", "outer", "inner")


@costly
@pytest.mark.parametrize("count, memory", [
    (MOST_FUNCTIONS, GIB),
    (MOST_FUNCTIONS - 100, 400 * MIB),
], ids=["too-many", "too-little-memory"])
def test_too_many_functions_cost_only_their_names(count, memory):
    assert_unnamed(sample(Program(count).add_functions(count), memory), "8388608 functions")


@costly
@pytest.mark.parametrize("mode", ["trace", "coverage"])
def test_half_a_million_functions_can_be_probed_among(mode):
    support.require_root()
    program = Program(500_000).add_functions(500_000)
    capped("record", "--mode", mode, "-f", "outer", "-f", "f00001*", "--", program.path, 100,
           memory=256 * MIB)
    found = {each["name"]: each for each in
             support.query("report", "tracectl.trace")[mode]["functions"]}
    assert found["outer"]["calls" if mode == "trace" else "hit"]


@costly
@pytest.mark.parametrize("size, skipped", [(8 * MIB, False), (8 * MIB + 1, True)])
def test_size_of_a_function(size, skipped):
    program = Program(size, filler=NOP).add_functions(1, size)
    (function,) = json.loads(functions(program, "f0000000", 512 * MIB).stdout)["functions"]
    assert bool(function["skipped"]) == skipped, function


@pytest.mark.parametrize("size", [pytest.param(GIB - 4096, marks=costly), GIB + 1])
def test_size_of_a_jit_map(size):
    support.require_root()
    script = 'exec 3<"$0" && mount -t tmpfs none /tmp && truncate -s $1 /tmp/perf-1.map && ' \
             'echo >>/tmp/perf-1.map && exec /proc/self/fd/3'
    result = capped("record", "--", support.tool("unshare"), "--pid", "--fork", "--mount-proc",
                    "sh", "-c", script, support.workload("tiny_jit.c"), size,
                    stdin=subprocess.DEVNULL, memory=256 * MIB)
    assert ("over the limit of 1 GiB" in result.stderr) == (size > GIB)
    assert bool(samples_in("second <one>")) == (size < GIB)


@pytest.mark.parametrize("count", [5000, pytest.param(17000, marks=costly)])
def test_a_burst_of_mappings_takes_bounded_memory(count):
    support.require_root()
    script = ("import mmap, sys, time; file = open(sys.executable);"
              "kept = [mmap.mmap(file.fileno(), 4096, mmap.MAP_PRIVATE, mmap.PROT_EXEC)"
              f" for _ in range({count})]; import _decimal; time.sleep(0.5);"
              "_decimal.Context(prec=20000).sqrt(2)")
    files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    capped("record", "--", "prlimit", f"--nofile={files}", sys.executable, "-c", script,
           memory=256 * MIB)
    found = support.query("report", "tracectl.trace")["sampling"]["functions"]
    assert "Py_BytesMain" in [each["name"] for each in found]
    assert any("_decimal" in each["object"] for each in found) or count > 16384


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
