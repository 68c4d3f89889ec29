"""Probes that follow files: children, execs, many workers, strangers, and letting go."""
import os
import signal
import subprocess
from pathlib import Path

import pytest

import calls
import probed
import support
from calls import EXACT
from harness import descriptors

pytestmark = pytest.mark.in_turn

CHILDREN = 50


def short_children(way, *flags):
    return probed.private_copy(support.workload("short_children.c", f"-DBY_{way}", *flags))


@pytest.mark.parametrize("way, flags", [
    pytest.param("FORK", [], marks=pytest.mark.guest),
    ("SPAWN", []), ("DOUBLE_FORK", []), ("VFORK", []), ("CLONE", []), ("SYSCALL", []),
    ("FORK", ["-static"]),
], ids=["fork", "spawn", "double fork", "vfork", "clone", "syscall", "static"])
def test_every_call_of_short_lived_children_is_timed(way, flags):
    support.record("-f", "handle", *EXACT, "--", short_children(way, *flags), CHILDREN)
    assert calls.column("calls") == calls.column("recorded") == {"handle": CHILDREN}
    assert not probed.gaps()


@pytest.mark.guest
def test_coverage_sees_what_only_a_short_lived_child_runs():
    support.record("--mode", "coverage", "-f", "handle", "--", short_children("FORK"), 1)
    assert probed.ran() == {"handle"}


@pytest.mark.guest
def test_a_program_that_is_already_probed_is_probed_from_its_next_exec(spawn, daemon, cgroup):
    program = probed.private_copy(support.workload("calls_plain.c"))
    joining = ["sh", "-c", f'echo $$ > {cgroup}/cgroup.procs; exec "$0" "$@"', program]
    # A shell is a target for a moment before each exec. This one stays, so their file is known.
    calls.expect(calls.start(spawn, "sh", "-c", f'echo $$ > {cgroup}/cgroup.procs; "$0" "$@"; :',
                             program, "await", "ready"), "ready")
    daemon.ctl("start", "--name", "c", "--cgroup", cgroup, "-f", "hot_empty", *EXACT,
               "-o", "tracectl.trace")
    for _ in range(10):
        support.run(*joining, "hot", 3)
    daemon.ctl("stop", "c")
    assert calls.column("calls") == {"hot_empty": 30}
    assert not probed.gaps()


def test_a_program_that_is_named_by_its_path_is_probed_before_a_shell_first_runs_it():
    program = short_children("FORK")
    support.record("-f", f"{program}:handle", *EXACT, "--", "sh", "-c",
                   f"for i in 1 2 3; do {program} child; done")
    assert calls.column("calls") == {"handle": 3}
    assert not probed.gaps()


def start_workers(spawn, cgroup, program, count):
    server = calls.start(spawn, "sh", "-c", f'echo $$ > {cgroup}/cgroup.procs; exec "$0" {count}',
                         program)
    calls.expect(server, "ready")
    return server


def one_round(server):
    calls.proceed(server)
    calls.expect(server, "done")


@pytest.mark.alone
@probed.BOTH_MODES
def test_many_workers_take_as_few_attachments_as_two(spawn, daemon, cgroup, mode):
    program = probed.private_copy(support.workload("workers.c"))
    counts = []
    for workers in (2, 500):
        server = start_workers(spawn, cgroup, program, workers)
        daemon.ctl("start", "--name", "c", "--cgroup", cgroup, "--mode", mode, "-f", "work",
                   "-o", "tracectl.trace")
        counts.append(len(daemon.attachments()))
        one_round(server)
        daemon.ctl("stop", "c")
        support.wait_for(lambda: not daemon.attachments(), "the capture to close")
    # Some, such as those that count a process's CPU time, come and go.
    assert 0 < counts[1] < counts[0] + 10
    if mode == "trace":
        assert calls.column("calls") == {"work": 500}
    else:
        assert probed.ran() == {"work"}


