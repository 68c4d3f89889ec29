"""gdb and probes in one process, or in one file."""
import subprocess
from pathlib import Path

import pytest

import calls
import probed
import support

pytestmark = pytest.mark.alone


class Gdb:
    """Has a breakpoint on the first byte of step_1, where the probe is too."""

    def __init__(self, spawn, puppet):
        self.puppet = puppet
        self.process = spawn(support.tool("gdb"), "--quiet", "--nx", "--readnever",
                             "--init-eval-command=set auto-solib-add off",
                             "--init-eval-command=set breakpoint always-inserted on",
                             "--pid", puppet.pid, "--eval-command=break *step_1", text=True,
                             stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                             stderr=subprocess.STDOUT)
        self.expect("Breakpoint 1 at")

    def expect(self, text):
        lines = []
        while text not in (line := self.process.stdout.readline()):
            assert line, lines
            lines.append(line)

    def tell(self, command):
        self.process.stdin.write(command + "\n")
        self.process.stdin.flush()

    def stop_in_a_call(self):
        """The second call would answer first if the breakpoint did not fire."""
        self.puppet.process.stdin.write("call 1\ncall 2\n")
        self.puppet.process.stdin.flush()
        self.tell("tbreak *step_2\ncontinue\nprint $pc == step_1")
        self.expect("$1 = ")
        self.tell("print $1 ? 4711 : 0")
        assert "4711" in self.process.stdout.readline()

    def leave(self):
        self.tell("detach\nquit")
        assert self.process.wait(support.PATIENCE) == 0
        for _ in range(2):
            assert self.puppet.process.stdout.readline(), "the program has died"


@pytest.fixture
def attach_gdb(spawn):
    """Ends gdb before its process, which could not be waited for while gdb holds it."""
    attached = []

    def attach(puppet):
        attached.append(Gdb(spawn, puppet))
        return attached[-1]

    yield attach
    for gdb in attached:
        gdb.process.kill()


@pytest.fixture
def program():
    return probed.private_copy(support.workload("on_demand.c"))


def start(daemon, mode, *options):
    daemon.ctl("start", "--name", "c", "--mode", mode, "-f", "step_1", "-f", "step_3",
               "-o", "tracectl.trace", *options)


def wait_for_probes(daemon, puppet, program):
    support.wait_for(lambda: probed.has_breakpoint(puppet.pid, program, "step_3"), "the probes")
    support.wait_for(lambda: probed.is_done_attaching(daemon.process), "their program")


@pytest.mark.guest
@pytest.mark.parametrize("mode, options", [("trace", ["--no-children"]), ("coverage", [])],
                         ids=["trace-tied", "coverage-file-wide"])
def test_a_debugger_that_attaches_and_outlasts_the_capture(spawn, daemon, attach_gdb, program, mode,
                                                           options):
    puppet = probed.Puppet(spawn, program)
    start(daemon, mode, "--pid", puppet.pid, *options)
    assert probed.has_breakpoint(puppet.pid, program, "step_1")
    gdb = attach_gdb(puppet)
    gdb.stop_in_a_call()
    daemon.ctl("stop", "c")
    gdb.leave()
    assert puppet.do("call 1") == 0
    puppet.finish()
    assert probed.gaps() == {(puppet.pid, "on_demand", "debugger")}


@probed.TRACE_IN_GUESTS
def test_a_debugger_that_is_there_first_and_leaves_first(spawn, daemon, attach_gdb, program, mode):
    puppet, other = probed.Puppet(spawn, program), probed.Puppet(spawn, program)
    gdb = attach_gdb(puppet)
    start(daemon, mode, "--pid", puppet.pid, "--pid", other.pid)
    assert probed.has_breakpoint(other.pid, program, "step_3")
    assert not probed.has_breakpoint(puppet.pid, program, "step_3")
    gdb.stop_in_a_call()
    gdb.leave()
    wait_for_probes(daemon, puppet, program)
    puppet.do("call 3")
    daemon.ctl("stop", "c")
    assert probed.seen(mode) == {"step_3"}
    assert probed.gaps() == {(puppet.pid, "on_demand", "debugger")}
    assert not calls.breakpoints(puppet.pid, program)
    puppet.finish()


def test_the_probes_of_other_processes_do_not_swallow_its_breakpoints(spawn, daemon, attach_gdb,
                                                                      program):
    puppet, other = probed.Puppet(spawn, program), probed.Puppet(spawn, program)
    start(daemon, "trace", "--pid", puppet.pid, "--pid", other.pid, "--no-children")
    gdb = attach_gdb(puppet)
    gdb.stop_in_a_call()
    gdb.leave()
    for each in (puppet, other):
        wait_for_probes(daemon, each, program)
    daemon.ctl("stop", "c")
    assert puppet.do("call 1") == 0
    assert probed.gaps() == {(each.pid, "on_demand", "debugger") for each in (puppet, other)}


def test_a_debugger_on_a_stranger_that_has_file_wide_probes(spawn, daemon, attach_gdb, program):
    start(daemon, "trace", "--pid", probed.Puppet(spawn, program).pid)
    stranger = probed.Puppet(spawn, program)
    assert probed.has_breakpoint(stranger.pid, program, "step_1")
    gdb = attach_gdb(stranger)
    gdb.stop_in_a_call()
    daemon.ctl("stop", "c")
    gdb.leave()
    assert stranger.do("call 1") == 0


def test_a_stranger_that_a_debugger_starts(spawn, daemon, program):
    target = probed.Puppet(spawn, program)
    start(daemon, "trace", "--pid", target.pid)
    assert probed.has_breakpoint(target.pid, program, "step_1")
    Path("input").write_text("call 1\ncall 1\n")
    result = support.run(support.tool("gdb"), "--batch", "--nx", "-ex", "break *step_1",
                         "-ex", "run < input", "-ex", "delete", "-ex", "continue", program)
    assert "Breakpoint 1, " in result.stdout and "exited normally" in result.stdout
