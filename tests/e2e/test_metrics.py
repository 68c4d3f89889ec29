"""How the daemon's metrics get out: the endpoint and the text file."""
import contextlib
import http.client
import re
import socket
from pathlib import Path

import pytest

import support
from captures import steady, wait_for_events
from harness.daemon import PATIENCE

pytestmark = pytest.mark.together

LOOPBACK = "127.0.0.1"
LISTEN = f"[daemon]\nmetrics-listen = {LOOPBACK}:0\n"


def port_of(daemon):
    return int(re.findall(r"serves metrics on \S+:(\d+)/metrics", daemon.log())[-1])


def ask(port, path="/metrics", method="GET", **headers):
    with contextlib.closing(http.client.HTTPConnection(LOOPBACK, port, PATIENCE)) as connection:
        connection.request(method, path, headers=headers)
        response = connection.getresponse()
        return response.status, response.headers, response.read().decode()


def listening_ports(daemon):
    rows = [line.split() for table in Path(f"/proc/{daemon.pid}/net").glob("tcp*")
            for line in table.read_text().splitlines()[1:]]
    own = daemon.descriptors()
    return [int(row[1].split(":")[1], 16) for row in rows
            if row[3] == "0A" and f"socket:[{row[9]}]" in own]


def test_the_endpoint_serves_what_the_command_prints(start_daemon, spawn):
    daemon = start_daemon(LISTEN)
    daemon.ctl("start", "--name", "x", "--pid", steady(spawn).pid)
    wait_for_events(daemon, "x")
    daemon.ctl("stop", "x")
    port = port_of(daemon)

    def of_captures(text):
        return [line for line in text.splitlines() if "capture=" in line]

    status, headers, text = ask(port, "/metrics?from=prometheus")
    assert (status, headers["Content-Type"]) == (200, "text/plain; version=0.0.4; charset=utf-8")
    assert 'tracectl_capture_state{capture="x",state="finalized"} 1' in of_captures(text)
    assert of_captures(text) == of_captures(daemon.ctl("metrics"))
    assert ask(port, method="HEAD")[::2] == (200, "")
    assert (ask(port, "/")[0], ask(port, method="POST")[0]) == (404, 405)


@pytest.mark.alone
def test_the_endpoint_follows_the_configuration(daemon):
    assert listening_ports(daemon) == []
    assert "libmicrohttpd" not in Path(f"/proc/{daemon.pid}/maps").read_text()
    with socket.create_server((LOOPBACK, 0)) as taken:
        port = taken.getsockname()[1]
        daemon.reload(f"[daemon]\nmetrics-listen = localhost:{port}\n")
        assert f"metrics on localhost:{port}: Address already in use" in daemon.log()
    daemon.wait_for_log("serves metrics")
    assert ask(port)[0] == 200

    daemon.reload(daemon.config.read_text() + "[users]\nmax-captures = 1\n")
    assert daemon.log().count("serves metrics") == 1 and listening_ports(daemon) == [port]
    daemon.reload("")
    assert listening_ports(daemon) == []


def test_clients_that_stall_or_say_too_much_hold_nobody_up(start_daemon):
    daemon = start_daemon(LISTEN)
    port, before = port_of(daemon), len(daemon.descriptors())
    with contextlib.ExitStack() as stack:
        for _ in range(40):
            stalled = stack.enter_context(
                socket.create_connection((LOOPBACK, port), source_address=("127.0.0.2", 0)))
            with contextlib.suppress(ConnectionError):
                stalled.sendall(b"GET /metr")
        assert ask(port)[0] == 200
        # The 8 that one address may have, and perhaps the last request's.
        assert len(daemon.descriptors()) - before in (8, 9)
        assert "tracectl_build_info" in daemon.ctl("metrics")
        with contextlib.suppress(ConnectionError):
            assert ask(port, Cookie="x" * 20_000)[0] == 431
    support.wait_for(lambda: len(daemon.descriptors()) == before, "the connections to close")


def test_the_text_file_tells_of_a_refused_reload_and_of_the_end(start_daemon, spawn):
    first, second = Path("first.prom").resolve(), Path("second.prom").resolve()
    config = f"[capture x]\npid = {steady(spawn).pid}\n[metrics]\ninterval = 1h\ntextfile = "
    daemon = start_daemon(f"{config}{first}\n")

    def wait_for_line(path, line):
        support.wait_for(lambda: path.exists() and f"\ntracectl_{line}\n" in path.read_text(), line)

    wait_for_line(first, "config_last_reload_successful 1")
    daemon.wait_for_log("capture x: active")
    daemon.reload("[captrue x]\n")
    wait_for_line(first, "config_last_reload_successful 0")
    daemon.reload(f"{config}{second}\n")
    wait_for_line(second, "config_last_reload_successful 1")
    assert not first.exists()
    assert 'state="active"' in second.read_text() and "tracectl_running 1" in second.read_text()

    assert daemon.terminate() == 0
    assert 'state="finalized"' in second.read_text() and "tracectl_running 0" in second.read_text()
    assert 'state="active"' not in second.read_text()
