"""CPython's frames among the native ones."""
import json
import re
import shutil
from pathlib import Path

import pytest

import readers
import scripted
import support
from sampled import go, is_whole, recording, samples, total, waiting, within

DEBIAN = "/usr/bin/python3"
SCRIPT = support.WORKLOADS / "python_stacks.py"
EVALUATOR = "_PyEval_EvalFrameDefault"
CALLERS = ("<module>", "squeeze", "busy", "Packer.pack")


def from_conda(version):
    return support.conda_prefix(f"python={version}") / "bin" / "python3"


@pytest.fixture(params=[pytest.param("3.11", marks=pytest.mark.guest), "3.12", "3.13"])
def python(request):
    return DEBIAN if request.param == "3.11" else from_conda(request.param)


def assert_callers_above_deflate():
    stacks = [(frames, count) for frames, count in samples() if "deflate" in frames]
    right = total(stacks, lambda frames: is_whole(frames) and within(frames, *CALLERS, "deflate"))
    assert right >= 0.99 * total(stacks) >= 100, stacks


def stacks_with_lines():
    """Each distinct stack as pprof shows it, outermost first: (function, file, line) or a name."""
    support.tracectl("export", "tracectl.trace", "--format", "pprof", "-o", "profile")
    stacks = []
    for trace in re.split(r"^-+\+-+\n", readers.pprof("profile", "-traces", "-lines"), flags=re.M):
        frames = re.findall(r"^(?: {13}| *[\d.]+\w*   )(\S+)(?: (\S+\.py|<string>):(\d+))?",
                            trace, re.M)
        stacks.append([(name, file, int(line)) if file else name
                       for name, file, line in reversed(frames)])
    return stacks


def interpreted(stack):
    return [frame for frame in stack if isinstance(frame, tuple)]


def test_a_known_split(spawn, python):
    scripted.check_split(spawn, [python, "-IS", SCRIPT, "split"], ("<module>", "split", "middle"),
                         "heavy", "light")


def test_blocked_time(spawn, python):
    scripted.check_blocked(spawn, [python, "-IS", SCRIPT, "pose"], ("pose", "readers", "read"))


def test_callers_of_zlib(python):
    support.record("--symbols", "names", "--", python, "-IS", SCRIPT, "squeeze", 0.6)
    assert_callers_above_deflate()


@pytest.mark.parametrize("linking", [
    ["-l:libpython3.11.so.1"],
    ["-no-pie", "-rdynamic", "-l:libpython3.11.a", "-lm", "-lz", "-lexpat"],
], ids=["libpython", "static-under-another-name"])
def test_an_embedded_interpreter(daemon, spawn, linking):
    target = waiting(spawn, support.workload("embed_python.c", *linking), "-IS", SCRIPT, "patient",
                     0.4)
    daemon.ctl("start", "--name", "x", "--pid", target.pid, "--clock", "wall", "--flush",
               "interval=100ms", "-o", "tracectl.trace")
    support.wait_for(samples, "a first stack, by which it is recognised")
    go(target)
    target.wait()
    daemon.ctl("stop", "x")
    assert_callers_above_deflate()


def test_in_other_namespaces():
    support.require_root()
    Path("hidden").mkdir()
    script = ("mount -t tmpfs none hidden && cp $0 hidden/python3 && "
              "exec hidden/python3 -IS $1 squeeze 0.4")
    support.record("--", support.tool("unshare"), "--mount", "--pid", "--fork", "sh", "-c", script,
                   DEBIAN, SCRIPT)
    assert_callers_above_deflate()


def test_short_lived_children():
    support.record("--", DEBIAN, "-IS", SCRIPT, "forks", 0.03)
    assert_callers_above_deflate()


def test_interpreters_that_start_each_other():
    run = ("import subprocess, sys\n"
           "for python in sys.argv[2:] * 3:\n"
           "    subprocess.run([python, '-IS', sys.argv[1], 'squeeze', '0.05'])")
    support.record("--", DEBIAN, "-ISc", run, SCRIPT, DEBIAN, from_conda("3.13"))
    assert_callers_above_deflate()


