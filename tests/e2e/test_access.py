"""What users other than root may do through the daemon."""
import json
import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

import support
from captures import (assert_refused, samples_in, steady, wait_for_events, wait_for_state)
from harness import bus
from probed import Puppet
from values import counts_by

pytestmark = pytest.mark.together

ALICE, BOB = 61001, 61002


class User:
    """Somebody with a home, and with copies of the programs where they can reach them."""

    def __init__(self, uid, daemon, spawn):
        self.uid, self.spawn = uid, spawn
        self.home = daemon.folder / f"home-{uid}"
        self.home.mkdir(mode=0o755)
        os.chown(self.home, uid, uid)
        self.identity = {"user": uid, "group": uid, "extra_groups": [], "cwd": self.home}
        self.tracectl = self.install(support.TRACECTL)
        self.program = self.install(support.workload("steady.c"))

    def install(self, program, name=None, mode=0o755):
        path = Path(shutil.copy(program, self.home / (name or program.name)))
        path.chmod(mode)
        return path

    def ctl(self, *arguments, status=0):
        return support.run(self.tracectl, *arguments, status=status, **self.identity)

    def refused(self, *arguments):
        return self.ctl(*arguments, status=None)

    def names(self):
        return [each["name"] for each in json.loads(self.ctl("list", "--json").stdout)]

    def steady(self, *command):
        return steady(self.spawn, *(command or [self.program]), **self.identity)

    def connect(self, daemon):
        os.setegid(self.uid)
        os.seteuid(self.uid)
        try:
            return bus.connect(daemon.socket)
        finally:
            os.seteuid(0)
            os.setegid(0)


@pytest.fixture
def alice(daemon, spawn):
    daemon.socket.chmod(0o666)
    return User(ALICE, daemon, spawn)


@pytest.fixture
def bob(alice, daemon, spawn):
    return User(BOB, daemon, spawn)


def test_the_sockets_permissions_decide_who_connects(daemon, alice, bob):
    os.chown(daemon.socket, 0, ALICE)
    daemon.socket.chmod(0o660)
    assert alice.names() == []
    assert_refused(bob.refused("list"), "Permission denied", "group")


def test_doctor_names_what_is_missing(alice):
    result = support.query("doctor")
    assert result["ready"]
    assert "uprobes" in [each["name"] for each in result["checks"] if each["ok"]]
    assert "ready to record" in support.tracectl("doctor").stdout
    checks = json.loads(alice.ctl("doctor", "--json", status=1).stdout)["checks"]
    assert "root" in next(check["problem"] for check in checks if check["name"] == "privileges")
    assert "FAILED" in alice.ctl("doctor", status=1).stdout


def test_record_without_privileges_says_so_and_leaves_nothing(alice):
    assert_refused(alice.refused("record", "--", "touch", "ran"), "root")
    assert sorted(os.listdir(alice.home)) == ["steady", "tracectl"]


@pytest.mark.guest
def test_own_process_is_captured_without_the_kernel(daemon, alice):
    target = alice.steady()
    alice.ctl("start", "--name", "mine", "--pid", target.pid)
    daemon.ctl("start", "--name", "roots", "--pid", target.pid, "-o", "roots")
    wait_for_events(daemon, "roots", 200)
    support.tracectl("stop", "--all")
    trace = daemon.state / f"user-{ALICE}" / "mine.trace"
    assert (trace.stat().st_uid, trace.stat().st_mode & 0o777) == (ALICE, 0o600)
    assert "steady_work" in alice.ctl("report", trace).stdout
    by_name = alice.ctl("report", "--capture", "mine", "--state-dir", daemon.state)
    assert "steady_work" in by_name.stdout

    def objects(path):
        functions = support.query("report", path, "--raw-frames")["sampling"]["functions"]
        return {function["object"] for function in functions}

    assert any("kernel" in name for name in objects("roots"))
    assert not any("kernel" in name for name in objects(trace))
    assert f"capture {ALICE}/mine: started by uid {ALICE}" in daemon.log()


