"""Reading back what the captures wrote."""
import json
import random
import re
import subprocess
from collections.abc import Container
from pathlib import Path
from typing import Any

from harness.daemon import PATIENCE
from harness.paths import TRACECTL
from stress import targets

FORMATS = {"sampling": ["folded", "flamegraph", "pprof", "otlp"], "trace": ["folded", "perfetto"],
           "coverage": ["lcov"], "memory": ["flamegraph", "pprof", "perfetto"]}
TRACED = re.compile(r"churn_.*|.*cbrt.*|usdt:churn:summed|syscall:.*|round|sum")
# A short or a paused capture may have no call.
NO_SUBJECT = re.compile(rb"no recorded call|nothing to explain|too short to be recorded")


def tracectl(*arguments: object) -> bytes:
    result = subprocess.run([TRACECTL, *map(str, arguments)], capture_output=True,
                            timeout=PATIENCE)
    assert result.returncode == 0, f"{arguments} failed: {result.stderr!r}"
    return result.stdout


def check_explanations(files: list[Path]) -> int:
    """Each path covers its call, without a gap. Returns how many there are."""
    result = subprocess.run([TRACECTL, "explain", "--json", *files], capture_output=True,
                            timeout=PATIENCE)
    if result.returncode == 1 and NO_SUBJECT.search(result.stderr):
        return 0
    assert result.returncode == 0, f"explain failed: {result.stderr!r}"
    calls = json.loads(result.stdout)["calls"]
    for call in calls:
        assert sum(step["duration_ns"] for step in call["path"]) == call["duration_ns"], call
    return len(calls)


def check_values(files: list[Path]) -> set[str]:
    """Those of plans.VALUES. Returns the names of the calls."""
    threads = json.loads(tracectl("timeline", *files, "--json"))["trace"]["threads"]
    calls = [call for thread in threads for call in thread["calls"]]
    for call in calls:
        values = call.get("values", {})
        if call["name"] == "usdt:churn:summed":
            assert values["arg1"] == targets.sum_from(values["arg0"]), call
        elif "path" in values and "marks" not in call:
            assert values["path"].endswith("/churn_plugin"), call
    return {call["name"] for call in calls}


def check(files: list[Path], chance: random.Random, scripts: Container[int] = ()) -> Any:
    """They are whole, and hold only churn or those pids. Returns their counts of events."""
    counts = dict.fromkeys(["recorded", "lost", "filtered", "overwritten"], 0)
    for file in files:
        info = json.loads(tracectl("info", file, "--json"))
        assert info["complete"], f"{file} is not complete"
        strangers = [each for each in info["processes"]
                     if each["name"] != targets.NAME and each["pid"] not in scripts]
        assert not strangers, f"{file} holds strangers: {strangers}"
        counts = {key: count + info["events"][key] for key, count in counts.items()}
    report = json.loads(tracectl("report", *files, "--json"))
    for function in report.get("trace", {}).get("functions", []):
        assert TRACED.fullmatch(function["name"]), function
        assert function["recorded"] <= function["calls"], function
    if counts["recorded"]:
        if "--explain" in info["options"]:
            check_explanations(files)
        if "--span" in info["options"]:
            check_values(files)
        formats = [name for mode in info["modes"] for name in FORMATS[mode]]
        tracectl("export", *files, "--format", chance.choice(["jsonl", *formats]))
    return counts