def record_poses(spawn, python):
    target = waiting(spawn, python, "-IS", SCRIPT, "poses")
    tasks = list(Path(f"/proc/{target.pid}/task").iterdir())
    support.wait_for(lambda: sum("sleep" in (task / "wchan").read_text() for task in tasks) == 6,
                     "the threads to rest")
    support.record("--pid", target.pid, "--clock", "wall", "--symbols", "names",
                   "--duration", "200ms")
    return target


def test_order_among_native_frames(spawn, python):
    record_poses(spawn, python)
    stacks = [frames for frames, _ in samples()]
    callback, = (frames for frames in stacks if "sort_in_c" in frames)
    assert is_whole(callback)
    assert within(callback, "start_thread", EVALUATOR, "Thread.run", "sort_in_c", "ffi_call",
                  "qsort_r", EVALUATOR, "sort_in_c.<locals>.compare", "rest", "clock_nanosleep")
    assert any(within(frames, "Größe.__init__", EVALUATOR, "Größe.大小", "rest") for frames in stacks)
    deep, too_deep = sorted((frames for frames in stacks if "descend" in frames), key=len)
    assert is_whole(deep) and deep.count("descend") == 901
    assert too_deep[:2] == ["[partial]", "descend"] and too_deep.count("descend") == 1022
    assert within(too_deep, "descend", "rest", "clock_nanosleep")


def test_code_inlined_into_the_interpreter_is_below_the_python_frames():
    code = "def tally():\n  s = 0\n  for i in range(8000000): s += i % 7\ntally()"
    support.record("--", from_conda("3.12"), "-ISc", code)
    stacks = [(frames, count) for frames, count in samples() if "tally" in frames]
    assert {frames[frames.index("<module>") - 1] for frames, _ in stacks} == {EVALUATOR}
    assert total(stacks, lambda frames: within(frames, "tally", "_PyLong_Add")) > 0


@pytest.mark.parametrize("version", ["3.11", "3.12", "3.13"])
def test_frames_agree_with_py_spy(spawn, version):
    py_spy = support.conda_prefix("py-spy", dependencies=False) / "bin" / "py-spy"
    target = record_poses(spawn, DEBIAN if version == "3.11" else from_conda(version))
    threads = json.loads(support.run(py_spy, "dump", "--json", "--pid", target.pid).stdout)
    theirs = {tuple((frame["name"], frame["filename"], frame["line"])
                    for frame in reversed(thread["frames"]))
              for thread in threads if len(thread["frames"]) < 1000}
    # py-spy gives plain names, where we give qualified ones.
    ours = {tuple((name.rsplit(".", 1)[-1], file, line) for name, file, line in frames)
            for frames in map(interpreted, stacks_with_lines()) if 0 < len(frames) < 1000}
    assert ours == theirs and len(ours) == 6


@pytest.mark.parametrize("version", ["3.11", "3.13"])
def test_code_that_is_freed_and_replaced(version):
    support.record("--", DEBIAN if version == "3.11" else from_conda(version), "-IS", SCRIPT,
                   "churn", 0.7)
    seen = set()
    for stack in stacks_with_lines():
        for name, file, line in interpreted(stack):
            if name.startswith("made_") and "deflate" in stack:
                number = int(name.removeprefix("made_"))
                assert (number % 2, file, line) == (0, "<string>", number + 2)
                seen.add(number)
    assert len(seen) > 15


def test_stacks_of_traced_calls(spawn):
    target = waiting(spawn, DEBIAN, "-IS", SCRIPT, "patient", 0.2)
    with recording("--pid", target.pid, "-f", "libz.so*:deflateEnd", "--threshold", 0, "--stacks"):
        go(target)
    text = support.tracectl("export", "tracectl.trace", "--format", "jsonl").stdout
    calls = [event for event in map(json.loads, text.splitlines()) if event["kind"] == "call"]
    assert calls and all(within(call["stack"], "patient", "Packer.pack") for call in calls)


def test_an_unknown_version_gets_native_frames_and_one_notice():
    twice = '"$0" -IS "$1" squeeze 0.1; "$0" -IS "$1" squeeze 0.1'
    result = support.record("--", shutil.which("sh"), "-c", twice, from_conda("3.10"), SCRIPT)
    assert result.stderr.count("is a Python before 3.11") == 1
    stacks = samples()
    assert total(stacks, lambda frames: within(frames, EVALUATOR, "deflate")) > 50
    assert not total(stacks, lambda frames: "squeeze" in frames)
