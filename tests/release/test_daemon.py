"""The released client, configuration and bus calls work with this daemon."""
import json
import re
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest

from harness import bus, workloads
from harness.daemon import PATIENCE, Daemon
from harness.debian import output_of
from harness.paths import tool
from release.shapes import changes
from release.versions import PRESENT, SOURCE, Version

# With the example, every key of the release. It is only checked, and never run.
EVERY_KEY = """
[push]
url = http://127.0.0.1:1/ingest
username = me
password_file = /etc/tracectl/password
TENANT = "team-a"
ca-file = /etc/tracectl/ca.pem
spool-size = 8MiB
[metrics]
textfile = /tmp/tracectl.prom
interval = 1m30s
[capture calls]
pid = 1,2
no-children = yes
output = calls.trace
mode = sampling,trace,coverage,gpu
delay = 1.5s
duration = 1h
symbols = names
label = team=ops
frequency = 99
clock = wall
function = lib*:handle_*   ; a comment
function = @hip
exclude = *_slow
threshold = 1ms
max-overhead = off
exits = safe
args = yes
stacks = no
granularity = block
flush = interval=2s,size=1M
buffer-size = 32K
buffer-max = 10
grace-period = 1s
trigger = slow=200ms
trigger = gpu-fault
sync = flush
rotate = 10M
ring-size = 1M
workers = 2
[capture box]
container = web
no-file-flush = yes
trigger = crash
[capture slice]
cgroup = /system.slice
"""
BY_CHANCE = frozenset({"warnings"})


@pytest.fixture
def target() -> Iterator[int]:
    with subprocess.Popen([workloads.build("steady.c")], stdout=subprocess.PIPE) as process:
        assert process.stdout and process.stdout.readline() == b"ready\n"
        yield process.pid
        process.kill()


def wait_for_events(daemon: Daemon, client: Version) -> None:
    deadline = time.monotonic() + PATIENCE
    while client.query("status", "x", "--socket", daemon.socket)["events"]["recorded"] < 20:
        assert time.monotonic() < deadline, daemon.log()
        time.sleep(0.02)


def script(client: Version, server: Version, target: int) -> dict[str, Any]:
    """What each command of a capture's life prints."""
    with Daemon(program=server.tracectld) as daemon:
        socket, snapshot = ["--socket", daemon.socket], daemon.folder / "snapshot"
        said = {"start": client.query("start", "--name", "x", "--pid", target, *socket)}
        wait_for_events(daemon, client)
        for line in ("status x", "list", "flush x", f"snapshot x -o {snapshot}", "pause x",
                     "resume x", "stop x"):
            said[line.split()[0]] = client.query(*line.split(), *socket)
        assert [said[name]["state"] for name in ("start", "pause", "resume", "stop")] == [
            "active", "paused", "active", "finalized"]
        for path in snapshot, said["stop"]["output"]:
            info = PRESENT.query("info", path)
            assert info["complete"] and info["events"]["recorded"] >= 20
        said["metrics"] = {re.sub(r'="[^"]*"', "", line.rsplit(" ", 1)[0]): 0
                           for line in client.run("metrics", *socket).splitlines()
                           if not line.startswith("#")}
        assert client.attempt("status", "absent", *socket).returncode == 1
        return said


@pytest.mark.parametrize("client", ["released", "present"])
def test_a_client_gets_the_same_keys_and_metrics(old: Version, target: int, client: str) -> None:
    after = script(old if client == "released" else PRESENT, PRESENT, target)
    assert changes(script(old, old, target), after, BY_CHANCE) == []


def test_the_bus_keeps_its_members_and_the_types_in_a_capture(old: Version, target: int) -> None:
    def seen(server: Version) -> set[tuple[str, ...]]:
        with Daemon(program=server.tracectld) as daemon:
            old.run("start", "--name", "x", "--pid", target, "--socket", daemon.socket)
            busctl = [tool("busctl"), f"--address=unix:path={daemon.socket}"]
            place = [bus.SERVICE, bus.OBJECT, bus.SERVICE]
            members = re.findall(r"^\.(\w+) +(?:(method) +(\S+) +(\S+)|(property) +(\S+))",
                                 output_of(*busctl, "introspect", *place), re.M)
            (capture,) = json.loads(output_of(*busctl, "--json=short", "call", *place, "Status",
                                              "s", "x"))["data"]
            return {*members, *((key, value["type"]) for key, value in capture.items())}

    before = seen(old)
    assert {"Start", "Version", "whole_stacks"} <= {each[0] for each in before}
    assert before <= seen(PRESENT)


@pytest.mark.parametrize("which", ["example", "every key"])
def test_a_configuration_is_understood_as_it_was(old: Version, which: str) -> None:
    def understood(version: Version) -> set[tuple[str, str]]:
        text = output_of(version.tracectld, "--check-config", "--config", "conf")
        return {(name, line) for name, body in re.findall(r"^(\[.*\])\n([^[]*)", text, re.M)
                for line in body.splitlines() if line}

    example = re.sub(r"(?m)^#(?=\S)", "", (SOURCE / "packaging/tracectld.conf").read_text())
    Path("conf").write_text(example if which == "example" else EVERY_KEY)
    assert len(understood(old)) > 10 and understood(old) <= understood(PRESENT)


def test_an_upgrade_goes_on_with_the_configuration_and_the_files(old: Version, target: int) -> None:
    with Daemon(f"[capture x]\npid = {target}\nrotate = 1h\n", old.tracectld) as daemon:
        capture = ["info", "--capture", "x", "--state-dir", daemon.state]
        wait_for_events(daemon, old)
        assert daemon.terminate() == 0
        before = old.query(*capture)["events"]["recorded"]
        daemon.command[0] = str(PRESENT.tracectld)
        daemon.start()
        wait_for_events(daemon, old)
        after = old.query("stop", "x", "--socket", daemon.socket)["events"]["recorded"]
        info = PRESENT.query(*capture)
        assert (info["files"], info["complete"]) == (2, True)
        assert info["events"]["recorded"] == before + after