@probed.TRACE_IN_GUESTS
def test_a_stranger_that_comes_later_is_rid_of_the_probes_and_no_call_is_lost(spawn, daemon, mode):
    program = probed.private_copy(support.workload("on_demand.c"))
    target = probed.Puppet(spawn, program)
    daemon.ctl("start", "--name", "c", "--pid", target.pid, "--mode", mode, "-f", "step_1",
               "-f", "step_2", "-o", "tracectl.trace")
    made = 0

    def call_until(puppet, has_probe):
        nonlocal made
        target.do("call 1")
        made += 1
        return puppet.do("call 2") == has_probe

    stranger = probed.Puppet(spawn, program)
    assert stranger.do("call 2") == 1
    support.wait_for(lambda: call_until(stranger, 0), "the probes to be tied to the target")
    support.wait_for(lambda: not calls.breakpoints(stranger.pid, program), "the last to go")
    assert probed.has_breakpoint(target.pid, program, "step_2")
    stranger.finish()
    daemon.ctl("stop", "c")
    assert probed.seen(mode) == {"step_1"} and not probed.gaps()
    assert mode == "coverage" or probed.call_counts() == {"step_1": [made]}


def test_a_stranger_may_throw_through_a_function_with_file_wide_probes(spawn, daemon, cgroup):
    library = probed.private_copy(support.workload(
        "calls_relay.c", "-shared", "-fPIC", "-Wl,-soname,librelay.so", name="librelay.so"))
    linking = [support.workload("calls_relay.c", "-shared", "-fPIC", "-Wl,-soname,librelay.so",
                                name="librelay.so")]
    here = ["env", f"LD_LIBRARY_PATH={library.parent}"]
    harmless = calls.start(spawn, *here, "sh", "-c", f'echo $$ > {cgroup}/cgroup.procs; exec "$0"',
                           support.workload("calls_relay_user.c", *linking))
    calls.expect(harmless, "ready")
    daemon.ctl("start", "--name", "c", "--cgroup", cgroup, "-f", "relay", *EXACT,
               "-o", "tracectl.trace")
    throwing = calls.start(spawn, *here,
                           support.workload("calls_relay_user.c", *linking, compiler="g++"))
    calls.expect(throwing, "ready")
    assert calls.breakpoints(throwing.pid, library)
    assert calls.finish(throwing) == calls.finish(harmless) == "done\n"
    daemon.ctl("stop", "c")
    assert calls.column("calls") == {"relay": 10}


def test_the_scope_says_whether_strangers_or_children_go_without(spawn):
    program = probed.private_copy(support.workload("on_demand.c"))
    stranger = probed.Puppet(spawn, program)
    wide = probed.recorded_puppet(spawn, program, "-f", "step_1", "--probe-scope", "file")
    assert stranger.do("call 1") == 1
    wide.do("fork")
    wide.do("call 1")
    wide.finish()
    assert probed.call_counts() == {"step_1": [1]} and not probed.gaps()
    assert any("also slow" in notice["text"] for notice in support.query("info")["notices"])
    stranger.finish()

    tied = probed.recorded_puppet(spawn, program, "-f", "step_1", "--probe-scope", "process")
    assert probed.Puppet(spawn, program).do("call 1") == 0
    child = tied.do("fork")
    tied.finish()
    assert probed.gaps() == {(child, "on_demand", "new process")}


def test_a_stranger_is_untouched_by_the_blocks_of_a_library_and_the_user_is_told_its_cost(spawn):
    query = [support.tool("sqlite3"), "-cmd", "select 'ready'"]
    installed = next(word for word in support.run("ldd", query[0]).stdout.split()
                     if word.startswith("/") and "libsqlite3" in word)
    library = probed.private_copy(installed)
    here = ["env", f"LD_LIBRARY_PATH={library.parent}"]
    target = calls.start(spawn, *here, *query)
    support.wait_for(lambda: str(library) in Path(f"/proc/{target.pid}/maps").read_text(), "it")
    support.require_root()
    recorder = spawn(support.TRACECTL, "record", "--pid", target.pid, "--mode", "coverage",
                     "--granularity", "block", "-f", "libsqlite3:*", stderr=subprocess.PIPE,
                     text=True)
    support.wait_for(Path("tracectl.trace").exists, "the capture")
    stranger = calls.start(spawn, *here, *query)
    support.wait_for(lambda: "libreadline" in Path(f"/proc/{stranger.pid}/maps").read_text(), "it")
    assert calls.breakpoints(target.pid, library) and not calls.breakpoints(stranger.pid, library)
    assert calls.finish(stranger) == "ready\n"
    recorder.terminate()
    assert "slow the start of every process" in recorder.communicate(timeout=support.PATIENCE)[1]


