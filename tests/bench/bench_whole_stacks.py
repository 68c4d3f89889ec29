"""The share of whole stacks in real programs, beside perf and samply. ROWS=Redis chooses rows.

All are judged alike, and not by their own word: a stack is whole if it has a function with which
the C library starts a program or a thread. bpftrace walks frame pointers, as `perf record -g` does.
"""
import contextlib
import json
import os
import subprocess
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from bench import peers
from bench.field_programs import PROGRAMS, Command
from bench.measure import Bench, measure
from field import sandbox
from harness.paths import TRACECTL, tool

FREQUENCY = 499
# Or the start of its name, which may have a version.
FIRST = "__libc_start_main", "start_thread", "_dl_start", "_dl_init"
# A task in an exec or an exit has no user stack. Such samples are left out.
KERNEL_ENTRIES = "entry_SYSCALL", "asm_", "ret_from_fork"
# Each yields a stack's outermost functions, and how many samples have them.
Stacks = Iterator[tuple[list[str], int]]
OUTERMOST = 4


def ours(command: Command) -> Stacks:
    measure(TRACECTL, "record", "--frequency", FREQUENCY, "--symbols", "names", "--", *command,
            keep_stdout=False)
    for line in measure(TRACECTL, "export", "--format", "folded").stdout.splitlines():
        stack, count = line.rsplit(" ", 1)
        yield stack.split(";")[1:OUTERMOST + 1], int(count)


def perf(method: str, command: Command) -> Stacks:
    program = peers.from_debian("perf")
    measure(*program, "record", "--no-buildid-cache", "-o", "perf.data", "-e", "cpu-clock", "-F",
            FREQUENCY, "-m", "32M", "--call-graph", method, "--", *command, keep_stdout=False)
    text = measure(*program, "script", "-i", "perf.data", "--no-inline", "--max-stack", 1024, "-F",
                   "tid,ip,sym").stdout
    for sample in text.strip().split("\n\n"):
        yield [line.split(maxsplit=1)[1] for line in sample.splitlines()[1:][-OUTERMOST:]], 1


def samply_places(profile: dict[str, Any]) -> Iterator[tuple[tuple[str, int], ...]]:
    """For each sample, the file and the address of its outermost frames."""
    for thread in profile["threads"]:
        frames, outermost = thread["frameTable"], list[tuple[tuple[str, int], ...]]()
        for caller, frame in zip(thread["stackTable"]["prefix"], thread["stackTable"]["frame"]):
            resource = thread["funcTable"]["resource"][frames["func"][frame]]
            files = thread["resourceTable"]["lib"]
            path = profile["libs"][files[resource]]["path"] if resource >= 0 else ""
            above = () if caller is None else outermost[caller]
            outermost.append((*above, (path, frames["address"][frame]))[:OUTERMOST])
        samples = thread["samples"]
        # It repeats a thread's last stack for the time that it sleeps.
        yield from (outermost[stack] for stack, cpu in zip(samples["stack"],
                                                           samples["threadCPUDelta"])
                    if stack is not None and cpu)


def samply(command: Command) -> Stacks:
    """It leaves the naming to its viewer, and counts addresses from a file's first segment."""
    measure(peers.from_conda("samply"), "record", "--save-only", "--rate", FREQUENCY, "-o",
            "samply.json", "--", *command, keep_stdout=False)
    with open("samply.json") as file:
        stacks = Counter(samply_places(json.load(file)))
    names: dict[tuple[str, int], str] = {}
    for path in {path for stack in stacks for path, _ in stack if os.path.isfile(path)}:
        segments = measure(tool("readelf"), "--segments", "--wide", path).stdout
        base = int(segments.split(" LOAD ")[1].split()[1], 16)
        places = list({place for stack in stacks for place in stack if place[0] == path})
        lines = measure(tool("addr2line"), "--functions", "--inlines", "--addresses", "-e", path,
                        *(hex(base + address) for _, address in places)).stdout
        names |= dict(zip(places, (part.splitlines()[-2] for part in lines.split("\n0x"))))
    for stack, count in stacks.items():
        yield [names.get(place, "") for place in stack], count


def samply_is_willing() -> bool:
    trial = [str(peers.from_conda("samply")), "record", "--save-only", "-o", "samply.json", "true"]
    return "perf_event_paranoid" not in subprocess.run(trial, capture_output=True, text=True).stderr


def percent_whole(stacks: Stacks) -> float:
    counts = Counter[bool]()
    for names, count in stacks:
        if names and names[0].startswith(KERNEL_ENTRIES):
            continue
        # In musl, what calls main() has no name.
        counts[any(name == "main" or name.startswith(FIRST) for name in names)] += count
    assert counts.total() > 100, counts
    return 100 * counts[True] / counts.total()


def run(bench: Bench) -> None:
    rivals: dict[str, Callable[[Command], Stacks]] = {
        "perf, frame pointers": partial(perf, "fp"), "perf, DWARF": partial(perf, "dwarf"),
        "perf, DWARF with 64 KB": partial(perf, "dwarf,65528")}
    if samply_is_willing():
        rivals["samply"] = samply
    else:
        print("  samply is skipped: it wants a cycle counter, or kernel.perf_event_paranoid=1")
    for name, prepare in PROGRAMS.items():
        if os.environ.get("ROWS", "") not in name:
            continue
        with sandbox.scratch() as box, contextlib.chdir(box.folder):
            command = prepare(box)
            shares = {rival: percent_whole(stacks(command)) for rival, stacks in rivals.items()}
            bench.figure(f"whole stacks in {name}", percent_whole(ours(command)), "%",
                         at_least=max(shares.values()))
        for rival, share in shares.items():
            bench.figure(f"  {rival}", share, "%")
