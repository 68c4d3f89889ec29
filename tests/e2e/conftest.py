"""Fixtures that the end-to-end tests share. Helpers that are not fixtures are in support.py."""
import contextlib
import subprocess
import tempfile
from pathlib import Path

import pytest

import support
from harness.daemon import Daemon


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: item.get_closest_marker("last") is not None)


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def spawn():
    """Starts processes that are killed, by their id, when the test ends."""
    started = []

    def start(*command, **options):
        started.append(subprocess.Popen([str(word) for word in command], **options))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        with process:
            pass


@pytest.fixture
def start_daemon(monkeypatch):
    """Starts a daemon with the text of a configuration. tracectl then finds it by itself."""
    support.require_root()
    with contextlib.ExitStack() as stack:
        def start(config=""):
            started = stack.enter_context(Daemon(config))
            monkeypatch.setenv("TRACECTL_SOCKET", str(started.socket))
            monkeypatch.setenv("TRACECTL_STATE_DIR", str(started.state))
            return started

        yield start


@pytest.fixture
def daemon(start_daemon):
    return start_daemon()


@pytest.fixture
def cgroup():
    """The folder of a new, empty v2 cgroup. Whatever is in or below it is killed at the end."""
    support.require_root()
    mounts = [line.split() for line in Path("/proc/mounts").read_text().splitlines()]
    roots = [mount[1] for mount in mounts if mount[2] == "cgroup2"]
    support.require(roots, "cgroup v2 is not mounted")
    folder = Path(tempfile.mkdtemp(prefix="tracectl-test-", dir=roots[0]))
    folder.chmod(0o755)
    yield folder
    (folder / "cgroup.kill").write_text("1")
    support.wait_for(lambda: "populated 0" in (folder / "cgroup.events").read_text(),
                     "the cgroup to empty")
    for events in sorted(folder.rglob("cgroup.events"), key=lambda path: -len(path.parts)):
        events.parent.rmdir()
