"""tracectld, and the commands that control its captures."""
import contextlib
import ctypes
import json
import os
import signal
import socket
import struct
import subprocess
import sys
from pathlib import Path

import pytest

import support
from captures import (assert_refused, recorded, samples_in, steady, wait_for_events,
                      wait_for_state)
from harness import bus, descriptors

pytestmark = pytest.mark.together

PIDFD_GETFD = 438


@pytest.fixture
def misfit():
    """A descriptor that reaches the methods, and that none of them can use."""
    fd = os.open("/dev/null", os.O_PATH)
    yield fd
    os.close(fd)


def refusal(*arguments):
    return support.tracectl(*arguments, status=None)


@pytest.mark.guest
def test_start_status_stop(daemon, spawn):
    target = steady(spawn)
    name = support.tracectl("start", "--pid", target.pid).stdout.strip()
    assert name == f"steady-{target.pid}"
    status = daemon.status(name)
    assert (status["state"], status["modes"]) == ("active", ["sampling"])
    assert status["output"] == str(daemon.state / f"{name}.trace")
    wait_for_events(daemon, name)
    used = daemon.bpf_objects()
    assert daemon.attachments() and used

    assert "tracectl report" in support.tracectl("stop", name).stderr
    info = support.query("info", status["output"])
    assert info["complete"]
    assert samples_in("steady_work", status["output"]) > 0
    assert [(each["name"], each["state"], each["events"]) for each in support.query("list")] == [
        (name, "finalized", info["events"])]
    assert "finalized" in daemon.ctl("list") and status["output"] in daemon.ctl("status", name)
    assert daemon.attachments() == [] and target.poll() is None
    assert not used & daemon.bpf_objects()


def test_several_captures_keep_apart(daemon, spawn):
    other = support.workload("steady.c", "-DWORK=other_work")
    first, second = steady(spawn), steady(spawn, other)
    for name, pids in ("a", first.pid), ("b", second.pid), ("both", f"{first.pid},{second.pid}"):
        daemon.ctl("start", "--name", name, "--pid", pids, "-o", name)
    assert_refused(refusal("start", "--name", "a", "--pid", first.pid), "is running")
    assert_refused(refusal("start", "-o", "a", "--pid", first.pid), "is writing")
    wait_for_events(daemon, "both", 100)
    assert len(support.query("stop", "--all")) == 3
    assert [(samples_in("steady_work", name) > 0, samples_in("other_work", name) > 0)
            for name in ("a", "b", "both")] == [(True, False), (False, True), (True, True)]


def test_a_capture_ends_with_its_target_or_its_time_and_can_be_restarted(daemon, spawn):
    target = steady(spawn)
    daemon.ctl("start", "--name", "x", "--pid", target.pid, "--duration", "50ms")
    wait_for_state(daemon, "x", "finalized")
    first = (daemon.state / "x.trace").read_bytes()
    daemon.ctl("start", "--name", "x", "--pid", target.pid)
    assert [each["state"] for each in support.query("list")] == ["active"]
    target.kill()
    wait_for_state(daemon, "x", "finalized")
    assert (daemon.state / "x.trace.old").read_bytes() == first
    assert_refused(refusal("pause", "x"), "has ended")


def test_delay(daemon, spawn):
    target = steady(spawn)
    late = support.query("start", "--pid", target.pid, "--delay", "1h")
    assert late["state"] == "delayed"
    daemon.ctl("start", "--name", "soon", "--pid", target.pid, "--delay", "100ms")
    wait_for_state(daemon, "soon", "active")
    assert [each["state"] for each in support.query("stop", "--all")] == ["finalized"] * 2
    assert "none was written" in daemon.ctl("status", late["name"])
    assert "none was written" not in daemon.ctl("status", "soon")


def test_long_options_are_abridged_so_that_the_list_stays_small(daemon):
    labels = [f"--label=k{index}={'v' * 4000}" for index in range(64)]
    daemon.ctl("start", "--pid", os.getpid(), "--delay", "1h", *labels)
    (capture,) = support.query("list")
    assert len(capture["options"]) == 4096 + 3 and capture["options"].endswith("v...")


def test_flush_snapshot_pause_resume(daemon, spawn):
    daemon.ctl("start", "--name", "x", "--pid", steady(spawn).pid, "--flush", "manual", "-o", "x")
    wait_for_events(daemon, "x")
    before = recorded(daemon, "x")
    daemon.ctl("snapshot", "x", "-o", "snapshot")
    info = support.query("info", "snapshot")
    assert info["complete"] and info["events"]["recorded"] >= before
    assert support.query("pause", "x")["state"] == "paused"
    daemon.ctl("flush", "x")
    paused = recorded(daemon, "x")
    assert support.query("info", "x")["events"]["recorded"] == paused >= before
    assert_refused(refusal("snapshot", "x", "-o", "/proc/snapshot"), "snapshot")
    assert recorded(daemon, "x") == paused
    assert support.query("resume", "x")["state"] == "active"
    wait_for_events(daemon, "x")


