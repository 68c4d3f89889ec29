"""The daemon's retention, its push to a stand-in for Pyroscope, and its metrics."""
import base64
import contextlib
import os
import re
import shutil
import socket
import stat
import tempfile
from pathlib import Path

import pytest

import support
from captures import steady, wait_for_events
from harness.debian import Archive
from harness.paths import CACHE, filling
from pyroscope import HANG, Pyroscope

SECRET = "glc_s3cr3t-t0ken"


@pytest.fixture
def serve(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    with contextlib.ExitStack() as stack:
        yield lambda **options: stack.enter_context(Pyroscope(**options))


@pytest.fixture
def server(serve):
    return serve()


def metrics(daemon):
    lines = (line.rsplit(" ", 1) for line in daemon.ctl("metrics").splitlines() if line[0] != "#")
    return {name.removeprefix("tracectl_"): float(value) for name, value in lines}


def wait_for_metric(daemon, name, value):
    support.wait_for(lambda: metrics(daemon)[name] >= value, f"{name} to reach {value}")


def pushes(result):
    return f'pushes_total{{result="{result}"}}'


def finish_one_file(daemon, target, name="x"):
    daemon.ctl("start", "--name", name, "--pid", target.pid, "--rotate", "1h")
    wait_for_events(daemon, name, 5)
    daemon.ctl("stop", name)


def rotated(daemon):
    return sorted(daemon.state.glob("*Z.trace"))


def test_every_sample_of_the_rotated_files_is_pushed_once(start_daemon, spawn, server):
    daemon = start_daemon(f"[push]\nurl = {server.url}/\ntenant = team-a\n"
                          f"[capture web]\npid = {steady(spawn).pid}\nrotate = 200ms\n"
                          "label = region=eu,west}\n")
    server.wait_for(2)
    daemon.ctl("stop", "web")
    counts = [support.query("info", path)["events"]["recorded"] for path in rotated(daemon)]
    counts = [count for count in counts if count]
    wait_for_metric(daemon, pushes("sent"), len(counts))

    assert len(server.requests) == len(counts)
    for request, count in zip(server.requests, counts):
        assert request.status == 200 and request.headers["X-Scope-OrgID"] == "team-a"
        assert "Authorization" not in request.headers
        assert {"host": socket.gethostname(), "capture": "web", "region": "eu_west_"}.items() \
            <= request.labels.items()
        assert f"Total samples = {count} " in request.pprof("-top", "-sample_index=samples")
    assert "steady_work" in server.requests[counts.index(max(counts))].pprof("-top")
    assert os.listdir(daemon.state / "spool") == []


def test_profiles_are_labelled_by_unit_and_container(start_daemon, spawn, server, cgroup):
    container = "c0ffee" * 10 + "beef"
    for folder in "api.service", f"docker-{container}.scope":
        (cgroup / folder).mkdir()
        (cgroup / folder / "cgroup.procs").write_text(str(steady(spawn).pid))
    daemon = start_daemon(f"[push]\nurl = {server.url}\n")
    daemon.ctl("start", "--name", "x", "--cgroup", cgroup, "--rotate", "1h")
    wait_for_events(daemon, "x", 100)
    daemon.ctl("stop", "x")
    unit, contained = server.wait_for(2)
    assert (unit.service, unit.labels["unit"]) == ("api.service", "api.service")
    assert "container" not in unit.labels and contained.labels["container_id"] == container
    for request in unit, contained:
        assert request.status == 200 and "steady" in request.pprof("-tags")


@pytest.mark.parametrize("keys, header", [
    ("token-file = secret", f"Bearer {SECRET}"),
    ("username = 42\npassword-file = {here}/secret",
     "Basic " + base64.b64encode(f"42:{SECRET}".encode()).decode()),
])
def test_credentials_reach_the_server_and_nothing_else(start_daemon, spawn, server, monkeypatch,
                                                       keys, header):
    monkeypatch.setenv("CREDENTIALS_DIRECTORY", os.getcwd())
    Path("secret").write_text("stale\n")
    server.authorization = header
    daemon = start_daemon(f"[push]\nurl = {server.url}\n{keys.format(here=os.getcwd())}\n")
    target = steady(spawn)
    finish_one_file(daemon, target)
    daemon.wait_for_log("HTTP status 401; check the credentials")

    Path("secret").write_text(f"\ufeff{SECRET}\r\n")
    server.script = [(400, {}, f"bad request with {header}".encode())]
    for _ in range(2):
        finish_one_file(daemon, target)
    assert [request.status for request in server.wait_for(3)] == [401, 400, 200]
    shown = [daemon.log(), daemon.ctl("metrics"), daemon.ctl("list", "--json"),
             *(support.tracectl("info", path, "--json").stdout for path in rotated(daemon))]
    assert not any(secret in text for text in shown for secret in (SECRET, header.split()[1]))


def test_only_what_is_retryable_is_sent_again(start_daemon, spawn, server):
    server.script = [(422, {}, b"too old\x1b[2J"), (307, {"Location": server.url + "/moved"}, b""),
                     (429, {"Retry-After": 2}, b""), (503, {}, b"")]
    daemon = start_daemon(f"[push]\nurl = {server.url}\n")
    target = steady(spawn)
    for name in "refused", "moved", "kept":
        finish_one_file(daemon, target, name)
    wait_for_metric(daemon, pushes("sent"), 1)

    assert [request.labels["capture"] for request in server.requests] \
        == ["refused", "moved", "kept", "kept", "kept"]
    first, second, third = server.requests[2:]
    # The first wait would be 1 s but for the header, and the second is twice that.
    assert second.arrived - first.arrived >= 2 and third.arrived - second.arrived >= 2
    assert first.body == third.body and "422; too old\\x1b[2J" in daemon.log()
    found = metrics(daemon)
    assert (found[pushes("rejected")], found["push_retries_total"]) == (2, 2)


def test_the_spool_is_bounded_and_survives_a_killed_daemon(start_daemon, spawn, server):
    server.script = [(HANG, {}, b"")] * 2
    daemon = start_daemon(f"[push]\nurl = {server.url}\nspool-size = 64K\n")
    daemon.ctl("start", "--name", "x", "--pid", steady(spawn).pid, "--rotate", "100ms")
    wait_for_metric(daemon, pushes("dropped"), 2)
    daemon.kill()
    waiting = sorted((daemon.state / "spool").glob("*.push"))
    bodies = [path.read_bytes().split(b"\n", 1)[1] for path in waiting]
    assert 8 <= len(waiting) <= 17

    daemon.start()
    server.wait_for(2)
    assert daemon.terminate() == 0, "a server that hangs does not hold the daemon up"
    daemon.start()
    support.wait_for(lambda: not os.listdir(daemon.state / "spool"), "the spool to empty")
    sent = [request.body for request in server.requests[2:]]
    assert len(sent) >= 8 and sent == bodies[-len(sent):]


def test_a_reload_does_not_wait_for_the_old_push(start_daemon, spawn, serve):
    old, new = serve(), serve()
    os.mkfifo("token")
    daemon = start_daemon(f"[push]\nurl = {old.url}\ntoken-file = {os.getcwd()}/token\n")
    target = steady(spawn)
    finish_one_file(daemon, target, "before")
    # It opens once the daemon reads from it, which then waits for as long as it stays open.
    with open("token", "w"):
        daemon.reload(f"[push]\nurl = {new.url}\n")
        finish_one_file(daemon, target, "meanwhile")
    assert [request.labels["capture"] for request in new.wait_for(2)] == ["before", "meanwhile"]


def make_certificate(name, subject):
    """Leaves NAME.crt, and returns a file that has its key too."""
    support.run(support.tool("openssl"), "req", "-x509", "-newkey", "ed25519", "-nodes",
                "-subj", f"/CN={name}", "-addext", f"subjectAltName={subject}",
                "-keyout", "key", "-out", f"{name}.crt")
    Path(name).write_text(Path("key").read_text() + Path(f"{name}.crt").read_text())
    return name


def test_certificates_are_verified(start_daemon, spawn, serve):
    server = serve(certificate=make_certificate("right", "IP:127.0.0.1"))
    misnamed = serve(certificate=make_certificate("wrong", "DNS:elsewhere.invalid"))

    daemon = start_daemon(f"[push]\nurl = {server.url}\n")
    finish_one_file(daemon, steady(spawn))
    daemon.wait_for_log("self-signed certificate")
    daemon.reload(f"[push]\nurl = {misnamed.url}\nca-file = {os.getcwd()}/wrong.crt\n")
    daemon.wait_for_log("subject name")
    assert server.requests == misnamed.requests == []
    daemon.reload(f"[push]\nurl = {server.url}\nca-file = {os.getcwd()}/right.crt\n")
    assert server.wait_for(1)[0].status == 200


def test_nothing_is_loaded_or_spooled_unless_configured(daemon, spawn):
    finish_one_file(daemon, steady(spawn))
    assert "libcurl" not in Path(f"/proc/{daemon.pid}/maps").read_text()
    assert not (daemon.state / "spool").exists() and "push" not in daemon.ctl("metrics")


def test_retention_deletes_only_our_own_old_files(start_daemon, spawn):
    daemon = start_daemon("[retention]\nmax-size = 8K\nmax-age = 1d\n")
    target = steady(spawn)
    finish_one_file(daemon, target, "old")
    (old,) = rotated(daemon)
    others = [shutil.copy(old, daemon.state / "saved.trace"),
              shutil.copy(daemon.config, daemon.state / "x.20200101T000000.000Z.trace")]
    for path in old, *others:
        os.utime(path, (0, 0))
    finish_one_file(daemon, target, "new")
    support.wait_for(lambda: not old.exists(), "the old file to go")
    (new,) = daemon.state.glob("new.*")

    daemon.ctl("start", "--name", "x", "--pid", target.pid, "--rotate", "100ms")
    support.wait_for(lambda: not new.exists(), "the oldest file to make room")
    daemon.ctl("stop", "x")

    def size():
        with contextlib.suppress(FileNotFoundError):
            return sum(path.stat().st_size for path in rotated(daemon) if path not in others)

    support.wait_for(lambda: 0 < (size() or 0) <= 8192, "the rest to fit")
    assert all(path.exists() for path in others)


def promtool():
    """Unpacked from Debian's package, since installing that would start a server."""
    folder = CACHE / "prometheus"
    with filling(folder) as needed, tempfile.TemporaryDirectory() as scratch:
        if needed:
            Archive("bookworm", Path(scratch)).unpack({"prometheus"}, folder)
    return folder / "usr" / "bin" / "promtool"


def test_metrics_pass_promtool_and_agree_with_status(start_daemon, spawn, server):
    textfile = Path("tracectl.prom").resolve()
    daemon = start_daemon(f"[push]\nurl = {server.url}\n"
                          f"[metrics]\ntextfile = {textfile}\ninterval = 1s\n")
    finish_one_file(daemon, steady(spawn))
    support.wait_for(lambda: textfile.exists() and f"{pushes('sent')} 1" in textfile.read_text(),
                     "the push to show in the file")
    assert stat.S_IMODE(textfile.stat().st_mode) == 0o644

    for text in textfile.read_text(), daemon.ctl("metrics"):
        assert support.run(promtool(), "check", "metrics", input=text).stderr == ""
    found, info = metrics(daemon), support.query("info", *rotated(daemon))
    assert found['events_total{capture="x"}'] == info["events"]["recorded"]
    assert found['stacks_recorded{capture="x",kind="whole"}'] == info["stacks"]["whole"]
    assert found['written_bytes_total{capture="x"}'] == rotated(daemon)[0].stat().st_size
    assert found['capture_processes{capture="x"}'] == 0
    assert found["push_sent_bytes_total"] == len(server.requests[0].body)
    assert 0.5 < found["resident_memory_bytes"] / (daemon.figure("VmRSS") * 1024) < 2

    manual = (support.ROOT / "docs" / "fleet.md").read_text()
    assert [name for name in found if f"`{re.split('{', name)[0]}`" not in manual] == []
