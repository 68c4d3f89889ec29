"""Node's JavaScript frames among the native ones."""
import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest

import readers
import support
from harness import runtimes
from sampled import go, record_work, recording, samples, total, waiting, within
from scripted import FREQUENCY, assert_split, check_blocked, check_split, versions

pytestmark = pytest.mark.together

SCRIPT = support.WORKLOADS / "node_stacks.js"
LINES = {found[1]: number for number, line in enumerate(SCRIPT.read_text().splitlines(), 1)
         if (found := re.search(r"// at:(\S+)$", line))}
CHAIN = ("split", "viaBuiltin", "outer", "mix")
POSE = ("pose", "holder.assigned", f"(anonymous:{LINES['parse']})", "待つ",
        "waitForInput", "readSync")
OLDEST, *_, NEWEST = runtimes.NODES
DENSE = "--frequency", FREQUENCY, "--symbols", "names"
TIERS = {"interpreted": ["--max-lazy", "--no-sparkplug", "--no-maglev", "--no-opt"],
         "baseline": ["--always-sparkplug", "--no-maglev", "--no-opt"],
         "maglev": ["--no-turbofan"],
         "turbofan": ["--no-maglev"]}


@pytest.fixture(params=versions(runtimes.NODES, (OLDEST, NEWEST)))
def node(request):
    return runtimes.node(request.param)


def is_of_the_script(frames):
    """Leaves out the threads that compile and collect."""
    return not any("PlatformWorkerThread" in frame for frame in frames)


def script_frames():
    """The samples of each stack of (function, file's name, line), outermost first."""
    support.tracectl("export", "tracectl.trace", "--format", "pprof", "-o", "profile")
    text = readers.pprof("profile", "-traces", "-lines", "-sample_index=0")
    return [([(name, file, int(line or 0)) for name, file, line in reversed(
        re.findall(r"(?<!\S)(\S+) (?:\S*/)?(\w+\.js)(?::(\d+))?", trace))], int(count[1]))
        for trace in re.split(r"^-+\+-+\n", text, flags=re.M)
        if (count := re.search(r"^ +(\d+)   ", trace, re.M))]


@pytest.mark.parametrize("version", versions(runtimes.NODES, (OLDEST, NEWEST), guest=OLDEST))
def test_split_of_a_running_program(spawn, version):
    stacks = check_split(spawn, [runtimes.node(version), SCRIPT, "split"], CHAIN, "heavy", "light",
                         keep=is_of_the_script)
    assert total(stacks, lambda frames: "[anon]" in frames) <= 0.01 * total(stacks)


def test_split_of_a_command_in_other_namespaces(node):
    support.require_root()
    Path("hidden").mkdir()
    script = 'mount -t tmpfs none hidden && cp "$1" hidden && exec "$0" hidden/*.js split 1500'
    support.record(*DENSE, "--", support.tool("unshare"),
                   "--mount", "--pid", "--fork", "sh", "-c", script, node, SCRIPT)
    assert_split([stack for stack in samples() if "Module._compile" in stack[0]],
                 CHAIN[:3], "heavy", "light")


def test_a_worker_thread(spawn, node):
    check_split(spawn, [node, SCRIPT, "worker"], ("start_thread", *CHAIN), "heavy", "light",
                keep=is_of_the_script)


@pytest.mark.parametrize("tier", TIERS)
def test_lines_and_inlining_in_each_tier(spawn, node, tier):
    if tier == "maglev" and node != runtimes.node(NEWEST):
        pytest.skip("it is built without Maglev")
    # V8 otherwise keeps no positions for a function until it optimizes that, or traces a stack.
    eager = ["--no-enable-lazy-source-positions"] * (tier in ("interpreted", "baseline"))
    target = waiting(spawn, node, *TIERS[tier], *eager, SCRIPT, "inlined")
    record_work(target, 300, *DENSE)
    stacks = [([(name, line) for name, file, line in frames if file == SCRIPT.name], count)
              for frames, count in script_frames()]
    stacks = [stack for stack in stacks if stack[0]]
    under = {}
    for leaf in "heavy", "light":
        chain = (("outer", LINES["outer"]), ("mix", LINES[f"mix-{leaf}"]), (leaf, LINES[leaf]))
        under[leaf] = total(stacks, lambda frames, chain=chain: within(frames, *chain) and
                            frames[-1] in (("spin", LINES["spin"]), ("spin", 0)))
    right = sum(under.values())
    assert right >= 0.9 * total(stacks) >= 500, stacks
    assert under["heavy"] > under["light"] > 0.1 * right, under
    assert total(stacks, lambda frames: frames[-1] == ("spin", LINES["spin"])) >= 0.05 * right


def test_a_thread_that_was_blocked_before(spawn, node):
    check_blocked(spawn, [node, SCRIPT, "pose"], POSE)


