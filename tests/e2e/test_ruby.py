"""CRuby's frames among the native ones."""
import json
import re
import shutil
import signal
from pathlib import Path

import pytest

import readers
import scripted
import support
from captures import wait_for_state
from harness import runtimes
from sampled import go, is_whole, recording, samples, total, waiting, within

pytestmark = pytest.mark.together

SCRIPT = support.WORKLOADS / "ruby_stacks.rb"
USUAL = ("3.1", "3.3-cet", "4.0")
CHAIN = ("<main>", "Object#split", "Mill.run", "Mill::Stone#grind")
CALLERS = ("Object#squeeze", "Object#busy", "block in Object#squeeze", "Packer#pack",
           "Zlib.deflate", "deflate")


def ruby(version, *options):
    return [support.available(runtimes.ruby, version), "--disable-gems", *options, SCRIPT]


def assert_callers_above_deflate():
    stacks = [(frames, count) for frames, count in samples() if "deflate" in frames]
    right = total(stacks, lambda frames: is_whole(frames) and within(frames, *CALLERS))
    assert right >= 0.98 * total(stacks) >= 100, stacks


def stacks_with_lines():
    """Each stack's frames of Ruby code, outermost first, as (label, file, line)."""
    support.tracectl("export", "tracectl.trace", "--format", "pprof", "-o", "profile")
    traces = re.split(r"^-+\+-+\n", readers.pprof("profile", "-traces", "-lines"), flags=re.M)
    frame = re.compile(r"^(?: {13}| *[\d.]+\w*   )(\S.*) (\S+\.rb|<internal:\w+>):(\d+)", re.M)
    return [(tuple((name, file, int(line)) for name, file, line in reversed(frame.findall(trace))),
             trace) for trace in traces]


def check_split(spawn, command):
    stacks = scripted.check_split(spawn, [*command, "split"], CHAIN, "Mill::Stone#heavy",
                                  "Mill::Stone#light")
    inside = [(frames, count) for frames, count in stacks if "block in Mill::Stone#turn" in frames]
    in_place = total(inside, lambda frames: within(
        frames, "ruby_run_node", "Mill::Stone#turn", "Enumerable#each_entry", "rb_block_call",
        "rb_yield", "block in Mill::Stone#turn"))
    assert in_place >= 0.99 * total(inside) > 0, inside
    assert not total(inside, lambda frames: "[anon]" in frames)
    return inside


@pytest.mark.parametrize("version", scripted.versions(runtimes.RUBIES, USUAL))
def test_split(spawn, version):
    check_split(spawn, ruby(version))


# conda-forge's 3.2 is built without YJIT.
@pytest.mark.parametrize("version", scripted.versions(("3.1", "3.3", "3.4", "4.0"), USUAL, "3.1"))
def test_split_with_yjit(spawn, version):
    inside = check_split(spawn, ruby(version, "--yjit"))
    if version != "3.1":  # which has no symbol to tell that by
        compiled = total(inside, lambda frames: within(frames, "rb_yield", "rb_vm_exec") and
                         not within(frames, "rb_yield", "vm_exec_core"))
        assert compiled >= 0.9 * total(inside)


@pytest.mark.parametrize("version", scripted.versions(runtimes.RUBIES, USUAL))
def test_a_recorded_command(version):
    support.record("--symbols", "names", "--", *ruby(version), "squeeze", 0.4)
    assert_callers_above_deflate()


def test_a_stripped_interpreter_in_other_namespaces():
    support.require_root()
    program, *arguments = ruby("4.0")
    support.run(support.tool("strip"), "-o", "stripped", program.parents[1] / "lib/libruby.so.4.0")
    Path("hidden").mkdir()
    script = ('mount -t tmpfs none hidden && cp stripped hidden/libruby.so.4.0 && '
              'LD_PRELOAD=$PWD/hidden/libruby.so.4.0 LD_LIBRARY_PATH=${0%/*}/../lib '
              'RUBYLIB=$(echo ${0%/*}/../lib/ruby/4.0.0/*-linux) exec "$0" "$@"')
    support.record("--", support.tool("unshare"), "--mount", "--pid", "--fork", "sh", "-c", script,
                   program, *arguments, "squeeze", 0.4)
    assert_callers_above_deflate()
    assert not total(samples(), lambda frames: "vm_exec_core" in frames)


@pytest.mark.alone
def test_short_lived_children():
    support.record("--", *ruby("3.1"), "forks", 0.06)
    assert_callers_above_deflate()


def without_class(label):
    return re.sub(r"[\w:]+[#.](?=\S+$)", "", label)


