"""A hook for a conftest.py to import."""
import os

import pytest

from harness.paths import Unavailable


def pytest_runtest_makereport(item: pytest.Item, call: pytest.CallInfo[None]) -> pytest.TestReport:
    """A test that needs what this machine lacks is skipped. In CI it fails."""
    report = pytest.TestReport.from_item_and_call(item, call)
    if call.excinfo and call.excinfo.errisinstance(Unavailable) and not os.environ.get("CI"):
        report.outcome = "skipped"
        report.longrepr = (str(item.path), (item.location[1] or 0) + 1, str(call.excinfo.value))
    return report
