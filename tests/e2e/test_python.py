"""CPython's frames among the native ones."""
import json
import re
import shutil
from pathlib import Path

import pytest

import scripted
import support
from harness import runtimes
from sampled import go, is_whole, recording, samples, total, waiting, within

pytestmark = pytest.mark.together

DEBIAN = "/usr/bin/python3"
SCRIPT = support.WORKLOADS / "python_stacks.py"
EVALUATOR = "_PyEval_EvalFrameDefault"
CALLERS = ("<module>", "squeeze", "busy", "Packer.pack")


def interpreter(version):
    return support.available(runtimes.python, version)


@pytest.fixture(params=scripted.versions(runtimes.PYTHONS, ("3.10", "3.14t", "3.15"), guest="3.11"))
def version(request):
    return request.param


def named(version, *names):
    """Before 3.11, code has no qualified name."""
    return [name.rsplit(".", 1)[-1] if version == "3.10" else name for name in names]


def assert_callers_above_deflate(version=None):
    stacks = [(frames, count) for frames, count in samples() if "deflate" in frames]
    chain = named(version, *CALLERS, "deflate")
    right = total(stacks, lambda frames: is_whole(frames) and within(frames, *chain))
    assert right >= 0.99 * total(stacks) >= 100, stacks


def stacks_with_lines():
    return scripted.stacks_with_lines(r"\S+\.py|<string>")


def interpreted(stack):
    return [frame for frame in stack if isinstance(frame, tuple)]


def test_a_known_split(spawn, version):
    scripted.check_split(spawn, [interpreter(version), "-IS", SCRIPT, "split"],
                         ("<module>", "split", "middle"), "heavy", "light")


def test_blocked_time(spawn, version):
    scripted.check_blocked(spawn, [interpreter(version), "-IS", SCRIPT, "pose"],
                           ("pose", "readers", "read"))


def test_callers_of_zlib(version):
    support.record("--symbols", "names", "--", interpreter(version), "-IS", SCRIPT, "squeeze",
                   2.5 if support.IN_GUEST else 0.6)
    assert_callers_above_deflate(version)


