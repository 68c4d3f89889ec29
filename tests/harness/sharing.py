"""What may run beside a test under pytest-xdist.

The nearest of the markers `together`, `in_turn` and `alone` counts. A test with none runs alone.
"""
import contextlib
import fcntl
import re
import sys
from collections.abc import Iterator
from typing import Any

import pytest

# In the order of the run. One worker has the first and last kind, and so the most to do.
KINDS = ("in_turn", "together", "alone")
CAPTURE_WITH_PROBES = re.compile(
    r"/tracectl (record|start|top) ((?!-- ).)*?"
    r"(?<!\S)(-f|--function|--span|--mode[ =]\S*(trace|coverage|memory|gpu))\b")

_probes_are_forbidden = False


def kind_of(item: pytest.Item) -> str:
    if item.get_closest_marker("costly"):
        return "alone"
    return next((mark.name for mark in item.iter_markers() if mark.name in KINDS), "alone")


def is_worker(config: pytest.Config) -> bool:
    return hasattr(config, "workerinput")


def arrange(config: pytest.Config, items: list[pytest.Item]) -> None:
    """Must come before xdist's own pytest_collection_modifyitems, which reads the groups."""
    if is_worker(config):
        items.sort(key=lambda item: KINDS.index(kind_of(item)))
        for item in items:
            if kind_of(item) != "together":
                item.add_marker(pytest.mark.xdist_group("serial"))


def _refuse_probes(event: str, details: tuple[Any, ...]) -> None:
    """Without this, a wrong marker would show only as another test's rare failure."""
    if event == "subprocess.Popen" and _probes_are_forbidden:
        if CAPTURE_WITH_PROBES.search(" ".join(map(str, details[1]))):
            pytest.fail("a test that places probes cannot be `together`; mark it `in_turn`")


def pytest_configure(config: pytest.Config) -> None:
    if is_worker(config):
        sys.addaudithook(_refuse_probes)


@contextlib.contextmanager
def turn_of(item: pytest.Item) -> Iterator[None]:
    """The workers share a lock on this file, from a test's setup to its teardown."""
    global _probes_are_forbidden
    _probes_are_forbidden = kind_of(item) == "together"
    with open(__file__) as lock:
        if is_worker(item.config):
            fcntl.flock(lock, fcntl.LOCK_EX if kind_of(item) == "alone" else fcntl.LOCK_SH)
        yield