def test_a_stack_that_is_too_deep_is_marked(spawn):
    check_blocked(spawn, [runtimes.node(NEWEST), SCRIPT, "abyss", 450], ["descend"] * 451)
    target = waiting(spawn, runtimes.node(NEWEST), SCRIPT, "abyss", 600)
    support.record("--pid", target.pid, "--clock", "wall", "--duration", "200ms", "-o", "deep")
    deep = [frames for frames, _ in samples("deep") if "descend" in frames]
    assert deep and all(frames[:2] == ["[partial]", "descend"] for frames in deep)


def test_functions_that_are_collected_and_moved(node):
    support.record(*DENSE, "--", node, "--expose-gc", "--stress-compaction",
                   SCRIPT, "churn", 1500)
    seen = set()
    for frames, _ in script_frames():
        made = [frame for frame in frames if frame[0].startswith(("made_", "inner_"))]
        for name, file, line in made:
            number = int(name.partition("_")[2])
            assert file == made[0][1] == f"made_{number}.js" and line in (0, number % 50 + 1)
            if frames[-1][0] == "spin":
                assert number % 2 == 0, frames
                seen.add(number)
    assert len(seen) >= 5


def test_lines_of_a_large_script():
    support.record(*DENSE, "--", runtimes.node(NEWEST),
                   "--no-enable-lazy-source-positions", SCRIPT, "large", 600)
    stacks = [([line for name, _, line in frames if name == "far"], count)
              for frames, count in script_frames()]
    stacks = [stack for stack in stacks if stack[0]]
    assert {lines[0] for lines, _ in stacks} <= {0, 30008, 30009}
    assert total(stacks, lambda lines: lines == [30009]) >= 0.8 * total(stacks) >= 500


def test_lines_of_a_huge_script_that_was_running_before(spawn):
    """Counting them outlasts the common ring, and Node's loader is a large script too."""
    padding = 1_500_000
    Path("huge.js").write_text("// some padding\n" * padding + "function far() { for (;;); }\n"
                               "require('fs').writeSync(1, 'ready\\n'); far();\n")
    target = waiting(spawn, runtimes.node(NEWEST), "--no-enable-lazy-source-positions", "huge.js")
    record_work(target, 600, *DENSE)
    lines = {line for frames, _ in script_frames() for name, _, line in frames if name == "far"}
    assert lines - {0} == {padding + 1}


@pytest.mark.in_turn
def test_stacks_of_traced_calls(spawn):
    target = waiting(spawn, runtimes.node(NEWEST), SCRIPT, "squeeze")
    with recording("--pid", target.pid, "-f", "libz.so*:deflateEnd", "--threshold", 0, "--stacks"):
        go(target)
    text = support.tracectl("export", "tracectl.trace", "--format", "jsonl").stdout
    calls = [event for event in map(json.loads, text.splitlines()) if event["kind"] == "call"]
    assert len(calls) >= 20
    assert all(within(call["stack"], "squeeze", "zlibBufferSync") for call in calls)


def test_a_crash(daemon, spawn):
    target = waiting(spawn, runtimes.node(NEWEST), SCRIPT, "crash")
    daemon.ctl("start", "--name", "x", "--pid", target.pid, "--no-file-flush", "--trigger", "crash",
               "--symbols", "names", "-o", "x")
    go(target)
    support.wait_for(Path("x.1").exists, "the snapshot")
    crash, = support.wait_for(
        lambda: [event for event in support.exported("x.1") if event["kind"] == "crash"], "a crash")
    assert "partial" not in crash and within(crash["stack"], "Module._compile", "crash", "kill")


def test_an_unknown_version_gets_one_notice():
    twice = '"$0" "$1" split 100; "$0" "$1" split 100'
    result = support.record("--", shutil.which("sh"), "-c", twice, runtimes.node("18"), SCRIPT,
                            stdin=subprocess.DEVNULL)
    assert result.stderr.count("has V8 10.2") == 1
    assert "unless it is started with --perf-basic-prof" in result.stderr
    assert re.search("lack frames: .* has V8 10.2", support.tracectl("report").stderr)
    assert total(samples()) > 50
    assert not total(samples(), lambda frames: "outer" in frames)


def test_a_module_has_its_path_whatever_the_characters(spawn):
    module = Path("größe 100%🐍.mjs").resolve()
    module.write_text("""import fs from 'fs';
        function 𠮷a() { fs.writeSync(1, 'ready\\n'); fs.readSync(0, Buffer.alloc(1)); }
        𠮷a();""")
    check_blocked(spawn, [runtimes.node(OLDEST), module], ("𠮷a", "readSync"))
    report = support.tracectl("report", "--sort", "self", "--top", 0).stdout
    assert re.search(f"𠮷a +{re.escape(module.name)}$", report, re.M), report