def test_no_trace_goes_to_standard_output(daemon, spawn):
    for command in ("start", "--pid", steady(spawn).pid), ("snapshot", "x"):
        assert_refused(refusal(*command, "-o", "-"), "cannot go to standard output", status=2)


def test_sigterm_completes_every_capture(daemon, spawn):
    target = steady(spawn)
    for name, policy in ("a", "interval=1h"), ("b", "stop"):
        daemon.ctl("start", "--name", name, "--pid", target.pid, "--flush", policy, "-o", name)
    wait_for_events(daemon, "b")
    assert daemon.terminate() == 0
    for name in "ab":
        assert support.query("info", name)["complete"] and samples_in("steady_work", name) > 0
    assert not daemon.socket.exists() and target.poll() is None


def test_client_in_a_pid_namespace_means_its_own_process(daemon):
    script = '"$1" >ready & until [ -s ready ]; do sleep 0.01; done; "$2" start --pid $! -o x ' \
             '--name x; until "$2" status x | grep -q "stacks whole"; do sleep 0.05; done'
    support.run("unshare", "--pid", "--fork", "--kill-child", "--mount-proc", "sh", "-ec", script,
                "sh", support.workload("steady.c"), support.TRACECTL)
    daemon.ctl("stop", "x")
    assert [process["name"] for process in support.query("info", "x")["processes"]] == ["steady"]


def test_bad_targets_and_outputs_leave_nothing(daemon, spawn):
    zombie = spawn("true")
    os.waitid(os.P_PID, zombie.pid, os.WEXITED | os.WNOWAIT)
    target = steady(spawn)
    for arguments, word in ((["--pid", 4194304], "4194304"), (["--pid", zombie.pid], "zombie"),
                            (["--pid", target.pid, "-o", "/proc/x"], "/proc/x"),
                            (["--pid", target.pid, "-o", "no/x"], "no/x"),
                            (["--cgroup", "/no/such"], "/no/such")):
        assert_refused(refusal("start", *arguments), word)
    assert_refused(refusal("start", "--pid", target.pid, "--name", "../x"), "letters", status=2)
    assert_refused(refusal("start", "--", "true"), "record", status=2)
    for command in "stop", "status", "flush", "pause", "resume":
        assert_refused(refusal(command, "nothing"), "no capture is named 'nothing'")
    assert support.query("list") == []
    assert daemon.attachments() == [] and os.listdir(daemon.state) == [] and os.listdir() == []
    assert not daemon.bpf_objects()


@pytest.mark.guest_only
def test_kernel_thread_is_refused(daemon):
    assert_refused(refusal("start", "--pid", 2), "kernel thread")
    assert_refused(refusal("record", "--pid", 2), "kernel thread")


def test_no_daemon_points_to_record():
    assert_refused(refusal("start", "--pid", os.getpid(), "--socket", "absent"), "tracectl record")


def test_socket_and_state_folder_have_one_owner(daemon):
    assert daemon.socket.stat().st_mode & 0o777 == 0o600
    assert_refused(support.run(*daemon.command, status=None), "another daemon does")
    assert_refused(support.run(*daemon.command, "--socket", "s", status=None), "state folder")
    Path("file").write_text("precious")
    assert_refused(support.run(*daemon.command, "--socket", "file", status=None), "no socket")
    assert Path("file").read_text() == "precious"
    daemon.kill()
    daemon.start()
    assert support.query("list") == []


@pytest.mark.alone
def test_clients_that_stall_vanish_or_send_rubbish_harm_nothing(daemon, spawn, misfit):
    target = steady(spawn)
    daemon.ctl("start", "--name", "x", "--pid", target.pid)
    stalled = [bus.connect(daemon.socket, greet=index % 2) for index in range(300)]
    stalled[-1].sendall(bus.message("List")[:20])

    for greet, rubbish in ((False, b"GET / HTTP/1.0\r\n\r\n"), (True, b"\xff" * 64),
                           (True, bus.message("Status", "s", bytes(16 << 20))),
                           (True, bus.message("List") * 50_000)):
        with bus.connect(daemon.socket, greet) as client, pytest.raises(ConnectionError):
            client.settimeout(support.PATIENCE)
            for _ in range(100_000):
                client.sendall(rubbish)

    with bus.connect(daemon.socket) as client:
        for options, passed, word in (({"pid": "1"}, [], "descriptors"),
                                      ({"pid": "1"}, [misfit], "not a pidfd"),
                                      ({"cgroup": "x"}, [misfit], "cgroup"),
                                      ({"colour": "red"}, [], "no option")):
            assert word in bus.call(client, bus.start_message("y", options, len(passed)), passed)
        body = bytes(bus.Writer().text("x").number(0).text("../escape").data)
        assert "cannot name a file" in bus.call(client, bus.message("Snapshot", "shs", body, 1),
                                                [misfit])
        client.sendall(bus.message("Flush", "s", bytes(bus.Writer().text("x").data)))

    wait_for_events(daemon, "x")
    assert support.query("stop", "x")["events"]["lost"] == 0
    for client in stalled:
        client.close()
    support.wait_for(lambda: sum("socket" in link for link in daemon.descriptors()) == 1,
                     "the connections to close")


