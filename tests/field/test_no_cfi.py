"""Sampling programs that spend their time in code with no CFI: musl, and libraries' assembly."""
import json
import math
import random
import re
from pathlib import Path

import pytest

from field import packages
from field.sandbox import Sandbox
from field.tracing import record_command
from harness.paths import TRACECTL, tool

LIBRARIES = Path("/usr/lib/x86_64-linux-gnu")


def whole_stacks(sandbox: Sandbox, *command: object) -> list[list[str]]:
    """Nearly all must be whole, and the program's output must be as it is untraced."""
    trace, output = record_command(sandbox, ["--symbols", "names"], *command)
    assert output == sandbox.run(*command, as_root=True)
    trace.assert_nothing_is_missing()
    lines = sandbox.run(TRACECTL, "export", trace.path, "--format", "jsonl", as_root=True)
    samples = [event for event in map(json.loads, lines.splitlines()) if event["kind"] == "sample"]
    whole = [sample["stack"] for sample in samples if not sample.get("partial")]
    print(f"{len(whole)} of {len(samples)} stacks are whole")
    assert len(whole) >= len(samples) * 0.99 > 100
    return whole


def ending_without_cfi(sandbox: Sandbox, library: Path, stacks: list[list[str]]) -> list[list[str]]:
    """The stacks whose innermost function is one of the library's for which readelf has no CFI."""
    frames = sandbox.run(tool("readelf"), "--debug-dump=frames,no-follow-links", library)
    with_cfi = {int(start, 16) for start in re.findall(r" pc=(\w+)\.\.", frames)}
    symbols = sandbox.run(tool("nm"), "--dynamic", "--defined-only", library)
    starts = {name: int(start, 16) for start, name in re.findall(r"(\w+) T (\w+)", symbols)}

    def lacks_cfi(name: str) -> bool:
        unnamed = re.fullmatch(rf"{re.escape(library.name)}[\d.]*\+(\w+)", name)
        start = int(unnamed[1], 16) if unnamed else starts.get(name)
        return start is not None and start not in with_cfi

    found = [stack for stack in stacks if lacks_cfi(stack[-1])]
    print(f"{len(found)} end in code of {library.name} that has no CFI")
    assert len(found) >= len(stacks) * 0.2
    return found


@pytest.mark.parametrize("flags", [[], ["-static"]], ids=["dynamic", "static"])
def test_zlibs_example_program_on_musl(sandbox: Sandbox, flags: list[str]) -> None:
    source = packages.cached(("zlib1g-dev",)) / "usr/share/doc/zlib1g-dev/examples/enough.c"
    sandbox.run(tool("musl-gcc"), "-O2", *flags, source, "-o", "enough", as_root=True)
    stacks = whole_stacks(sandbox, "./enough", 250, 9, 14)
    working = [stack for stack in stacks if "examine" in stack]
    assert len(working) > len(stacks) / 2
    assert len({tuple(stack[:3]) for stack in working}) == 1 and working[0][2] == "main"


def test_factor_in_the_assembly_of_gmp(sandbox: Sandbox) -> None:
    number = math.prod(range(2 ** 41 + 1, 2 ** 41 + 61, 2))
    stacks = whole_stacks(sandbox, tool("factor"), number)
    for stack in ending_without_cfi(sandbox, LIBRARIES / "libgmp.so.10", stacks):
        assert stack[1] == "__libc_start_main"
        # The program calls only GMP's integer functions, and those call the assembly.
        assert next(name for name in stack if name.startswith("__gmp")).startswith("__gmpz_")


def test_cjpeg_in_the_assembly_of_libjpeg_turbo(sandbox: Sandbox) -> None:
    cjpeg = sandbox.unpack("libjpeg-turbo-progs") / "usr/bin/cjpeg"
    with open(sandbox.folder / "noise.ppm", "wb") as image:
        image.write(b"P6 6000 6000 255\n")
        image.writelines([random.Random(1).randbytes(3 * 6000 * 100)] * 60)
    stacks = whole_stacks(sandbox, cjpeg, "-sample", "1x1", "-optimize", "-quality", 95,
                          "-outfile", "/dev/null", "noise.ppm")
    for stack in ending_without_cfi(sandbox, LIBRARIES / "libjpeg.so.62", stacks):
        assert stack[1] == "__libc_start_main"
        assert "jpeg_write_scanlines" in stack or "jpeg_finish_compress" in stack
