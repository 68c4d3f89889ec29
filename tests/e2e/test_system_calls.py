"""-f syscall:..."""
import os
from pathlib import Path

import pytest

import calls
import support
from calls import EXACT, MS, patterns
from support import record, tracectl
from test_stacks_32_bit import M32
from values import ask, counts_by, refusal, timeline, values_of

pytestmark = pytest.mark.in_turn


def program(*flags):
    return support.workload("system_calls.c", *flags)


@pytest.mark.parametrize("flags", [pytest.param((), marks=pytest.mark.guest), M32],
                         ids=["64-bit", "32-bit"])
def test_calls_have_times_errors_paths_and_stacks(flags):
    record("-f", "syscall:*", "--threshold", 0, "--stacks",
           *ask(sent="str(arg1, arg2)@write", received="str(arg1, result)@read"),
           "--", program(*flags))
    rows = calls.functions()
    assert rows["syscall:mkdir"]["errors"] == {"ENOENT": 200, "EEXIST": 100}
    assert rows["syscall:rt_sigsuspend"]["errors"] == {"ERESTARTNOHAND": 1}
    assert [row.get("errors") for name, row in rows.items() if name.endswith("sigreturn")] == [None]
    assert rows["syscall:clock_nanosleep"]["min_ns"] >= 50 * MS
    assert values_of("syscall:rename") == [{"path": "first", "new_path": "second", "result": 0}]
    assert values_of("syscall:write") == [{"sent": "saved", "result": 5}]
    assert values_of("syscall:read")[-1] == {"received": "saved", "result": 5}
    assert values_of("syscall:mkdir")[0] == {"path": "second", "error": "EEXIST"}
    found = timeline()
    # Nothing of the command's time as a copy of tracectl, but the call that ends that.
    assert (found[0]["name"], found[0]["values"]["path"]) == ("syscall:execve",
                                                              str(program(*flags)))
    assert found[-1]["name"] == "syscall:exit_group"
    assert not any(call["unwound"] or call["unfinished"] for call in found)
    stack = next(call["stack"] for call in found if call["name"] == "syscall:write")
    assert stack[0] == "_start" and "save" in stack
    assert "200 ENOENT, 100 EEXIST" in tracectl("report", "--top", 0).stdout


def test_short_ones_are_counted_by_error_and_by_path():
    record(*patterns("syscall:mk*", "syscall:link"), "--exclude", "syscall:mknod*",
           "--threshold", "1h", "--", program())
    assert {name: row["calls"] for name, row in calls.functions().items()} == {
        "syscall:mkdir": 300, "syscall:link": 0}
    assert timeline() == []
    assert calls.functions()["syscall:mkdir"]["errors"] == {"ENOENT": 200, "EEXIST": 100}
    assert counts_by("error", "syscall:mkdir") == {"ENOENT": 200, "EEXIST": 100}
    assert counts_by("path", "syscall:mkdir") == {"absent/folder": 200, "second": 100}


@pytest.mark.guest
def test_they_nest_in_traced_functions_and_those_of_the_probes_are_not_among_them():
    record(*patterns("save", "syscall:*"), *EXACT, "--", program())
    found = timeline()
    first = next(index for index, call in enumerate(found) if call["name"] == "save")
    assert calls.outline(found[first:first + 5]) == [
        (0, "save"), (1, "syscall:openat"), (1, "syscall:write"), (1, "syscall:close"),
        (0, "syscall:rename")]
    assert found[first]["self_ns"] == found[first]["duration_ns"] - sum(
        call["duration_ns"] for call in found[first + 1:first + 4])


def test_the_path_of_a_childs_exec_is_read_though_its_page_is_not_mapped():
    record("-f", "syscall:execve", "--", program(), "exec")
    assert [values["path"] for values in values_of("syscall:execve")] == [str(program()),
                                                                          "/bin/true"]


def test_a_blocked_call_is_shown_and_its_process_is_never_stopped(daemon, spawn):
    os.mkfifo("fifo")
    target = calls.start(spawn, program(), "blocked")
    calls.expect(target, "ready")
    daemon.ctl("start", "--name", "x", "-o", "x", "--pid", target.pid, "-f", "syscall:open*")
    calls.proceed(target)
    calls.expect(target, "opening")
    proc = Path(f"/proc/{target.pid}")
    support.wait_for(lambda: (proc / "syscall").read_text().startswith("257 "), "the open")
    assert "TracerPid:\t0\n" in (proc / "status").read_text()
    attached = daemon.attachments()
    daemon.ctl("pause", "x")
    assert len(daemon.attachments()) == len(attached) - 2
    daemon.ctl("stop", "x")
    assert [(call["unfinished"], call["values"]) for call in timeline("x")] == [
        (True, {"path": "fifo"})]


def test_refusals():
    command = ["--", program()]
    assert "did you mean 'syscall:openat'?" in refusal("-f", "syscall:opnat", *command)
    assert "only arg0 to arg5 and result" in refusal("-f", "syscall:read", *ask(x="fd"), *command)
    assert "does nothing for system calls" in refusal("-f", "syscall:*", "--max-overhead", 5,
                                                      *command, status=2)
    sampling = ["--mode", "sampling", *ask(x="arg0")]
    assert "choose probes" in refusal(*sampling, *command, status=2)
    assert "choose probes" not in refusal(*sampling, "-f", "syscall:*", *command, status=2)
    assert not Path("second").exists()


def test_those_of_a_commands_other_threads_count():
    support.record("-f", "syscall:getpgrp", "--", "/usr/bin/python3", "-c",
                   "import os, threading; threading.Thread(target=os.getpgrp).start()")
    assert [row["calls"] for row in support.query("report")["trace"]["functions"]] == [1]
