"""What every field test needs."""
import os
import signal
from collections.abc import Iterator

import pytest

from field.sandbox import Sandbox, scratch
from harness.paths import Unavailable


def pytest_configure() -> None:
    # So that the fixtures clean up, as they do after Ctrl-C.
    for number in signal.SIGTERM, signal.SIGHUP:
        signal.signal(number, signal.default_int_handler)


def pytest_runtest_makereport(item: pytest.Item, call: pytest.CallInfo[None]) -> pytest.TestReport:
    """A test that needs what this machine lacks is skipped. In CI it fails."""
    report = pytest.TestReport.from_item_and_call(item, call)
    if call.excinfo and call.excinfo.errisinstance(Unavailable) and not os.environ.get("CI"):
        report.outcome = "skipped"
        report.longrepr = (str(item.path), (item.location[1] or 0) + 1, str(call.excinfo.value))
    return report


@pytest.fixture
def sandbox() -> Iterator[Sandbox]:
    if os.geteuid() != 0:
        raise Unavailable("loading BPF programs needs root")
    with scratch() as made:
        yield made
