"""The TypeScript compiler under Node, against V8's own profile of the same run."""
import json
from collections import Counter
from typing import Any

import pytest

from field.sandbox import Sandbox
from field.tracing import record_command
from harness import runtimes
from harness.debian import output_of
from harness.paths import TRACECTL


def is_compiling(frames: list[str]) -> bool:
    """V8 has a row of its own for the collector, and writes its profile on exit."""
    return "performCompilation" in frames and "exit" not in frames and not any(
        "Heap::CollectGarbage" in frame for frame in frames)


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


@pytest.mark.parametrize("version", runtimes.NODES)
def test_the_hottest_functions_are_those_of_cpu_prof(sandbox: Sandbox, version: str) -> None:
    library = sandbox.unpack("node-typescript") / "usr/share/nodejs/typescript/lib"
    # It checks the declarations of the standard library and of its own interface.
    trace, _ = record_command(
        sandbox, ["--symbols", "names", "--frequency", "2999"], runtimes.node(version),
        "--cpu-prof", "--cpu-prof-interval=400", "--cpu-prof-name=v8.json", library / "tsc.js",
        "--noEmit", "--target", "es2020", library / "typescript.d.ts", library / "protocol.d.ts")
    theirs = by_v8(json.loads((sandbox.folder / "v8.json").read_text()))

    own = {row["name"] for row in trace.query("report", "--top", 0)["sampling"]["functions"]
           if (row["file"] or "").endswith("tsc.js")}
    # In a builtin that has no frame, such as an inline cache, V8 misses the function that has
    # called it. So its share lies between ours and what we get if we do the same for all builtins.
    ours, skipping, counts = Counter[str](), Counter[str](), Counter[str]()
    for line in output_of(TRACECTL, "export", trace.path, "--format", "folded").splitlines():
        stack, count = line.rsplit(" ", 1)
        frames = stack.split(";")
        if is_compiling(frames):
            functions = [frame for frame in frames if frame in own]
            in_builtin = frames[-1].startswith("Builtins_") and frames[-2] == functions[-1]
            ours[functions[-1]] += int(count)
            skipping[functions[-1 - in_builtin]] += int(count)
            counts.update({kind: int(count) for kind in ("[partial]", "[anon]", "[node]")
                           if kind in frames})

    print(f"\nNode {version}: {ours.total()} samples, {dict(counts)}; V8 has {theirs.total()}")
    shares = {name: [100 * each[name] / each.total() for each in (theirs, ours, skipping)]
              for name in dict(theirs.most_common(10)) | dict(ours.most_common(10))}
    for name, row in shares.items():
        print("{:45} V8 {:5.2f}%, ours {:5.2f}%, skipping {:5.2f}%".format(name, *row))
    trace.assert_nothing_is_missing()
    assert counts["[partial]"] <= 0.01 * ours.total() and counts.total() <= 0.02 * ours.total()
    assert all(min(both) - 1 <= by_them <= max(both) + 1 for by_them, *both in shares.values())
