"""The TypeScript compiler under Node, against V8's own profile of the same run."""
import json
import re
from collections import Counter
from typing import Any

import pytest

from field.hottest import assert_agreement, functions_in, our_stacks
from field.sandbox import Sandbox
from field.tracing import record_command
from harness import runtimes

# V8 counts the innermost frame's inlined functions as that frame, and never sees those of Maglev.
NO_INLINING = "--no-turbo-inlining", "--no-maglev-inlining"
# V8 takes the top frame for that of the pc. So it leaves out the caller of a builtin that makes no
# frame, as these seldom do. It makes an exception for the interpreter's handlers.
FRAMELESS = re.compile(r"Builtins_(?!.*Handler$)(.*IC|Call(Function)?_|.*Baseline|ToBoolean"
                       r"|InterpreterEntry|FastNew|RecordWrite|Construct$|StrictEqual)")


def is_compiling(frames: list[str]) -> bool:
    """V8 has a row for the collector, cannot sample its own sampling, and writes on exit."""
    return "performCompilation" in frames and "exit" not in frames and not any(
        "Heap::CollectGarbage" in frame or frame == "__restore_rt" for frame in frames)


def by_v8(profile: dict[str, Any]) -> Counter[str]:
    """The samples of each function of the compiler, with those of what it calls in Node."""
    stacks = {profile["nodes"][0]["id"]: [""]}
    nodes = {node["id"]: node for node in profile["nodes"]}
    for node in profile["nodes"]:
        for child in node.get("children", []):
            frame = nodes[child]["callFrame"]
            name = frame["functionName"] or f"(anonymous:{frame['lineNumber'] + 1})"
            stacks[child] = stacks[node["id"]] + [name] * frame["url"].endswith("tsc.js")
    return Counter(stacks[each][-1] for each in profile["samples"] if is_compiling(stacks[each]))


def disagreement(ours: Counter[str], theirs: Counter[str]) -> float:
    """Chi-squared for each of the hundred hottest functions. Chance alone makes it 1, ±0.14."""
    ratio = ours.total() / theirs.total()
    return sum((ours[name] - ratio * theirs[name]) ** 2 / (ratio * both)
               for name, both in (ours + theirs).most_common(100)) / 100


@pytest.mark.parametrize("version", runtimes.NODES)
def test_the_hottest_functions_are_those_of_cpu_prof(sandbox: Sandbox, version: str) -> None:
    library = sandbox.unpack("node-typescript") / "usr/share/nodejs/typescript/lib"
    # It checks the declarations of the standard library and of its own interface.
    trace, _ = record_command(
        sandbox, ["--symbols", "names", "--frequency", "2999"], runtimes.node(version),
        *NO_INLINING, "--cpu-prof", "--cpu-prof-interval=400", "--cpu-prof-name=v8.json",
        library / "tsc.js", "--noEmit", "--target", "es2020", library / "typescript.d.ts",
        library / "protocol.d.ts")
    theirs = by_v8(json.loads((sandbox.folder / "v8.json").read_text()))

    own, stacks = functions_in(trace, "tsc.js"), our_stacks(trace)
    ours, flawed = Counter[str](), Counter[str]()
    for frames, count in stacks:
        flawed.update({flaw: count for flaw in ("[partial]", "[anon]") if flaw in frames})
        if is_compiling(frames):
            functions = [frame for frame in frames if frame in own]
            is_missed = frames[-2] == functions[-1] and FRAMELESS.match(frames[-1])
            ours[functions[-2 if is_missed else -1]] += count
            flawed["[node]"] += count * ("[node]" in frames)

    print(f"\nNode {version}: {ours.total()} samples, {dict(flawed)}; V8 has {theirs.total()}; "
          f"disagreement {disagreement(ours, theirs):.2f}")
    trace.assert_nothing_is_missing()
    assert flawed.total() <= 0.01 * ours.total()
    assert_agreement(ours, theirs, bias=0)
    # A name does not tell for sure that a builtin has no frame, and V8's rate sags under load.
    assert disagreement(ours, theirs) <= 4
