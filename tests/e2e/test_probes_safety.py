"""Breakpoints where nobody wanted them, and locks that nobody should be able to hold."""
import fcntl
import os
import shutil
import signal
from pathlib import Path

import pytest

import calls
import probed
import support
from captures import assert_refused

pytestmark = pytest.mark.in_turn


@pytest.mark.parametrize("mode", [pytest.param(["--exits", "safe"], marks=pytest.mark.guest),
                                  ["--mode", "coverage"]], ids=["trace", "coverage"])
def test_a_child_that_is_not_traced_loses_the_breakpoints_that_it_inherits(spawn, mode):
    program = support.workload("on_demand.c")
    puppet = probed.recorded_puppet(spawn, program, *mode, "-f", "step_1", "--no-children")
    inherited = calls.breakpoints(puppet.pid, program)
    child = puppet.do("fork")
    support.wait_for(lambda: not calls.breakpoints(child, program), "the child to be let go")
    assert inherited and calls.breakpoints(puppet.pid, program) == inherited
    puppet.finish()


@pytest.mark.parametrize("arguments, variables, cause", [
    (["--use-largepages=on"], {}, "--use-largepages"),
    ([], {"NODE_OPTIONS": "--trace-gc --use-largepages=silent"}, "NODE_OPTIONS"),
    ([], {"HUGETLB_ELFMAP": "RW"}, "HUGETLB_ELFMAP"),
    (["--use-largepages=off"], {"HUGETLB_ELFMAP": "W"}, None),
])
def test_a_program_that_is_told_to_copy_its_code_is_refused(arguments, variables, cause):
    shutil.copy(support.workload("on_demand.c"), "node")
    result = support.record("-f", "step_1", "--", "./node", *arguments, input="call 1\n",
                            env={**os.environ, **variables}, status=None if cause else 0)
    if cause:
        assert_refused(result, cause, "copy of its code")
    else:
        assert probed.call_counts() == {"step_1": [1]}


def test_the_user_learns_why_a_program_that_copied_a_probe_died():
    result = support.record("-f", "moved", "--", support.workload("moves_code.c"), input="",
                            status=128 + signal.SIGTRAP)
    assert result.stderr.count("will die of SIGTRAP") == 1


def test_the_user_learns_that_probes_miss_code_that_has_been_moved(spawn):
    process = calls.start(spawn, support.workload("moves_code.c"))
    calls.expect(process, "moved")
    result = support.record("--pid", process.pid, "-f", "moved", "--duration", "10ms")
    assert "probes do not see what runs there" in result.stderr
    calls.finish(process)


def test_a_lock_that_any_user_could_take_does_not_block_probing():
    # A size of its own, so that the locks stand for no other file.
    shutil.copy(support.workload("on_demand.c"), "app")
    size = Path("app").stat().st_size + 2**20 + os.getpid()
    os.truncate("app", size)
    with open("/sys/kernel/btf/vmlinux", "rb") as public:
        fcntl.lockf(public, fcntl.LOCK_SH, 2, 2**32 + 2 * size)
        support.record("-f", "step_1", "--", "./app", input="call 1\n")
    assert probed.call_counts() == {"step_1": [1]}
