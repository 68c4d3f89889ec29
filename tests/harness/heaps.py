"""Programs whose allocator may be probed, and what valgrind says that they allocate."""
import re
import shutil
import subprocess
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from harness.paths import Unavailable, tool

LIBRARIES = Path("/usr/lib/x86_64-linux-gnu")
# A program that is linked so finds its libraries beside itself.
BESIDE = "-Wl,-rpath,$ORIGIN,--disable-new-dtags"
# The order of the snapshots in valgrind's tree, by the keys of `report --json`.
FIGURES = ("live_bytes", "live_blocks", "allocated_bytes", "allocations")


def private(*libraries: str) -> None:
    """Copies the C library and these to the current folder, where no stranger maps them."""
    for name in "libc.so.6", *libraries:
        if not (LIBRARIES / name).exists():
            raise Unavailable(f"{LIBRARIES / name} is not installed")
        if not Path(name).exists():
            shutil.copy(LIBRARIES / name, name)


def _leaves(snapshot: str) -> Iterator[tuple[list[str], int]]:
    path: list[str] = []
    for indent, children, value, name in re.findall(r"^( *)n(\d+): (\d+) (?:0x\w+: )?(.*)",
                                                    snapshot, re.MULTILINE):
        path[len(indent):] = [name.rsplit(" (", 1)[0]]
        if children == "0":
            yield path[1:], int(value)


def valgrind(command: Iterable[object],
             owner: Callable[[list[str]], str | None]) -> dict[str, Counter[str]]:
    """Each of FIGURES, by what `owner` makes of a stack that has the innermost frame first."""
    subprocess.run([tool("valgrind"), "--xtree-memory=full", "--xtree-memory-file=heap.ms",
                    "--undef-value-errors=no", "--read-inline-info=no", "--num-callers=200",
                    "--run-libc-freeres=no", "--run-cxx-freeres=no", *map(str, command)],
                   check=True, capture_output=True)
    result: dict[str, Counter[str]] = {figure: Counter() for figure in FIGURES}
    for figure, snapshot in zip(FIGURES, Path("heap.ms").read_text().split("heap_tree=")[1:]):
        for stack, value in _leaves(snapshot):
            if value and (name := owner(stack)):
                result[figure][name] += value
    return result
