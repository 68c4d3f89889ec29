"""HotSpot's frames among the native ones."""
import ctypes
import json
import re
import shutil
import signal
from pathlib import Path

import pytest

import scripted
import support
from captures import wait_for_state
from harness import runtimes
from sampled import go, is_whole, record_work, samples, total, waiting, within

pytestmark = pytest.mark.together

SPLIT = ("JavaStacks.main", "JavaStacks.repeat", "JavaStacks.split", "JavaStacks.middle")
POSE = ("JavaMain", "JavaStacks.main", "JavaStacks.pose", "JavaStacks$Größe.<clinit>",
        "JavaStacks.listen", "java.io.FileInputStream.readBytes", "read")
OLDEST, NEWEST = runtimes.JAVAS[0], runtimes.JAVAS[-1]
versions = pytest.mark.parametrize("version", runtimes.JAVAS)


def of_java_thread(frames):
    """Leaves out the threads that compile and collect, but no stack that is partial."""
    return "JavaMain" in frames or not is_whole(frames)


def profile(spawn, command, milliseconds):
    target = waiting(spawn, *command)
    record_work(target, milliseconds, "--frequency", 2999, "--symbols", "names")
    target.kill()
    return [stack for stack in samples() if of_java_thread(stack[0])]


@pytest.mark.parametrize("version, flags", [
    (OLDEST, ()), (NEWEST, ()),
    (OLDEST, ("-XX:TieredStopAtLevel=1",)), (NEWEST, ("-Xint",))])
def test_a_known_split(spawn, version, flags):
    scripted.check_split(spawn, runtimes.java(version, "split", flags=flags), SPLIT,
                         "JavaStacks.heavy", "JavaStacks.light", keep=of_java_thread)


@versions
def test_blocked_time_with_native_frames_between_java_frames(spawn, version):
    command = runtimes.java(version, "pose")
    frames, = scripted.check_blocked(spawn, command, POSE)
    between = frames[frames.index(POSE[2]) + 1:frames.index(POSE[3])]
    assert between[-1].startswith("JavaCalls::call_helper")


@pytest.mark.alone
@pytest.mark.parametrize("version", [OLDEST, NEWEST])
def test_prologues_stubs_and_leaf_calls(spawn, version):
    # A leaf call has no record of what is inlined around it.
    flags = ["-XX:CompileCommand=quiet", "-XX:CompileCommand=dontinline,JavaStacks::edges",
             "-Xbatch"]
    # Leaf calls, an eighth of the samples, are partial for the 0.1 s until the kernel has tables.
    stacks = profile(spawn, runtimes.java(version, "edges", flags=flags), 4000)
    right = total(stacks, lambda frames: is_whole(frames) and within(frames, *SPLIT[:2]))
    assert right >= 0.99 * total(stacks) >= 1000, stacks
    for leaf in ("[vtable chunks]", "JavaStacks$Line.sides"):
        found = [frames for frames, _ in stacks if leaf in frames and is_whole(frames)]
        assert found and all(within(frames, "JavaStacks.edges", leaf) for frames in found)
    assert total(stacks, lambda frames: within(frames, "JavaStacks.edges", "clock_gettime"))


@pytest.mark.parametrize("version", [OLDEST, NEWEST])
def test_reused_memory_never_gives_another_methods_name(spawn, version):
    """Classes with even numbers are only called by even(), and each is unloaded for the next."""
    flags = ["-XX:ReservedCodeCacheSize=4m", "-XX:+UseSerialGC", "-Xbatch",
             "-Xlog:class+unload:file=unloaded"]
    stacks = profile(spawn, runtimes.java(version, "churn", flags=flags), 2500)
    seen = set()
    for frames, _ in stacks:
        numbers = {int(number) for frame in frames if frame.startswith("JavaStacks$Plugin")
                   for number in re.findall(r"\d+", frame)}
        if numbers and is_whole(frames):
            number, = numbers
            assert ("JavaStacks.odd" if number % 2 else "JavaStacks.even") in frames, frames
            seen.add(number)
    assert len(seen) >= 10 and Path("unloaded").read_text().count("Plugin") >= 10


@pytest.mark.guest
def test_a_jvm_as_a_command_in_other_namespaces():
    support.require_root()
    milliseconds = 4000 if support.IN_GUEST else 500  # a slow guest takes fewer samples
    support.record("--symbols", "names", "--", support.tool("unshare"), "--mount", "--pid",
                   "--fork", "--mount-proc", *runtimes.java(OLDEST, "squeeze", milliseconds))
    stacks = [stack for stack in samples() if "deflate" in stack[0]]
    right = total(stacks, lambda frames: is_whole(frames) and within(
        frames, "JavaStacks.squeeze", "java.util.zip.Deflater.deflateBytesBytes", "deflate"))
    assert right >= 0.99 * total(stacks) >= 50, stacks


