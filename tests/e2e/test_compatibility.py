"""A trace of each format version, with every kind of event, goes on reading the same."""
import json

import pytest

import support
from cued import events

FIXTURES = support.ROOT / "tests" / "fixtures"
VERSION_1 = FIXTURES / "version1.trace"


def test_version_1_has_the_same_events():
    expected = [json.loads(line) for line in (FIXTURES / "version1.jsonl").read_text().splitlines()]
    found = events(VERSION_1)
    assert len(found) == len(expected) == 21
    # A later version may show more fields.
    assert [{key: event.get(key) for key in old} for event, old in zip(found, expected)] == expected


def test_version_1_has_the_same_counts_and_reports_every_mode():
    info = support.query("info", VERSION_1)
    assert (info["format_version"], info["complete"], info["duration_ns"]) == (1, True, 22_000_000)
    assert info["events"] == {"recorded": 13, "lost": 6, "filtered": 0, "overwritten": 0}
    assert {"sampling", "trace", "coverage", "gpu"} <= support.query("report", VERSION_1).keys()


@pytest.mark.parametrize("form", ["folded", "flamegraph", "perfetto", "lcov"])
def test_version_1_exports(form):
    assert "main" in support.tracectl("export", VERSION_1, "--format", form).stdout
