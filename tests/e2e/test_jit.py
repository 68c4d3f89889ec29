"""Code that a JIT compiles is named from perf-PID.map, and walked through."""
import re
import subprocess
from pathlib import Path

import pytest

from harness import debian
from naming import total, weight
from support import (PATIENCE, TRACECTL, WORKLOADS, available, folded, record, require_root,
                     tool, tracectl, wait_for, workload)

pytestmark = pytest.mark.together


def contained(program, *arguments):
    """Runs as pid 1 of its own namespace, with its own /tmp, which goes when it does."""
    script = 'exec 3<"$0" && mount -t tmpfs none /tmp && exec /proc/self/fd/3 "$@"'
    return [tool("unshare"), "--pid", "--fork", "--kill-child", "--mount-proc", "sh", "-c", script,
            program, *map(str, arguments)]


def assert_named(stacks, runner, name):
    in_runner = weight(stacks, "main", runner)
    assert weight(stacks, "main", runner, name, "work") > in_runner * 0.8 > 20


@pytest.mark.parametrize("mode", ["anonymous", "memfd"])
def test_a_growing_map_in_a_containers_own_tmp_is_followed(spawn, mode):
    require_root()
    recorder = spawn(TRACECTL, "record", "--flush", "interval=50ms", "--",
                     *contained(workload("tiny_jit.c"), mode),
                     stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    assert recorder.stdout.readline() == b"ready\n"
    wait_for(lambda: weight(folded(), "run_second"), "the first function's samples to be written")
    recorder.communicate(b"\n", timeout=PATIENCE)
    assert recorder.returncode == 0
    stacks = folded()
    for runner, name in ("run_first", "first"), ("run_second", "second <one>"), \
            ("run_third", "third"):
        assert_named(stacks, runner, name)


@pytest.mark.parametrize("mode, warning", [
    ("foreign", "belongs to another user"),
    ("stale", "older than the process"),
    ("fifo", ""),
])
def test_a_map_that_cannot_be_trusted_names_nothing(mode, warning):
    result = record("--", *contained(workload("tiny_jit.c"), mode), stdin=subprocess.DEVNULL)
    assert warning in result.stderr
    callers = [frames[frames.index("work") - 1] for frames, _ in folded() if "work" in frames]
    assert callers and all(caller == "[anon]" for caller in callers)


def test_node_has_whole_named_stacks_through_javascript_and_cxx():
    record("--", *contained(tool("node"), "--perf-basic-prof", "-e",
                            (WORKLOADS / "jit.js").read_text(), 1000))
    stacks = folded()
    compiled = [(frames, value) for frames, value in stacks
                if re.match(r"\w+:[*^+]fibonacci ", frames[-1])]
    assert total(compiled) > 50
    crossing = [(frames, value) for frames, value in compiled if frames[1] == "_start" and
                any("JsonParse" in frame for frame in frames)]
    assert total(crossing) >= total(compiled) * 0.99
    unnamed = [(frames, value) for frames, value in stacks if "[anon]" in ";".join(frames)]
    assert total(unnamed) <= total(stacks) * 0.01


def test_a_runtime_without_a_walker_gets_one_notice_and_its_generated_code_one_row():
    root = available(debian.unpacked, "bookworm", "luajit")
    script = "local n = 0 while os.clock() < 0.3 do for i = 1, 1e6 do n = (n + i) % 7 end end"
    stderr = record("--", "sh", "-c", '"$0" -e "$1" && "$0" -e "$1"', root / "usr/bin/luajit",
                    script).stderr
    assert stderr.count("do not name its LuaJIT functions; a build with -DLUAJIT_USE_PERF") == 1
    leaves = {frames[-1] for frames, _ in folded()}
    assert [leaf for leaf in leaves if leaf.startswith("[anon]")] == ["[anon]"]


def test_perl_gets_its_notice_also_in_the_report_of_a_later_file():
    notice = "do not name its Perl functions"
    stderr = record("--rotate", "200ms", "--", tool("perl"), "-e",
                    "until ((times)[0] > 1) { $n++ for 1 .. 1e5 }").stderr
    assert stderr.count(notice) == 1
    files = sorted(Path().glob("*.trace"))
    assert len(files) >= 4
    assert tracectl("report", *files[3:]).stderr.count(notice) == 1
    assert tracectl("info", *files).stdout.count(notice) == 1