@pytest.mark.parametrize("version", scripted.versions(runtimes.RUBIES, USUAL))
def test_sleeping_threads_agree_with_their_own_backtraces(spawn, version):
    scripted.check_blocked(spawn, [*ruby(version), "poses"], ("<main>", "Object#poses", "read"))
    stacks = [frames for frames, _ in samples()]
    # The C library that comes with Debian 13's Ruby has no debug file to name these two.
    for frames in stacks if version == "3.3-cet" else []:
        if all(name.startswith("libc.so.6+") for name in frames[:2]):
            frames[:2] = "clone3", "start_thread"

    def stack_of(name):
        found, = {tuple(frames) for frames in stacks if name in frames}
        return found

    long_name = "Größe.a_method_with_a_name_that_is_too_long_to_be_kept_in_the_object_itself"
    assert within(stack_of(long_name), "start_thread", long_name, "rescue in " + long_name,
                  "block in <class:Größe>", "Größe#大小", "Greeting#greet", "Array#map",
                  "block (2 levels) in Greeting#greet", "Object#rest", "Kernel#sleep")
    assert within(stack_of("Late#evaluate"), "Late#evaluate", "Kernel#eval", "Object#rest")
    assert within(stack_of("Object#guarded"), "Thread::Mutex#synchronize",
                  "block in Object#guarded", "Kernel#catch", "rb_catch_obj",
                  "block (2 levels) in Object#guarded", "Array#sort", "rb_ary_sort_bang",
                  "block (3 levels) in Object#guarded")
    fiber = stack_of("Object#in_fiber")
    assert within(fiber, "block in Object#outside_fiber", "Enumerable#sort_by", "rb_block_call",
                  "block in Object#in_fiber") and "[partial]" not in fiber
    deep, too_deep = sorted({tuple(each) for each in stacks if "Object#descend" in each}, key=len)
    assert is_whole(deep) and deep.count("Object#descend") == 901
    assert too_deep[:2] == ("[partial]", "Object#descend") and "Kernel#sleep" in too_deep

    # Ruby gives a C function its caller's line, and we give it none. So each place is taken once.
    # From 3.4 on it shows a rescue clause in place of its method, and an eval as its caller.
    def places(frames):
        callees = [label for label, _, _ in frames[1:]] + [""]
        kept = [(without_class(label).removeprefix("rescue in "), file, line)
                for (label, file, line), callee in zip(frames, callees)
                if not file.startswith("<internal:") and not callee.startswith("rescue in ")]
        return {(file, line) for _, file, line in kept}, {label for label, _, _ in kept}

    ours = [places(frames) for frames, _ in stacks_with_lines()]
    backtraces = [each[::-1] for each in json.loads(Path("poses.json").read_text())
                  if len(each) < 1000]
    assert len(backtraces) == 6
    for lines, labels in map(places, backtraces):
        assert any(lines == our_lines and our_labels <= labels | {"<compiled>"}
                   for our_lines, our_labels in ours), (lines, labels, ours)


@pytest.mark.parametrize("version", scripted.versions(runtimes.RUBIES, USUAL))
def test_code_that_is_freed_and_replaced(version):
    support.record("--", *ruby(version), "churn", 0.7)
    seen = set()
    for frames, text in stacks_with_lines():
        for name, file, line in frames:
            if name.startswith("made_") and "Zlib.deflate" in text:
                number = int(name.removeprefix("made_"))
                assert (number % 2, file, line) == (0, "made.rb", number + 1)
                seen.add(number)
    assert len(seen) > 15


@pytest.mark.in_turn
def test_stacks_of_traced_calls(spawn):
    target = waiting(spawn, *ruby("3.1"), "patient", 0.2)
    with recording("--pid", target.pid, "-f", "libz.so*:deflateEnd", "--threshold", 0, "--stacks"):
        go(target)
    calls = [event for event in support.exported("tracectl.trace") if event["kind"] == "call"]
    assert calls and all(within(call["stack"], *CALLERS[:-1]) for call in calls)


def test_the_stack_of_a_crash(daemon, spawn):
    target = waiting(spawn, *ruby("3.1"), "crash")
    daemon.ctl("start", "--name", "x", "--pid", target.pid, "--trigger", "crash", "--flush",
               "interval=100ms", "-o", "x")
    support.wait_for(lambda: any("Object#crash" in frames for frames, _ in samples("x")),
                     "a first sample")
    target.send_signal(signal.SIGTRAP)
    wait_for_state(daemon, "x", "finalized")
    crash, = (event for event in support.exported("x") if event["kind"] == "crash")
    assert within(crash["stack"], "Object#crash", "Array#each", "block in Object#crash")


def test_an_unknown_version_gets_native_frames_and_one_notice():
    twice = '"$@" -e "$0"; "$@" -e "$0"'
    work = "def tally; 3_000_000.times { }; end; tally"
    result = support.record("--", shutil.which("sh"), "-c", twice, work,
                            support.available(runtimes.ruby, "2.7"), "--disable-gems")
    assert result.stderr.count("is Ruby 2.7, so") == 1
    assert total(samples(), lambda frames: "ruby_run_node" in frames) > 20
    assert not total(samples(), lambda frames: "Object#tally" in frames)