def test_only_what_could_be_ptraced_is_captured(daemon, alice, bob, spawn):
    secretive = alice.steady(alice.install(alice.program, "secretive"))
    setuid = alice.steady(alice.install(alice.program, "setuid", 0o4755))
    in_roots_namespace = steady(spawn, "unshare", "--user", "--map-root-user", alice.program)
    forbidden = [bob.steady(), steady(spawn), secretive, setuid, in_roots_namespace, daemon]
    for process in forbidden:
        assert_refused(alice.refused("start", "--pid", process.pid), f"pid {process.pid}", "root")
    assert_refused(alice.refused("start", "--pid", f"{alice.steady().pid},{daemon.pid}"), "root")
    assert daemon.log().count(f"refused uid {ALICE}") == len(forbidden) + 1
    assert daemon.attachments() == [] and not daemon.bpf_objects()


@pytest.mark.guest_only
def test_the_whole_host_is_for_root(daemon, alice):
    assert_refused(alice.refused("start", "--all"), "for root")


@pytest.mark.guest_only
def test_yama_can_forbid_it_all(daemon, alice):
    scope = Path("/proc/sys/kernel/yama/ptrace_scope")
    before = scope.read_text()
    scope.write_text("2")
    try:
        assert_refused(alice.refused("start", "--pid", alice.steady().pid), "ptrace_scope")
    finally:
        scope.write_text(before)


def test_the_descriptor_counts_and_not_the_number(daemon, alice, bob):
    """So a pid that is reused between the client's look and the daemon's cannot mislead it."""
    own, gone, foreign = alice.steady(), alice.steady(), bob.steady()
    stale, of_foreign = os.pidfd_open(gone.pid), os.pidfd_open(foreign.pid)
    gone.kill()
    gone.wait()
    request = bus.start_message("x", {"pid": str(own.pid)}, 1)
    with alice.connect(daemon) as client:
        assert "has ended" in bus.call(client, request, [stale])
        assert f"pid {foreign.pid}" in bus.call(client, request, [of_foreign])
    os.close(stale)
    os.close(of_foreign)
    assert alice.names() == []


def test_a_cgroup_must_be_theirs_and_shows_only_their_processes(daemon, alice, spawn, cgroup):
    foreign = steady(spawn, support.workload("steady.c", "-DWORK=other_work"))
    for process in alice.steady(), foreign:
        (cgroup / "cgroup.procs").write_text(str(process.pid))
    assert_refused(alice.refused("start", "--cgroup", cgroup), "not yours")
    os.chown(cgroup, ALICE, ALICE)
    alice.ctl("start", "--cgroup", cgroup, "--name", "x", "-o", "x")
    wait_for_events(daemon, "x", 100)
    alice.ctl("stop", "x")
    assert samples_in("steady_work", alice.home / "x") > 0
    assert foreign.pid not in [each["pid"] for each in
                               support.query("info", alice.home / "x")["processes"]]


def test_users_see_and_stop_only_their_own(daemon, alice, bob):
    alice.ctl("start", "--name", "a", "--pid", alice.steady().pid)
    assert bob.names() == [] and f"{ALICE}/a" not in bob.ctl("metrics").stdout
    assert f"{ALICE}/a" in alice.ctl("metrics").stdout
    for command in ["status"], ["stop"], ["pause"], ["resume"], ["flush"], ["snapshot", "-o", "x"]:
        for name in "a", f"{ALICE}/a":
            assert_refused(bob.refused(*command, name), "no capture is named")
    assert f"refused uid {BOB}" in daemon.log()

    bob.ctl("start", "--name", "a", "--pid", bob.steady().pid)
    assert_refused(support.tracectl("stop", "a", status=None), f"{ALICE}/a", f"{BOB}/a")
    bob.ctl("stop", "--all")
    assert [each["state"] for each in support.query("list")] == ["active", "finalized"]
    assert support.query("stop", f"{ALICE}/a")["state"] == "finalized"