@pytest.mark.parametrize("linking", [
    [f"-l:libpython{runtimes.DEBIAN_PYTHON}.so.1"],
    # Debian 13's archive lacks the code of SHA-2, which nothing here uses.
    ["-no-pie", "-rdynamic", f"-l:libpython{runtimes.DEBIAN_PYTHON}.a", "-lm", "-lz", "-lexpat",
     "-Wl,--unresolved-symbols=ignore-in-object-files"],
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


@pytest.mark.alone
def test_short_lived_children():
    support.record("--", DEBIAN, "-IS", SCRIPT, "forks", 0.03)
    assert_callers_above_deflate()


@pytest.mark.alone
def test_interpreters_that_start_each_other():
    run = ("import subprocess, sys\n"
           "for python in sys.argv[2:] * 3:\n"
           "    subprocess.run([python, '-IS', sys.argv[1], 'squeeze', '0.05'])")
    support.record("--", DEBIAN, "-ISc", run, SCRIPT, DEBIAN, interpreter("3.13"))
    assert_callers_above_deflate()


def record_poses(spawn, python):
    target = waiting(spawn, python, "-IS", SCRIPT, "poses")
    tasks = list(Path(f"/proc/{target.pid}/task").iterdir())
    support.wait_for(lambda: sum(bool(re.search("sleep|select|poll", (task / "wchan").read_text()))
                                 for task in tasks) == 6, "the threads to rest")
    support.record("--pid", target.pid, "--clock", "wall", "--symbols", "names",
                   "--duration", "200ms")
    return target


def test_order_among_native_frames(spawn, version):
    record_poses(spawn, interpreter(version))
    stacks = [frames for frames, _ in samples()]
    callback, = (frames for frames in stacks if "sort_in_c" in frames)
    assert is_whole(callback)
    sleep = "select" if version == "3.10" else "clock_nanosleep"
    assert within(callback, *named(version, "start_thread", EVALUATOR, "Thread.run", "sort_in_c",
                                   "ffi_call", "qsort_r", EVALUATOR, "sort_in_c.<locals>.compare",
                                   "rest", sleep))
    assert any(within(frames, *named(version, "Größe.__init__", EVALUATOR, "Größe.大小", "rest"))
               for frames in stacks)
    recursions = sorted((frames for frames in stacks if "descend" in frames), key=len)
    if version == "3.10":  # each call is several native ones too, and there is a limit to those
        assert recursions
        assert all(frames[0] == "[partial]" and frames.count("descend") > 200
                   and within(frames, "descend", "rest", sleep) for frames in recursions)
        return
    deep, too_deep = recursions
    assert is_whole(deep) and deep.count("descend") == 901
    assert too_deep[:2] == ["[partial]", "descend"] and too_deep.count("descend") == 1022
    assert within(too_deep, "descend", "rest", "clock_nanosleep")


def test_code_inlined_into_the_interpreter_is_below_the_python_frames():
    code = "def tally():\n  s = 0\n  for i in range(8000000): s += i % 7\ntally()"
    support.record("--", interpreter("3.12"), "-ISc", code)
    stacks = [(frames, count) for frames, count in samples() if "tally" in frames]
    assert {frames[frames.index("<module>") - 1] for frames, _ in stacks} == {EVALUATOR}
    assert total(stacks, lambda frames: within(frames, "tally", "_PyLong_Add")) > 0


@pytest.mark.parametrize("version", ["3.10", "3.11", "3.12", "3.13", "3.14"])
def test_frames_agree_with_py_spy(spawn, version):
    py_spy = support.conda_prefix("py-spy", dependencies=False) / "bin" / "py-spy"
    target = record_poses(spawn, interpreter(version))
    threads = json.loads(support.run(py_spy, "dump", "--json", "--pid", target.pid).stdout)
    deepest = 200 if version == "3.10" else 1000
    theirs = {tuple((frame["name"], frame["filename"], frame["line"])
                    for frame in reversed(thread["frames"]))
              for thread in threads if len(thread["frames"]) < deepest}
    # py-spy gives plain names, where we give qualified ones.
    ours = {tuple((name.rsplit(".", 1)[-1], file, line) for name, file, line in frames)
            for frames in map(interpreted, stacks_with_lines()) if 0 < len(frames) < deepest}
    assert ours == theirs and len(ours) == (5 if version == "3.10" else 6)


@pytest.mark.parametrize("version", scripted.versions(runtimes.PYTHONS, ("3.11", "3.15")))
def test_code_that_is_freed_and_replaced(version):
    support.record("--", interpreter(version), "-IS", SCRIPT,
                   "churn", 0.7)
    seen = set()
    for stack in stacks_with_lines():
        for name, file, line in interpreted(stack):
            if name.startswith("made_") and "deflate" in stack:
                number = int(name.removeprefix("made_"))
                assert (number % 2, file, line) == (0, "<string>", number + 2)
                seen.add(number)
    assert len(seen) > 15


def test_lines_in_a_threads_own_copy_of_the_bytecode(spawn):
    record_poses(spawn, interpreter("3.14t"))
    line = SCRIPT.read_text().splitlines().index("    time.sleep(1000)") + 1
    assert {stack[-1] for stack in map(interpreted, stacks_with_lines()) if stack
            and stack[-1][0] == "rest"} == {("rest", str(SCRIPT), line)}


@pytest.mark.in_turn
def test_stacks_of_traced_calls(spawn):
    target = waiting(spawn, DEBIAN, "-IS", SCRIPT, "patient", 0.2)
    with recording("--pid", target.pid, "-f", "libz.so*:deflateEnd", "--threshold", 0, "--stacks"):
        go(target)
    text = support.tracectl("export", "tracectl.trace", "--format", "jsonl").stdout
    calls = [event for event in map(json.loads, text.splitlines()) if event["kind"] == "call"]
    assert calls and all(within(call["stack"], "patient", "Packer.pack") for call in calls)


def test_an_unknown_version_gets_native_frames_and_one_notice():
    twice = '"$0" -IS "$1" squeeze 0.1; "$0" -IS "$1" squeeze 0.1'
    result = support.record("--", shutil.which("sh"), "-c", twice, interpreter("3.9"), SCRIPT)
    assert result.stderr.count("is a Python before 3.10") == 1
    stacks = samples()
    assert total(stacks, lambda frames: within(frames, EVALUATOR, "deflate")) > 50
    assert not total(stacks, lambda frames: "squeeze" in frames)


THROWING = """
def catching():
    try: yield
    except ValueError: print("ready", flush=True); input()
def passing(): yield from catching()
def passing_too(): yield from passing()
def throwing():
    chain = passing_too()
    next(chain)
    yield chain.throw(ValueError())
def pulling(): yield list(throwing())
next(pulling())
"""


@pytest.mark.parametrize("version", ["3.10", "3.11", "3.13"])
def test_generators_that_an_exception_is_thrown_through(spawn, version):
    """They are callers that no call of the interpreter runs, as when a task is cancelled."""
    frames, = scripted.check_blocked(spawn, [interpreter(version), "-c", THROWING], ["catching"])
    order = ["<module>", EVALUATOR, "pulling", EVALUATOR, "throwing", EVALUATOR, "passing_too",
             "passing", "catching"]
    assert [frame for frame in frames if frame in order] == [EVALUATOR, *order]
