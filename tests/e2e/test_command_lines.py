"""Each process's command line, parent, start and end."""
import gzip
import os
import zlib
from pathlib import Path

import pytest

import support
from sampled import go, recording, waiting

pytestmark = pytest.mark.together

SECRET = "--password=correct-horse"


def processes(*traces):
    return support.query("info", *traces)["processes"]


def inflated(path):
    """The bodies of a trace's chunks."""
    return b"".join(zlib.decompressobj().decompress(chunk[36:])
                    for chunk in Path(path).read_bytes().split(b"\xf7CK\x9d")[1:])


@pytest.mark.guest
def test_children_that_live_for_a_moment_have_theirs():
    odd = ["", "two words", "line\nbreak", "café", "'\"\\"]
    script = 'for i in 1 2 3 4 5; do /bin/true $i "$@"; done; :'
    support.record("--", "sh", "-c", script, "sh", *odd)
    (shell,) = (p for p in processes() if p["command"] == ["sh", "-c", script, "sh", *odd]
                and p["parent"] not in {p["pid"] for p in processes()})
    children = sorted((p for p in processes() if p["name"] == "true" and p["command"]),
                      key=lambda process: process["start_ns"])
    assert [child["command"] for child in children] == [
        ["/bin/true", str(number), *odd] for number in range(1, 6)]
    assert {child["parent"] for child in children} == {shell["pid"]}
    times = [shell["start_ns"], *(c[key] for c in children for key in ("start_ns", "end_ns")),
             shell["end_ns"]]
    assert times == sorted(times)


def test_a_process_that_is_running_has_its_own_and_no_end(spawn):
    target = spawn("sh", "-c", "sleep 1000 & wait", SECRET)
    support.record("--pid", target.pid, "--no-children", "--duration", "50ms")
    (found,) = processes()
    assert (found["command"], found["parent"], found["end_ns"]) == (target.args, os.getpid(), None)
    for child in Path(f"/proc/{target.pid}/task/{target.pid}/children").read_text().split():
        os.kill(int(child), 9)


def test_one_past_the_limit_is_cut_and_says_so():
    for length, is_cut in (8192, False), (8193, True):
        argument = "x" * (length - len("/bin/true") - 2)
        support.record("--", "/bin/true", argument)
        (found,) = (process for process in processes() if process["command"])
        assert found["command"] == ["/bin/true", argument]
        assert found.get("command_cut", False) == is_cut


def test_they_can_be_turned_off(spawn):
    for choice in "off", "on":
        target = waiting(spawn, "sh", "-c", f"echo ready; read x; /bin/true {SECRET}; :", SECRET)
        with recording("--pid", target.pid, "--command-lines", choice, output=choice):
            go(target)
        assert (SECRET.encode() in inflated(choice)) == (choice == "on")
    assert {process["command"] for process in processes("off")} == {None}


def test_those_of_many_running_processes_are_read_by_one_thread(spawn, monkeypatch):
    """A thread for each makes a start take a minute where there are thousands, and no idle CPU."""
    support.require_root()
    monkeypatch.setenv("LSAN_OPTIONS", "detect_leaks=0")  # it cannot work under ptrace
    horde = waiting(spawn, support.workload("horde.c"), 300)
    support.run(support.tool("strace"), "-f", "-e", "trace=clone,clone3", "-o", "clones",
                support.TRACECTL, "record", "--pid", horde.pid, "--duration", "10ms", "-o",
                "tracectl.trace")
    assert [process["command"] for process in processes()] == [horde.args] * 301
    assert 0 < Path("clones").read_text().count("CLONE_THREAD") < 100


def test_the_formats_that_are_pushed_have_none():
    support.record("--clock", "wall", "--", "sh", "-c", "sleep 0.1; :", SECRET)
    assert any(SECRET in (process["command"] or []) for process in processes())
    for form in "pprof", "otlp":
        support.tracectl("export", "--format", form, "-o", form)
        data = Path(form).read_bytes()
        data = gzip.decompress(data) if data.startswith(b"\x1f\x8b") else data
        assert b"sleep" in data and SECRET.encode() not in data


@pytest.mark.guest_only
def test_a_whole_host_has_them_only_if_asked(spawn):
    target = spawn("sleep", "1000")
    support.record("--all", "--duration", "100ms")
    assert {process["command"] for process in processes()} == {None}
    support.record("--all", "--duration", "100ms", "--command-lines", "on")
    assert target.args in [process["command"] for process in processes()]