@pytest.mark.in_turn
@pytest.mark.parametrize("options", [[], ["--mode", "sampling,trace", "-f", "*_work"]])
def test_a_target_is_lost_when_it_execs_something_privileged(daemon, alice, options):
    secret = alice.install(support.workload("steady.c", "-DWORK=other_work"), "setuid", 0o4755)
    target = alice.steady(alice.program, secret)
    alice.ctl("start", "--name", "x", "--pid", target.pid, "-o", "x", *options)
    wait_for_events(daemon, "x")
    target.send_signal(signal.SIGUSR1)
    assert target.stdout.readline() == b"ready\n"
    assert Path(f"/proc/{target.pid}").stat().st_uid == 0
    wait_for_state(daemon, "x", "finalized")
    events = support.tracectl("export", alice.home / "x", "--format", "jsonl").stdout
    assert "steady_work" in events and "other_work" not in events
    assert target.poll() is None


@pytest.mark.in_turn
@pytest.mark.parametrize("owner", [0, ALICE], ids=["root's", "their own"])
def test_their_probes_are_file_wide_only_in_a_file_of_their_own(spawn, alice, owner):
    program = alice.install(support.workload("on_demand.c"))
    os.chown(program, owner, owner)
    target = Puppet(spawn, program, **alice.identity)
    alice.ctl("start", "--pid", target.pid, "-f", "step_1", "--probe-scope", "file", "-o", "x")
    assert target.do("call 1") == 1
    assert Puppet(spawn, program).do("call 1") == (owner == ALICE)


def test_the_daemon_reads_no_file_that_they_could_not(daemon, alice):
    stripped, debug = alice.home / "stripped", alice.home / "stripped.debug"
    support.run("objcopy", "--only-keep-debug", alice.program, debug)
    support.run("objcopy", "--strip-all", f"--add-gnu-debuglink={debug}", alice.program, stripped)
    stripped.chmod(0o755)
    target = alice.steady(stripped)
    for name, mode in ("open", 0o644), ("closed", 0o600):
        debug.chmod(mode)
        alice.ctl("start", "--name", name, "--pid", target.pid, "-o", name)
        wait_for_events(daemon, name, 50)
        alice.ctl("stop", name)
    assert samples_in("steady_work", alice.home / "open") > 0
    assert samples_in("steady_work", alice.home / "closed") == 0


def test_split_dwarf_that_root_has_loaded_is_not_theirs(daemon, alice):
    support.run(support.tool("gcc"), "-O2", "-g", "-gsplit-dwarf", support.WORKLOADS / "named.c",
                "-o", "named", cwd=alice.home, umask=0o022)
    target = alice.spawn(alice.home / "named", 600000, **alice.identity)
    (alice.home / "named.dwo").chmod(0o600)
    daemon.ctl("start", "--name", "roots", "--pid", target.pid, "-o", "roots")
    wait_for_events(daemon, "roots", 50)
    daemon.ctl("flush", "roots")
    assert samples_in("mix", "roots") > 0
    for name, mode in ("closed", 0o600), ("open", 0o644):
        (alice.home / "named.dwo").chmod(mode)
        alice.ctl("start", "--name", name, "--pid", target.pid, "-o", name)
        wait_for_events(daemon, name, 50)
        alice.ctl("stop", name)
        assert samples_in("inner", alice.home / name) > 0
        assert (samples_in("mix", alice.home / name) > 0) == (name == "open")


def test_the_daemon_writes_no_file_that_they_could_not(daemon, alice):
    target, precious = alice.steady(), daemon.folder / "precious"
    precious.write_text("root's")
    assert_refused(alice.refused("start", "--pid", target.pid, "-o", precious), "denied")
    (alice.home / "link").symlink_to(precious)
    alice.refused("start", "--pid", target.pid, "-o", "link")
    alice.ctl("start", "--name", "x", "--pid", target.pid)
    assert_refused(alice.refused("snapshot", "x", "-o", precious), "denied")
    alice.ctl("stop", "--all")
    assert precious.read_text() == "root's"


