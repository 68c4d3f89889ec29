"""
The limits on binaries, at and past each, under a cap on memory and time. Those that are marked
`costly` run with `make stress`.
"""
import json
import os
import shutil
import tempfile
from pathlib import Path

import pytest

import support
from captures import assert_refused
from naming import assert_mostly, hot_lines
from oversized import GIB, MIB, NOP, Program, capped

pytestmark = pytest.mark.together

costly = pytest.mark.costly
MOST_FUNCTIONS = 8 << 20
MOST_TRACED = (4 << 20) - 1
# Each is a block of its own.
SKIP_NOTHING = b"\x74\0"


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
    # Traps, since rules would be inferred for each `ret`, and that has a limit of its own.
    program = Program(count, 0xcc).add_functions(count)
    assert_unnamed(sample(program, memory), "8388608 functions")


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


@costly
@pytest.mark.parametrize("count", [MOST_FUNCTIONS - 100, MOST_FUNCTIONS])
def test_entries_of_unwind_data(count):
    warnings = sample(Program(1).add_unwind_entries(count), 768 * MIB)
    if count < MOST_FUNCTIONS:
        assert_mostly("main", "outer", "inner")
    else:
        assert "unwind data is over the limit" in warnings
        stacks = support.query("info", "tracectl.trace")["stacks"]
        assert stacks["partial"] > 100


@pytest.mark.parametrize("offset", [4 * GIB - MIB, 4 * GIB])
def test_offset_of_code(offset):
    sample(Program().move_code(offset), 128 * MIB)
    if offset < 4 * GIB:
        assert_mostly("main", "outer", "inner")
    else:
        assert_unnamed("")


@pytest.mark.parametrize("size", [pytest.param(GIB - MIB, marks=costly), GIB])
def test_size_of_code(size):
    program = Program().grow_code(size, ".init", ".fini")
    if size < GIB:
        assert json.loads(functions(program, "inner", 2304 * MIB).stdout)["functions"]
    else:
        assert_refused(functions(program, "inner", status=None), "more than 2.00 GiB")


@costly
@pytest.mark.parametrize("count, memory, seconds", [(MOST_TRACED, 6 * GIB, 240),
                                                    (MOST_TRACED + 1, GIB, 60)])
def test_functions_that_a_capture_traces(count, memory, seconds):
    support.require_root()
    program = Program(count).add_functions(count - 1)
    result = capped("record", "-f", "outer", "-f", "f???????", "--", program.path, 100,
                    memory=memory, seconds=seconds, status=None)
    if count > MOST_TRACED:
        assert_refused(result, "at most 4,194,303 functions")
    else:
        assert result.returncode == 0, result.stderr
        assert support.query("info", "tracectl.trace")["events"]["recorded"]


@costly
@pytest.mark.parametrize("count", [17, 64])
def test_places_past_the_most_that_a_capture_covers_are_refused(count):
    support.require_root()
    size = MIB + 1
    program = Program(count * size).add_functions(count, size)
    program.fill_room((SKIP_NOTHING * (size // 2) + b"\xc3") * count)
    assert_refused(capped("record", "--mode", "coverage", "--granularity", "block", "-f", "f00*",
                          "--", program.path, 1, memory=GIB + 512 * MIB, status=None),
                   "past 8,388,608 places")


@costly
def test_files_under_a_debug_folder():
    def symbolize(status):
        return capped("symbolize", "tracectl.trace", "-o", "named.trace", "--debug-dir", folder,
                      memory=512 * MIB, status=status)

    program = support.workload("named.c")
    support.run(support.tool("strip"), program, "-o", "named")
    support.record("--", "./named", 300)
    # On a disk, making them would take minutes.
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        shutil.copy(program, folder)
        Path(folder, "0").touch()
        for index in range(1, 999_999):
            os.link(f"{folder}/0", f"{folder}/{index}")
        symbolize(0)
        assert_mostly("main", "outer", "inner", trace="named.trace")
        Path(folder, "last").touch()
        assert_refused(symbolize(None), "more than 1,000,000 files")


@pytest.mark.parametrize("past", [0, 1])
def test_compression_of_dwarf(past):
    program = Program(flags=["-g"]).compress(".debug_str", 64 * MIB + past, 64 * MIB // 4096)
    assert ("limit of 4096 to 1" in sample(program, 256 * MIB)) == bool(past)
    assert_mostly("outer", "inner")
    assert ("inner" in hot_lines("tracectl.trace")) != past


@costly
@pytest.mark.parametrize("size", [4 * GIB - MIB, 4 * GIB])
def test_size_of_dwarf(size):
    program = Program(flags=["-g"]).grow(".debug_str", size=size)
    assert ("limit of 4 GiB" in sample(program, 4 * GIB + 256 * MIB)) == (size == 4 * GIB)
    assert_mostly("outer", "inner")
    assert ("inner" in hot_lines("tracectl.trace")) == (size < 4 * GIB)
