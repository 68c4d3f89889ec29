"""Files that are written while they have probes."""
import os
import shutil
from pathlib import Path

import pytest

import calls
import probed
import support

pytestmark = pytest.mark.in_turn

OLD_RESULT = 1


def build(*flags):
    return support.workload("two_builds.c", "-shared", "-fPIC", *flags, name="libplugin.so")


@pytest.fixture
def host(spawn):
    """on_demand.c, which would find the old build as ./libplugin.so."""
    probed.private_copy(build())
    return probed.Puppet(spawn, probed.private_copy(support.workload("on_demand.c")),
                         env={**os.environ, "LD_LIBRARY_PATH": os.getcwd()})


@pytest.fixture
def new_result(spawn):
    puppet = probed.Puppet(spawn, support.workload("on_demand.c"))
    puppet.do(f"load {build('-DNEW')}")
    return puppet.do("plugin")


def start(daemon, host, mode, *options):
    daemon.ctl("start", "--name", "c", "--pid", host.pid, "--mode", mode, "-f", "libplugin:*",
               "--threshold" if mode == "trace" else "--granularity",
               0 if mode == "trace" else "block", "-o", "tracectl.trace", *options)


def overwrite_in_place(source):
    inode = os.stat("libplugin.so").st_ino
    support.run("cp", source, "libplugin.so")
    assert os.stat("libplugin.so").st_ino == inode


def assert_runs_and_is_probed(daemon, host, mode, result):
    host.do("load libplugin.so")
    assert host.do("plugin") == result

    def is_recorded():
        assert host.do("plugin") == result
        daemon.ctl("snapshot", "c", "-o", "now.trace")
        return "plugin_work" in probed.seen(mode, "now.trace")

    support.wait_for(is_recorded, "the new build's probes")
    daemon.ctl("stop", "c")
    host.finish()


@pytest.mark.parametrize("mode, scope", [
    pytest.param("trace", "file", marks=pytest.mark.guest),
    pytest.param("coverage", "process", marks=pytest.mark.guest),
    ("trace", "process"), ("coverage", "file"),
])
def test_a_library_that_is_overwritten_before_it_is_loaded(daemon, host, new_result, mode, scope):
    start(daemon, host, mode, "--probe-scope", scope)
    overwrite_in_place(build("-DNEW"))
    assert_runs_and_is_probed(daemon, host, mode, new_result)


@probed.TRACE_IN_GUESTS
def test_a_library_that_is_overwritten_during_a_pause(daemon, host, new_result, mode):
    host.do("load libplugin.so")
    start(daemon, host, mode)
    assert calls.breakpoints(host.pid, "libplugin.so")
    host.do("unload")
    daemon.ctl("pause", "c")
    overwrite_in_place(build("-DNEW"))
    daemon.ctl("resume", "c")
    assert_runs_and_is_probed(daemon, host, mode, new_result)


def test_a_build_of_the_same_size_and_time_is_told_from_the_old(daemon, host, new_result):
    shutil.copy(build("-DNEW"), "new.so")
    for name in ("libplugin.so", "new.so"):
        os.truncate(name, 1 << 16)
        os.utime(name, (1, 1))
    start(daemon, host, "trace")
    daemon.ctl("pause", "c")
    support.run("cp", "--preserve=timestamps", "new.so", "libplugin.so")
    daemon.ctl("resume", "c")
    assert_runs_and_is_probed(daemon, host, "trace", new_result)


def test_a_file_has_no_probes_while_it_is_open_for_writing(daemon, host):
    host.do("load libplugin.so")
    start(daemon, host, "trace")
    probes = calls.breakpoints(host.pid, "libplugin.so")
    with open("libplugin.so", "r+b"):
        assert probes and not calls.breakpoints(host.pid, "libplugin.so")
        assert host.do("plugin") == OLD_RESULT
    support.wait_for(lambda: calls.breakpoints(host.pid, "libplugin.so") == probes, "the probes")
    support.wait_for(lambda: probed.is_done_attaching(daemon.process), "their program")
    host.do("plugin")
    daemon.ctl("stop", "c")
    assert probed.call_counts()["plugin_work"] == [10]
    assert probed.gaps() == {(host.pid, "libplugin.so", "file written")}


@pytest.mark.parametrize("exits", ["auto", "safe"])
def test_a_call_that_is_open_when_its_probes_come_out_does_not_take_a_later_ones_exit(
        daemon, spawn, exits):
    library = probed.private_copy(support.workload(
        "waiting_library.c", "-shared", "-fPIC", "-DLIBRARY", name="libwaiting.so"))
    program = calls.start(spawn, support.workload("waiting_library.c", "-Wl,--no-as-needed",
                                                  str(library)))

    def next_call():
        calls.proceed(program)
        calls.expect(program, "waiting")

    calls.expect(program, "waiting")
    daemon.ctl("start", "--name", "c", "--pid", program.pid, "-f", "wait_for_line",
               "--exits", exits, "-o", "tracectl.trace")
    next_call()
    with open(library, "r+b"):
        next_call()
    support.wait_for(lambda: calls.breakpoints(program.pid, "libwaiting.so"), "the probes")
    support.wait_for(lambda: probed.is_done_attaching(daemon.process), "their program")
    next_call()
    stopped = support.tracectl("stop", "c", "--socket", daemon.socket)
    assert calls.column("untimed") == {"wait_for_line": 1}
    for warnings in (stopped.stderr, support.tracectl("report").stderr):
        assert "the end of 1 call," in warnings and "--ring-size" not in warnings


def test_a_file_whose_mode_has_changed_is_not_probed_twice(daemon, host):
    start(daemon, host, "trace")
    Path("libplugin.so").chmod(0o700)
    for _ in range(2):
        host.do("load libplugin.so")
        daemon.ctl("pause", "c")
        daemon.ctl("resume", "c")
        host.do("plugin")
    daemon.ctl("stop", "c")
    assert probed.call_counts()["plugin_work"] == [20]