@pytest.mark.guest
def test_a_stranger_keeps_its_return_addresses(spawn, daemon):
    program = probed.private_copy(support.workload("spinner.c"))
    target = calls.start(spawn, program)
    calls.expect(target, "ready")
    daemon.ctl("start", "--name", "c", "--pid", target.pid, "-f", "spin", *EXACT,
               "-o", "tracectl.trace")
    stranger = calls.start(spawn, program)
    calls.expect(stranger, "ready")
    assert calls.breakpoints(stranger.pid, program)
    assert calls.finish(stranger) == "kept\n"
    assert calls.finish(target) == ("replaced\n" if calls.kernel_has_guards() else "kept\n")
    daemon.ctl("stop", "c")
    assert calls.column("recorded") == {"spin": 1}


@probed.BOTH_MODES
def test_files_are_let_go_after_their_last_process_and_probed_again_if_they_return(
        spawn, daemon, cgroup, mode):
    def held():
        return [link for link in daemon.descriptors() if link.startswith(os.getcwd() + "/mount/")]

    def run_until_probed(program, step):
        puppet = probed.Puppet(spawn, "sh", "-c", f'echo $$ > {cgroup}/cgroup.procs; exec "$0"',
                               program)
        support.wait_for(lambda: probed.has_breakpoint(puppet.pid, program, "step_3"), "its probes")
        support.wait_for(lambda: probed.is_done_attaching(daemon.process), "their program")
        assert str(program) in held()
        puppet.do(f"call {step}")
        puppet.finish()

    os.mkdir("mount")
    support.run("mount", "-t", "tmpfs", "tmpfs", "mount")
    try:
        daemon.ctl("start", "--name", "c", "--cgroup", cgroup, "--mode", mode, "-f", "app*:step_1",
                   "-f", "app*:step_2", "-f", "app*:step_3", "-o", "tracectl.trace")
        before = len(daemon.descriptors())
        programs = [probed.private_copy(support.workload("on_demand.c"), f"mount/app{number}")
                    for number in range(5)]
        for program in programs:
            run_until_probed(program, 1)
        for program in programs[1:]:
            program.unlink()
        support.wait_for(lambda: not held(), "the files to be let go")
        run_until_probed(programs[0], 2)
        support.wait_for(lambda: len(daemon.descriptors()) <= before, "their descriptors to close")
        support.wait_for(lambda: support.run("umount", "mount", status=None).returncode == 0,
                         "the mount to be free")
    finally:
        support.run("umount", "--lazy", "mount", status=None)
    daemon.ctl("stop", "c")
    assert probed.seen(mode) == {"step_1", "step_2"}
    if mode == "trace":
        assert {name: sum(counts) for name, counts in probed.call_counts().items()} == {
            "step_1": 5, "step_2": 1}


@pytest.mark.alone
def test_sigterm_ends_a_capture_that_waits_for_another(spawn):
    support.require_root()
    program = probed.private_copy(support.workload("calls_plain.c"))
    target = calls.start(spawn, program, "await", "ready")
    calls.expect(target, "ready")
    record = [support.TRACECTL, "record", "--pid", target.pid, "-f", "outer", "-o"]
    first = spawn(*record, "first.trace")
    support.wait_for(Path("first.trace").exists, "the first capture")
    first.send_signal(signal.SIGSTOP)
    second = spawn(*record, "second.trace", stderr=subprocess.PIPE, text=True)
    support.wait_for(lambda: "/sys/kernel/btf/vmlinux" in descriptors.links(second.pid).values()
                     and "LEASE" in "".join(line for line in open("/proc/locks")
                                            if f" {second.pid} " in line), "it to wait")
    second.terminate()
    assert "does not answer" not in second.communicate(timeout=support.PATIENCE)[1]
    first.send_signal(signal.SIGCONT)
    probed.stop(first)
