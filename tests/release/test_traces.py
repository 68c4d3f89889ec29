"""The release's traces open whole, and what reads them gets the same keys and totals."""
import json
import re
from collections import Counter
from pathlib import Path
from typing import Any

import pytest

from harness import workloads
from release.shapes import changes
from release.versions import PRESENT, SOURCE, Version

CALLS = "-f outer -f inner --threshold 0 --max-overhead off"
RECORDINGS = {
    "sampling": "",
    "wall": "--clock wall --label team=ops",
    "trace": f"{CALLS} --args --stacks",
    "counted": "-f outer -f inner --threshold 1h --exits safe",
    "functions": "--mode coverage",
    "blocks": "--mode coverage --granularity block",
    "flight": "--flight --buffer-size 1K --buffer-max 2 --frequency 4999",
    "together": f"--mode sampling,trace,coverage {CALLS}",
}
# GPU mode needs a card or a guest, so its traces are those that the release's own tests have.
STORED = ["version1", "version1-rare"]
VIEWS = ["info", "report --top 0", "report --tree", "report --callers", "report --lines",
         "report --per-thread", "report --missed", "report --histogram inner",
         "report --raw-frames", "timeline", "diff {}"]
BY_CHANCE = frozenset({"partial_reasons", "wakers", "notices", "file", "line"})


def command() -> list[object]:
    return [workloads.build("named.c", "-g", name="app"), 300]


def record(version: Version, name: str, path: Path) -> Path:
    version.run("record", "-o", path, *RECORDINGS[name].split(), "--", *command())
    return path


@pytest.fixture(scope="module", params=[*RECORDINGS, *STORED])
def trace(request: Any, old: Version, tmp_path_factory: pytest.TempPathFactory) -> Path:
    name = f"{request.param}.trace"
    if request.param in STORED:
        return SOURCE / "tests/fixtures" / name
    return record(old, request.param, tmp_path_factory.mktemp("old") / name)


def views(old: Version, trace: Path) -> dict[str, Any]:
    """Those that the release has for this trace."""
    results = {view: old.attempt(*words(view, trace), "--json") for view in VIEWS}
    found = {view: json.loads(result.stdout) for view, result in results.items()
             if result.returncode == 0}
    assert {"info", "report --top 0"} <= set(found)
    return found


def words(view: str, trace: Path) -> list[object]:
    return [*(trace if word == "{}" else word for word in view.split()), trace]


def events(version: Version, trace: Path) -> list[Any]:
    lines = version.run("export", trace, "--format", "jsonl", "--raw-frames").splitlines()
    return [json.loads(line) for line in lines]


def totals(version: Version, trace: Path) -> dict[str, Any]:
    info, report = version.query("info", trace), version.query("report", "--top", 0, trace)
    found = {key: info[key] for key in ("format_version", "complete", "duration_ns", "events",
                                        "events_by_mode", "stacks", "labels", "modes")}
    for mode, keys in {"sampling": ["samples", "states"], "coverage": ["covered", "possible"],
                       "gpu": ["jobs", "incomplete_jobs"]}.items():
        found |= {f"{mode} {key}": report[mode][key] for key in keys if mode in report}
    found["calls"] = {row["name"]: (row["calls"], row["total_ns"], row["self_ns"])
                      for row in report.get("trace", {}).get("functions", [])}
    found["busy"] = {ring["name"]: ring["busy_ns"]
                     for ring in report.get("gpu", {}).get("rings", [])}
    return found


def test_it_opens_whole_with_the_same_totals(old: Version, trace: Path) -> None:
    before = totals(old, trace)
    assert (before["format_version"], before["complete"]) == (1, True)
    assert before["events"]["recorded"] + before["events"]["filtered"] > 0
    assert totals(PRESENT, trace) == before


def test_every_event_keeps_its_fields_and_their_values(old: Version, trace: Path) -> None:
    before, after = events(old, trace), events(PRESENT, trace)
    assert len(after) == len(before) > 0
    assert [{key: new.get(key) for key in was} for was, new in zip(before, after)] == before


def test_every_view_keeps_its_keys(old: Version, trace: Path) -> None:
    assert [f"{view}: {change}" for view, before in views(old, trace).items()
            for change in changes(before, PRESENT.query(*words(view, trace)))] == []


def assert_lcov_agrees(before: str, after: str) -> None:
    """The one difference: lcov 2 needs a line for each function's head, and the totals count it."""
    old, new = (Counter(line for line in text.splitlines() if not line.startswith(("LF:", "LH:")))
                for text in (before, after))
    heads = tuple(f"DA:{number}," for number in re.findall(r"^FN:(\d+),", before, re.M))
    assert old and not old - new
    assert [line for line in new - old if not line.startswith(heads)] == []


def test_every_export_is_still_made(old: Version, trace: Path) -> None:
    made = [name for name in ("folded", "lcov", "flamegraph", "pprof", "perfetto", "jsonl")
            if old.attempt("export", trace, "--format", name, "--raw-frames",
                           "-o", f"old.{name}").returncode == 0]
    assert "jsonl" in made
    for name in made:
        PRESENT.run("export", trace, "--format", name, "--raw-frames", "-o", f"new.{name}")
        before, after = Path(f"old.{name}").read_bytes(), Path(f"new.{name}").read_bytes()
        assert after or not before, name
        if name == "folded":
            assert Counter(after.splitlines()) == Counter(before.splitlines())
        if name == "lcov":
            assert_lcov_agrees(before.decode(), after.decode())


@pytest.mark.parametrize("name", RECORDINGS)
def test_a_script_that_records_anew_finds_its_keys(old: Version, name: str) -> None:
    before, after = record(old, name, Path("old")), record(PRESENT, name, Path("new"))
    assert [f"{view}: {change}" for view, was in views(old, before).items()
            for change in changes(was, PRESENT.query(*words(view, after)), BY_CHANCE)] == []


@pytest.mark.parametrize("options", ["", CALLS])
def test_top_keeps_its_keys(old: Version, options: str) -> None:
    before, after = (
        [json.loads(line) for line in version.run("top", "--json", "--interval", "100ms",
                                                  *options.split(), "--", command()[0], 1000)
         .splitlines()] for version in (old, PRESENT))
    assert changes(before, after, BY_CHANCE) == []
