"""Debug information that is hard to reach: behind a chroot, split, compressed or partly dead."""
import os
import re
import shutil
from pathlib import Path

import pytest

from captures import steady
from naming import assert_mostly, copy_of, hot_lines, marked_line, split_debug_file, weight
from sampled import record_work
from support import WORKLOADS, folded, record, require_root, run, tool, tracectl

pytestmark = pytest.mark.together

CHAIN = ("main", "outer", "inner")
BY_ID = "usr/lib/debug/.build-id/01/23456789abcdef.debug"


def jailed(*flags):
    require_root()
    Path("jail").mkdir()
    return copy_of("jailed.c", "-g", "-static", *flags, name="jailed")


def test_a_debuglink_and_a_dwz_file_are_found_outside_the_jail(spawn):
    shutil.copy(jailed(), "twin")
    run(tool("dwz"), "-m", "common", "-M", Path("common").absolute(), "jailed", "twin")
    split_debug_file("jailed", "jailed.debug", "--add-gnu-debuglink=jailed.debug")
    record_work(steady(spawn, "./jailed", "jail"), 200)
    assert_mostly("main", "confined")
    assert "dwz" not in tracectl("export", "--format", "jsonl").stdout


def test_a_build_id_is_found_in_the_container_around_the_jail(spawn):
    jailed("-Wl,--build-id=0x0123456789abcdef")
    Path(BY_ID).parent.mkdir(parents=True)
    split_debug_file("jailed", BY_ID)
    Path("old").mkdir()
    script = (f'mount --bind "$PWD" "$PWD" && cd "$PWD" && {tool("pivot_root")} . old && '
              'exec /jailed /jail')
    record_work(steady(spawn, tool("unshare"), "--mount", "sh", "-c", script), 200)
    assert_mostly("main", "confined")


@pytest.mark.parametrize("escapes", [False, True])
def test_a_program_inside_a_jail_has_only_the_jails_debug_files(spawn, escapes):
    split_debug_file(jailed(), "jailed.debug", "--add-gnu-debuglink=jailed.debug")
    os.rename("jailed", "jail/jailed")
    (os.symlink if escapes else os.rename)(Path("jailed.debug").absolute(), "jail/jailed.debug")
    record_work(steady(spawn, tool("chroot"), "jail", "/jailed"), 200)
    assert folded() and bool(weight(folded(), "main", "confined")) != escapes


def build_split(*flags):
    run(tool("gcc"), "-O2", "-g", "-gsplit-dwarf", *flags, "-c", WORKLOADS / "named.c")
    run(tool("gcc"), "-static", "named.o", "-o", "named")


def assert_lines_and_inline_frames():
    assert_mostly(*CHAIN, "mix")
    lines = hot_lines("tracectl.trace")
    for function in "mix", "inner", "outer":
        assert lines[function] == ("named.c", marked_line("named.c", function))


def test_zstd_gives_lines_and_inline_frames():
    run(tool("objcopy"), "--compress-debug-sections=zstd", copy_of("named.c", "-g"))
    assert "ZSTD" in run(tool("readelf"), "-t", "named").stdout
    record("--", "./named", 100)
    assert_lines_and_inline_frames()


def test_split_dwarf_gives_lines_and_inline_frames():
    build_split()
    Path("bin").mkdir()
    record("--", shutil.move("named", "bin"), 100)
    assert_lines_and_inline_frames()


@pytest.mark.parametrize("fault", ["other-build", "fifo", "outside-the-root"])
def test_split_dwarf_that_cannot_be_used_is_told_of(fault):
    build_split()
    Path("jail").mkdir()
    command = [shutil.move("named", "jail")]
    if fault == "other-build":
        build_split("-DROUNDS=7", "-Dmix=other")
    elif fault == "fifo":
        os.remove("named.dwo")
        os.mkfifo("named.dwo")
    else:
        command = [tool("chroot"), "jail", "/named"]
    result = record("--", *command, 200)
    assert re.search(r"named lacks inline frames in 1 of 1 units.*/named\.dwo", result.stderr)
    assert_mostly(*CHAIN)
    assert not weight(folded(), "mix") and not weight(folded(), "other")
    assert hot_lines("tracectl.trace")["outer"] == ("named.c", marked_line("named.c", "outer"))


@pytest.mark.in_turn
@pytest.mark.parametrize("compiler, flags", [
    ("gcc", []), ("gcc", ["-gdwarf-4", "-fuse-ld=gold"]), ("clang", ["-fuse-ld=lld"])])
def test_the_lines_of_a_discarded_function_are_nowhere(compiler, flags):
    # Its rows start at 0, and reach past all the live code.
    dead = "void discarded(void) {\n" + "\tsink += 7;\n" * 2000 + "}\n"
    Path("both.c").write_text(f'#include "{WORKLOADS / "named.c"}"\n{dead}')
    run(tool(compiler), "-O2", "-g", "-ffunction-sections", "-Wl,--gc-sections", *flags, "both.c",
        "-o", "both")
    record("--mode", "sampling,coverage", "--granularity", "block", "--", "./both", 100)
    text = tracectl("export", "--format", "lcov").stdout
    assert "named.c" in text and "both.c" not in text
    assert_lines_and_inline_frames()
    assert "both.c" not in {file for file, _ in hot_lines("tracectl.trace").values()}
