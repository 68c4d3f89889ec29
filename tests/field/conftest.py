"""What every field test needs."""
import os
import signal
from collections.abc import Iterator

import pytest

from field.sandbox import Sandbox, scratch
from harness.paths import Unavailable
from harness.skipping import pytest_runtest_makereport  # noqa: F401


def pytest_configure() -> None:
    # So that the fixtures clean up, as they do after Ctrl-C.
    for number in signal.SIGTERM, signal.SIGHUP:
        signal.signal(number, signal.default_int_handler)


@pytest.fixture
def sandbox() -> Iterator[Sandbox]:
    if os.geteuid() != 0:
        raise Unavailable("loading BPF programs needs root")
    with scratch() as made:
        yield made