@pytest.mark.in_turn
def test_stacks_of_traced_calls(spawn):
    target = waiting(spawn, *runtimes.java(OLDEST, "squeeze"))
    record_work(target, 200, "-f", "libz.so*:deflateEnd", "--threshold", 0, "--stacks")
    text = support.tracectl("export", "tracectl.trace", "--format", "jsonl").stdout
    calls = [event for event in map(json.loads, text.splitlines()) if event["kind"] == "call"]
    assert calls and all(within(call["stack"], "JavaStacks.main", "JavaStacks.squeeze",
                                "java.util.zip.Deflater.end") for call in calls)


def test_the_stack_of_a_crash(daemon, spawn):
    """The main thread of a JVM has no Java frames, so the signal is aimed at the one that has."""
    target = waiting(spawn, *runtimes.java(OLDEST, "split"))
    daemon.ctl("start", "--name", "x", "--pid", target.pid, "--trigger", "crash", "--flush",
               "interval=100ms", "-o", "x")
    support.wait_for(lambda: total(samples("x"), lambda frames: SPLIT[0] in frames), "a sample")
    tid, = (int(task.name) for task in Path(f"/proc/{target.pid}/task").iterdir()
            if (task / "comm").read_text() == "java\n" and int(task.name) != target.pid)
    assert ctypes.CDLL(None).tgkill(target.pid, tid, signal.SIGABRT) == 0
    wait_for_state(daemon, "x", "finalized")
    crash, = (event for event in support.exported("x") if event["kind"] == "crash")
    assert within(crash["stack"], "JavaMain", *SPLIT[:2])


@pytest.mark.parametrize("version", [OLDEST, NEWEST])
def test_a_fault_that_the_jvm_reports_itself(daemon, spawn, version):
    """Its handler of SIGSEGV writes the report and aborts, so the stack leads through that."""
    classes = support.workload("JavaFault.java", "--release", "17", compiler="javac")
    target = waiting(spawn, runtimes.jdk(version) / "java", "-XX:-UsePerfData", "-cp", classes,
                     "JavaFault")
    daemon.ctl("start", "--name", "x", "--pid", target.pid, "--trigger", "crash", "-o", "x")
    go(target)
    assert target.wait(support.PATIENCE) == -signal.SIGABRT
    wait_for_state(daemon, "x", "finalized")
    crash, = (event for event in support.exported("x") if event["kind"] == "crash")
    assert within(crash["stack"], "JavaMain", "JavaFault.main", "JavaFault.scribble", "abort")


def test_a_stack_that_is_too_deep_keeps_its_inner_frames(spawn):
    stacks = profile(spawn, runtimes.java(OLDEST, "abyss", flags=["-Xint"]), 200)
    frames, _ = max(stacks, key=lambda stack: stack[1] * (stack[0][-1] == "JavaStacks.spin"))
    assert frames == ["[partial]", *["JavaStacks.deep"] * 1022, "JavaStacks.spin"]


def test_an_unknown_jvm_gets_one_notice():
    """A copy of a real one, in which a field that the walker needs has another name."""
    home = Path(runtimes.java(OLDEST)[0]).resolve().parent.parent
    shutil.copytree(home, "jdk", ignore=shutil.ignore_patterns("jmods", "*.zip", "man", "legal"),
                    ignore_dangling_symlinks=True)
    library = Path("jdk/lib/server/libjvm.so")
    library.write_bytes(library.read_bytes().replace(b"_orig_pc_offset\0", b"_next_pc_offset\0"))
    result = support.record("--", "sh", "-c", '"$@"; "$@"', "sh", "jdk/bin/java",
                            *runtimes.java(OLDEST, "split", 0)[1:])
    assert result.stderr.count("cannot be walked") == 1 and "perf map" in result.stderr
    assert total(samples(), lambda frames: "JavaMain" in frames) > 5
    assert not total(samples(), lambda frames: "JavaStacks.main" in frames)


def test_a_name_beyond_the_basic_plane(spawn):
    Path("Wide.java").write_text(r"""class Wide {
        static void \ud842\udfb7a() throws Exception {
            System.out.println("ready");
            System.in.read();
        }
        public static void main(String[] words) throws Exception { \ud842\udfb7a(); }
    }""")
    scripted.check_blocked(spawn, [runtimes.jdk(OLDEST) / "java", "-XX:-UsePerfData", "Wide.java"],
                           ("Wide.main", "Wide.𠮷a"))
