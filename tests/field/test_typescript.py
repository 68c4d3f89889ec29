"""The TypeScript compiler under Node, against V8's own profile of the same run."""
import json
import re
from bisect import bisect
from collections import Counter
from collections.abc import Iterator
from itertools import accumulate, takewhile
from operator import itemgetter
from typing import Any

import pytest

from field.hottest import assert_agreement, functions_in
from field.sandbox import Sandbox
from field.tracing import record_command
from harness import runtimes

FREQUENCY = 2999
# V8 counts the innermost frame's inlined functions as that frame, and never sees those of Maglev.
NO_INLINING = "--no-turbo-inlining", "--no-maglev-inlining"
# V8 takes the top frame for that of the pc. So it leaves out the caller of a builtin that makes no
# frame, as these seldom do. It makes an exception for the interpreter's handlers.
FRAMELESS = re.compile(r"Builtins_(?!.*Handler$)(.*IC|Call(Function)?_|.*Baseline|ToBoolean"
                       r"|InterpreterEntry|FastNew(?!Object)|RecordWrite|Construct$|StrictEqual"
                       r"|GrowFast|StringSubstring)")
KERNEL_ENTRIES = "asm_", "entry_SYSCALL"


def is_compiling(frames: list[str]) -> bool:
    """V8 has a row for the collector, cannot sample its own sampling, and writes on exit."""
    return "performCompilation" in frames and "exit" not in frames and not any(
        "Heap::CollectGarbage" in frame or frame == "__restore_rt" for frame in frames)


def by_v8(profile: dict[str, Any]) -> Iterator[tuple[int, str]]:
    """The time of each sample in the compiler, and its innermost function there."""
    stacks = {profile["nodes"][0]["id"]: [""]}
    nodes = {node["id"]: node for node in profile["nodes"]}
    for node in profile["nodes"]:
        for child in node.get("children", []):
            frame = nodes[child]["callFrame"]
            name = frame["functionName"] or f"(anonymous:{frame['lineNumber'] + 1})"
            stacks[child] = stacks[node["id"]] + [name] * frame["url"].endswith("tsc.js")
    for elapsed_us, node in zip(accumulate(profile["timeDeltas"]), profile["samples"], strict=True):
        if is_compiling(stacks[node]):
            yield (profile["startTime"] + elapsed_us) * 1000, stacks[node][-1]


def as_v8_sees(frames: list[str], own: set[str]) -> str:
    """V8's signal waits for the end of a page fault, and then finds the code that caused it."""
    frames = list(takewhile(lambda frame: not frame.startswith(KERNEL_ENTRIES), frames))
    functions = [frame for frame in frames if frame in own]
    return functions[-2 if frames[-2] == functions[-1] and FRAMELESS.match(frames[-1]) else -1]


def disagreement(ours: Counter[str], theirs: Counter[str]) -> float:
    """Chi-squared for each of the hundred hottest functions. Chance alone makes it 1, ±0.14."""
    return sum((ours[name] - theirs[name]) ** 2 / both
               for name, both in (ours + theirs).most_common(100)) / 100


@pytest.mark.parametrize("version", runtimes.NODES)
def test_the_hottest_functions_are_those_of_cpu_prof(sandbox: Sandbox, version: str) -> None:
    library = sandbox.unpack("node-typescript") / "usr/share/nodejs/typescript/lib"
    # It checks the declarations of the standard library and of its own interface.
    trace, _ = record_command(
        sandbox, ["--symbols", "names", "--frequency", str(FREQUENCY)], runtimes.node(version),
        *NO_INLINING, "--cpu-prof", "--cpu-prof-interval=400", "--cpu-prof-name=v8.json",
        library / "tsc.js", "--noEmit", "--target", "es2020", library / "typescript.d.ts",
        library / "protocol.d.ts")
    own, samples = functions_in(trace, "tsc.js"), trace.events("sample")
    compiling = [sample for sample in samples if is_compiling(sample["stack"])]
    flawed = Counter(partial=sum("partial" in sample for sample in samples),
                     anon=sum("[anon]" in sample["stack"] for sample in samples),
                     unnamed=sum("[node]" in sample["stack"] for sample in compiling))

    # V8 samples from a thread, which falls behind under load, and has no sample for time that the
    # host takes away. It also adds a sample for each deoptimisation, and those come in bursts. So
    # only the moments that both saw are compared, and each of them once.
    ours, theirs = Counter[str](), Counter[str]()
    last = None
    for time_ns, name in by_v8(json.loads((sandbox.folder / "v8.json").read_text())):
        before = compiling[bisect(compiling, time_ns, key=itemgetter("time_ns")) - 1]
        if before is not last and 0 <= time_ns - before["time_ns"] <= 1e9 / FREQUENCY:
            last = before
            ours[as_v8_sees(before["stack"], own)] += 1
            theirs[name] += 1

    print(f"\nNode {version}: {len(compiling)} samples, {dict(flawed)}; "
          f"{ours.total()} beside V8's; disagreement {disagreement(ours, theirs):.2f}")
    trace.assert_nothing_is_missing()
    assert flawed.total() <= 0.01 * len(compiling)
    assert_agreement(ours, theirs, bias=0)
    # A name does not tell for sure that a builtin has no frame.
    assert disagreement(ours, theirs) <= 4
