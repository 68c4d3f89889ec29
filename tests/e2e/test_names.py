"""Functions get the right name, or none, however their file was built, stripped or damaged."""
import os
import re
import resource
import shutil
from pathlib import Path

import pytest

from naming import (assert_mostly, copy_of, file_offset, hot_lines, marked_line, split_debug_file,
                    total, weight)
from sampled import record_work
from support import WORKLOADS, folded, query, record, run, sanitized, tool, workload

pytestmark = pytest.mark.together

CHAIN = ("main", "outer", "inner")


@pytest.mark.parametrize("flags", [
    ["-fuse-ld=lld"],
    ["-no-pie", "-fno-pie"],
    ["-static"],
    ["-static-pie"],
    ["-no-pie", "-DFAR", "-Wl,--section-start=.far=0x10000000"],
], ids=["lld", "non-pie", "static", "static-pie", "two-code-segments"])
def test_every_layout_gives_the_same_names(flags):
    program = workload("named.c", *flags)
    if "-DFAR" in flags:
        assert run(tool("readelf"), "-lW", program).stdout.count(" R E ") == 2
    record("--", program, 100)
    assert_mostly(*CHAIN)


def test_a_replaced_program_keeps_its_own_names(spawn):
    target = spawn(copy_of("named.c"), 60000)
    os.rename(copy_of("named.c", "-static", "-Dinner=other", name="second"), "named")
    record_work(target, 200)
    assert_mostly(*CHAIN)


def test_a_debuglink_is_followed():
    split_debug_file(copy_of("named.c", "-g", "-Wl,--build-id=none"), "named.debug",
                     "--add-gnu-debuglink=named.debug")
    record("--", "./named", 100)
    assert_mostly(*CHAIN, "mix")


def test_a_debug_file_is_found_by_build_id_in_the_targets_own_root():
    program = copy_of("named.c", "-g", "-static", "-Wl,--build-id=0x0123456789abcdef")
    Path("usr/lib/debug/.build-id/01").mkdir(parents=True)
    split_debug_file(program, "usr/lib/debug/.build-id/01/23456789abcdef.debug")
    record("--", tool("chroot"), ".", "/named", 200)
    assert_mostly(*CHAIN, "mix")


def test_mini_debug_info_is_read():
    run(tool("objcopy"), "--only-keep-debug", copy_of("named.c"), "mini")
    run(tool("xz"), "mini")
    run(tool("objcopy"), "--strip-all", "--add-section", ".gnu_debugdata=mini.xz", "named")
    record("--", "./named", 100)
    assert_mostly(*CHAIN)


def unnamed_chain(program):
    return [f"named+{file_offset(program, function):#x}" for function in CHAIN]


def test_a_debug_file_of_another_build_is_refused():
    chain = unnamed_chain(copy_of("named.c", "-g"))
    split_debug_file("named", "named.debug", "--add-gnu-debuglink=named.debug")
    shutil.copy(workload("named.c", "-g", "-Dinner=other"), "named.debug")
    result = record("--", "./named", 100)
    assert re.search(r"named\.debug: it does not match", result.stderr)
    assert_mostly(*chain)


@pytest.mark.parametrize("strip", [["strip"], ["llvm-objcopy", "--strip-sections"]],
                         ids=["stripped", "without-sections"])
def test_a_stripped_function_goes_by_its_own_start(strip):
    chain = unnamed_chain(copy_of("named.c", "-rdynamic", "-fno-toplevel-reorder"))
    assert file_offset("named", "neighbour") < file_offset("named", "outer")
    run(tool(strip[0]), *strip[1:], "named")
    record("--", "./named", 100)
    assert_mostly("main", *chain[1:])
    assert not weight(folded(), "neighbour")


@pytest.mark.parametrize("damage, warning", [
    (lambda data: data[:-100], "is truncated"),
    (lambda data: data[:54] + b"\x07" + data[55:], "program headers are damaged"),
    (lambda data: b"#!/bin/sh" + data[9:], "not an ELF file"),
], ids=["truncated", "odd", "not-elf"])
def test_a_damaged_file_is_warned_of_and_the_capture_goes_on(damage, warning):
    # An assembler's loop needs no relocation, so it runs however the file is mapped.
    Path("spin.s").write_text("spin: mov $100000, %ecx; 1: dec %ecx; jnz 1b; ret\n")
    run(tool("gcc"), "-shared", "-Wl,-z,noexecstack", "spin.s", "-o", "whole")
    Path("damaged").write_bytes(damage(Path("whole").read_bytes()))
    result = record("--", workload("run_file.c"), "damaged", file_offset("whole", "spin"))
    assert re.search(f"damaged.*{warning}", result.stderr)
    stacks = folded()
    inside = sum(value for frames, value in stacks if frames[-1].startswith("damaged+0x"))
    assert inside > total(stacks) / 2 > 10
    assert query("info", "tracectl.trace")["complete"]


def test_half_a_million_symbols_fit_under_a_memory_cap(spawn):
    Path("many.s").write_text("".join(
        f".type f{i:040},@function; f{i:040}: ret; .size f{i:040},1\n" for i in range(500000)))
    run(tool("gcc"), "-O2", WORKLOADS / "named.c", "many.s", "-Wl,-z,noexecstack", "-o", "named")
    target = spawn("./named", 60000)
    cap = resource.RLIM_INFINITY if sanitized() else 192 << 20
    record_work(target, 200, "--workers", 1,
                preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (cap, cap)))
    assert_mostly(*CHAIN)


def function_names():
    return [row["name"] for row in query("report", "tracectl.trace")["sampling"]["functions"]]


def test_cxx_names_are_demangled():
    record("--", workload("mangled.cc"))
    assert function_names()[0] == "shapes::Grid<long>::fill(int, char const*)"


@pytest.mark.parametrize("flags, name", [
    ([], r"<?mangled::shapes::Grid>?::fill"),
    (["-Csymbol-mangling-version=v0"], r"<mangled::shapes::Grid>::fill"),
], ids=["default", "v0"])
def test_rust_names_are_demangled_without_hashes(flags, name):
    run(tool("rustc"), "-O", *flags, WORKLOADS / "mangled.rs")
    record("--symbols", "names", "--", "./mangled")
    assert re.fullmatch(name, function_names()[0])


@pytest.mark.guest
def test_the_vdso_and_the_kernel_have_names():
    record("--", workload("named.c"), 500, "everywhere")
    stacks = folded()
    assert weight(stacks, "in_vdso", "clock_gettime", "__vdso_clock_gettime") > 20, [
        stack for stack, _ in stacks if "in_vdso" in stack][:3]
    assert weight(stacks, "vfs_read", "read_zero") > 20


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_lines_and_inline_frames_are_the_default(compiler):
    record("--", workload("named.c", "-g", compiler=compiler), 100)
    assert_mostly(*CHAIN, "mix")
    lines = hot_lines("tracectl.trace")
    for function, mark in ("mix", "mix"), ("inner", "inner"), ("outer", "outer"):
        assert lines[function] == ("named.c", marked_line("named.c", mark))


def test_names_alone_leave_lines_out():
    record("--symbols", "names", "--", workload("named.c", "-g"), 100)
    assert_mostly(*CHAIN)
    assert not weight(folded(), "mix")
    assert not hot_lines("tracectl.trace")