def test_a_broken_connection_leaves_the_loop_though_its_socket_lives_on(daemon):
    """Whoever reads /proc/PID/fdinfo, as lsof does, keeps a socket alive for a moment."""
    def sockets():
        return {fd for fd, link in descriptors.links(daemon.pid).items()
                if link.startswith("socket:")}

    def watched():
        loop = daemon.descriptors().index("anon_inode:[eventpoll]")
        return Path(f"/proc/{daemon.pid}/fdinfo/{loop}").read_text().count("tfd:")

    listening, before = sockets(), watched()
    with bus.connect(daemon.socket) as client, open(os.pidfd_open(daemon.pid)) as pidfd:
        kept = [ctypes.CDLL(None).syscall(PIDFD_GETFD, pidfd.fileno(), fd, 0)
                for fd in sockets() - listening]
        client.shutdown(socket.SHUT_RD)
        client.sendall(bus.message("List"))
        support.wait_for(lambda: sum("socket" in link for link in daemon.descriptors()) == 1,
                         "the connection to close")
        assert watched() == before
    for fd in kept:
        os.close(fd)


def test_a_descriptor_that_is_slow_to_close_holds_nobody_up(daemon):
    before = sorted(daemon.descriptors())
    with socket.create_server(("127.0.0.1", 0)) as deaf, bus.connect(daemon.socket) as client:
        lingering = socket.create_connection(deaf.getsockname())
        with contextlib.suppress(BlockingIOError):
            while lingering.send(bytes(1 << 20), socket.MSG_DONTWAIT):
                pass
        lingering.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 3600))
        # Only the last to close it waits.
        daemon.process.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, daemon.pid, os.WSTOPPED)
        socket.send_fds(client, [bus.start_message("", {"pid": "1"}, 1)], [lingering.fileno()])
        lingering.close()
        daemon.process.send_signal(signal.SIGCONT)
        daemon.wait_for_log("neither a pidfd nor a folder")
        assert support.query("list") == []
    support.wait_for(lambda: sorted(daemon.descriptors()) == before, "the descriptors to close")


def test_descriptors_of_malformed_messages_are_closed(daemon, misfit):
    before = sorted(daemon.descriptors())
    request = bus.start_message("", {"pid": "1"}, 1)
    damaged = [request[:at] + bytes([request[at] ^ bit]) + request[at + 1:]
               for at in range(len(request)) for bit in (1, 128)]
    for message in bus.message("List"), request[:20], *damaged:
        with bus.connect(daemon.socket) as client:
            socket.send_fds(client, [message], [misfit])
    with bus.connect(daemon.socket) as client:
        large = {"pid": "1", "label": "k=" + "v" * 1_000_000}
        assert "the most is" in bus.call(client, bus.start_message("", large, 1), [misfit])
    support.wait_for(lambda: sorted(daemon.descriptors()) == before, "the descriptors to close")


def test_busctl_introspects_and_lists(daemon, spawn):
    busctl = [support.tool("busctl"), f"--address=unix:path={daemon.socket}"]
    daemon.ctl("start", "--name", "x", "--pid", steady(spawn).pid)
    members = support.run(*busctl, "introspect", bus.SERVICE, bus.OBJECT).stdout
    documented = (support.ROOT / "docs" / "daemon.md").read_text()
    for method in "Start Stop List Status Flush Snapshot Pause Resume Metrics".split():
        assert f".{method} " in members and f"`{method}`" in documented
    reply = support.run(*busctl, "--json=short", "call", bus.SERVICE, bus.OBJECT, bus.SERVICE,
                        "List")
    (capture,), = json.loads(reply.stdout)["data"]
    assert (capture["name"]["data"], capture["state"]["data"]) == ("x", "active")


def test_socket_activation_readiness_and_watchdog(spawn):
    activate = ("import os, sys; os.dup2(int(sys.argv[1]), 3);"
                "os.environ['LISTEN_PID'] = str(os.getpid()); os.execv(sys.argv[2], sys.argv[2:])")
    with (socket.socket(socket.AF_UNIX) as listening,
          socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager):
        listening.bind("socket")
        listening.listen()
        manager.bind("notify")
        manager.settimeout(support.PATIENCE)
        client = spawn(support.TRACECTL, "list", "--json", "--socket", "socket",
                       stdout=subprocess.PIPE)
        service = spawn(sys.executable, "-c", activate, listening.fileno(), support.TRACECTLD,
                        "--socket", "unused", "--state-dir", "state", "--config", "/dev/null",
                        pass_fds=[listening.fileno()],
                        env={**os.environ, "LISTEN_FDS": "1", "WATCHDOG_USEC": "200000",
                             "NOTIFY_SOCKET": f"/proc/{os.getpid()}/cwd/notify"})
        for expected in b"READY=1", b"WATCHDOG=1", b"WATCHDOG=1":
            while manager.recv(256) != expected:
                pass
        assert json.loads(client.stdout.read()) == []
        service.send_signal(signal.SIGTERM)
        while manager.recv(256) != b"STOPPING=1":
            pass
        assert service.wait(support.PATIENCE) == 0
    assert Path("socket").exists() and not Path("unused").exists()