def test_limits_on_captures_memory_and_frequency(daemon, alice, bob):
    daemon.reload("[users]\nmax-captures = 2\nmax-memory = 1G\n")
    start = ["start", "--delay", "1h", "--buffer-size", "1M", "--pid", alice.steady().pid]
    alice.ctl(*start, "--buffer-max", 600, "--ring-size", "4K")
    assert_refused(alice.refused(*start, "--buffer-max", 600), "max-memory")
    assert_refused(alice.refused(*start, "--ring-size", "1G"), "max-memory")
    assert_refused(alice.refused(*start, "--frequency", 1001), "max-frequency")
    assert_refused(alice.refused(*start, "--grace-period", "11s"), "--grace-period")
    alice.ctl(*start, "--buffer-max", 2, "--ring-size", "4K")
    assert_refused(alice.refused(*start), "max-captures")
    bob.ctl("start", "--pid", bob.steady().pid)
    daemon.ctl(*start)


def test_limit_on_disk(daemon, alice):
    daemon.reload("[users]\nmax-disk = 4K\n")
    start = ["start", "--name", "x", "--pid", alice.steady().pid, "--flush", "interval=10ms"]
    alice.ctl(*start)
    support.wait_for(lambda: daemon.status("x")["state"] in ("finalized", "failed"), "the limit")
    assert support.query("info", daemon.status("x")["output"])["events"]["recorded"] > 0
    assert_refused(alice.refused(*start), "max-disk")


@pytest.mark.parametrize("outputs", [([], []), (["-o", "quiet"], ["-o", "busy"])])
def test_a_users_captures_share_the_limit_on_disk(daemon, alice, outputs):
    daemon.reload("[users]\nmax-disk = 4K\n")
    start = ["start", "--pid", alice.steady().pid, "--name"]
    alice.ctl(*start, "quiet", "--no-file-flush", *outputs[0])
    alice.ctl(*start, "busy", "--flush", "interval=10ms", *outputs[1])
    wait_for_state(daemon, "quiet", "finalized")
    assert "max-disk" in daemon.status("quiet")["warnings"][-1]


def test_limit_on_files_in_their_folder(daemon, alice):
    start = ["start", "--delay", "1h", "--pid", alice.steady().pid]
    alice.ctl(*start)
    for index in range(4096):
        (daemon.state / f"user-{ALICE}" / str(index)).touch()
    alice.ctl(*start)
    (daemon.state / f"user-{ALICE}" / "one-more").touch()
    assert_refused(alice.refused(*start), "4096 files")


def test_one_users_connections_cannot_crowd_out_anothers(daemon, alice, bob):
    with bob.connect(daemon) as waiting:
        crowd = [alice.connect(daemon) for _ in range(100)]
        assert crowd[0].recv(1) == b""
        assert bus.call(waiting, bus.message("List")) is None
    for client in crowd:
        client.close()


@pytest.mark.in_turn
def test_a_users_values_stop_where_their_process_becomes_roots(daemon, alice):
    """The same process goes on to run a set-uid program, whose paths are not the user's to see."""
    program = support.workload("system_calls.c")
    own, privileged = alice.install(program), alice.install(program, "privileged", 0o4755)
    support.require(not os.statvfs(alice.home).f_flag & os.ST_NOSUID, "it ignores set-uid bits")
    shell = alice.spawn("sh", "-c", f"read line; {own}; echo again; read line; exec {privileged}",
                        stdin=subprocess.PIPE, stdout=subprocess.PIPE, **alice.identity)
    support.wait_for(lambda: Path(f"/proc/{shell.pid}/comm").read_text() == "sh\n", "the shell")
    alice.ctl("start", "--name", "x", "-o", "x", "--pid", shell.pid, "-f", "syscall:mkdir",
              "--arg", "folder=str(arg0)")
    shell.communicate(b"\n\n", timeout=support.PATIENCE)
    assert shell.returncode == 0
    wait_for_state(daemon, "x", "finalized")
    assert counts_by("folder", "syscall:mkdir", alice.home / "x") == {"absent/folder": 200,
                                                                      "second": 100}
