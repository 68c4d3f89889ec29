"""What every test against the release needs."""
import os
from pathlib import Path

import pytest

from harness.paths import Unavailable
from harness.skipping import pytest_runtest_makereport  # noqa: F401
from release import versions


@pytest.fixture(scope="session")
def old() -> versions.Version:
    if os.geteuid() != 0:
        raise Unavailable("loading BPF programs needs root")
    return versions.released()


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.chdir(tmp_path)
