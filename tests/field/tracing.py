"""Recording a program in a sandbox, and reading the trace."""
import contextlib
import json
import tempfile
from collections.abc import Iterator
from operator import itemgetter
from pathlib import Path
from typing import Any

from field.sandbox import Background, Sandbox
from harness import recipes
from harness.debian import output_of
from harness.paths import TRACECTL


class Trace:
    def __init__(self, sandbox: Sandbox) -> None:
        self.path = Path(tempfile.mkdtemp(prefix="trace-", dir=sandbox.folder)) / "tracectl.trace"

    def query(self, command: str, *arguments: object) -> Any:
        """The JSON of a reading command."""
        return json.loads(output_of(TRACECTL, command, self.path, *arguments, "--json"))

    def events(self, kind: str) -> list[Any]:
        """The events of that kind, in the order of their times."""
        lines = output_of(TRACECTL, "export", self.path, "--format", "jsonl").splitlines()
        return sorted((event for event in map(json.loads, lines) if event["kind"] == kind),
                      key=itemgetter("time_ns"))

    def functions(self, mode: str = "trace") -> dict[str, Any]:
        """All rows of that mode's report, by name. Of rows with one name, the first is kept."""
        rows = self.query("report", "--mode", mode, "--top", 0)[mode]["functions"]
        return {row["name"]: row for row in reversed(rows)}

    def by_value(self, options: list[str]) -> dict[Any, Any]:
        """The groups of a report by one key, by its values."""
        groups = self.query("report", *options)["trace"]["groups"]
        return {value: group for group in groups for value in group["key"].values()}

    def call_counts(self) -> dict[str, int]:
        return {name: row["calls"] for name, row in self.functions().items()}

    def assert_nothing_is_missing(self) -> None:
        """A trace that agrees with the program must also say that it is whole."""
        info = self.query("info")
        assert info["complete"] and info["events"]["lost"] == 0 and not info.get("gaps"), info


def choose(*patterns: str) -> list[str]:
    """The options that choose these functions."""
    return [word for pattern in patterns for word in ("-f", pattern)]


def recipe(question: str) -> tuple[list[str], list[str]]:
    """The options of the manual's `record`, less its target, and those of its `report`."""
    record, report = recipes.commands(question)
    assert record[:3] == ["record", "--pid", "812"] and report[0] == "report"
    return record[3:], report[1:]


@contextlib.contextmanager
def recording(sandbox: Sandbox, server: Background, *options: object) -> Iterator[Trace]:
    """Records a running server and its children within the block. Read the trace after it."""
    trace = Trace(sandbox)
    recorder = sandbox.start(TRACECTL, "record", "-o", trace.path, "--pid", server.process.pid,
                             *options, as_root=True)
    # The file gets its name once everything is attached.
    recorder.wait_until(trace.path.exists, "the capture to be active")
    yield trace
    recorder.stop()
    print(recorder.log(), end="")


def record_command(sandbox: Sandbox, options: list[str], *command: object) -> tuple[Trace, str]:
    """Records a command, which runs as root, and also returns its standard output."""
    trace = Trace(sandbox)
    return trace, sandbox.run(TRACECTL, "record", "-o", trace.path, *options, "--", *command,
                              as_root=True)
