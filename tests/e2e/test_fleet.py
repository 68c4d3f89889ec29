"""The daemon's retention and its metrics."""
import contextlib
import os
import re
import shutil
import stat
import tempfile
from pathlib import Path

import pytest

import support
from captures import steady, wait_for_events
from harness.debian import Archive
from harness.paths import CACHE, filling
from harness.pyroscope import Pyroscope

pytestmark = pytest.mark.together


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    with Pyroscope() as started:
        yield started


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
