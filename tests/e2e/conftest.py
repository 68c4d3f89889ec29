"""Fixtures that the end-to-end tests share. Helpers that are not fixtures are in support.py."""
import contextlib
import shutil
import subprocess

import pytest

import support
from cued import Cued
from harness import cgroups, sharing, workloads
from harness.browser import Browser
from harness.daemon import Daemon
from harness.sharing import pytest_configure  # noqa: F401
from harness.skipping import pytest_runtest_makereport  # noqa: F401

# So that a failure in these helpers shows its figures, as one in a test does.
pytest.register_assert_rewrite("calls", "captures", "fakegpu", "memory", "naming", "page", "probed",
                               "readers", "sampled", "scripted", "values")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    sharing.arrange(config, items)
    items.sort(key=lambda item: item.get_closest_marker("last") is not None)


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_protocol(item):
    with sharing.turn_of(item):
        yield


def pytest_runtest_setup(item):
    # Any -m replaces that of setup.cfg, and `-m costly` would choose one of these.
    if item.get_closest_marker("guest_only"):
        support.require(support.IN_GUEST, "it would disturb the host; use `make test-vm`")


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def private_libraries(tmp_path, monkeypatch):
    """Programs get copies of libsqlite3 and libstdc++, where wide probes slow nobody else."""
    folder = tmp_path / "libraries"
    folder.mkdir()
    for name in "libsqlite3.so.0", "libstdc++.so.6":
        shutil.copy(workloads.SQLITE_LIBRARY.with_name(name), folder)
    monkeypatch.setenv("LD_LIBRARY_PATH", str(folder))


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
def target(spawn):
    return Cued(spawn)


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
    support.require_root()
    support.available(cgroups.hierarchy)
    with cgroups.scratch() as folder:
        yield folder


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    chromium = support.available(Browser, tmp_path_factory.mktemp("chromium"))
    yield chromium
    chromium.close()
