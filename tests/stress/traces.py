"""Reading back what the captures wrote."""
import json
import random
import subprocess
from pathlib import Path
from typing import Any

from harness.daemon import PATIENCE
from harness.paths import TRACECTL
from stress import targets

FORMATS = {"sampling": ["folded", "flamegraph", "pprof"], "trace": ["folded", "perfetto"],
           "coverage": ["lcov"]}


def tracectl(*arguments: object) -> bytes:
    result = subprocess.run([TRACECTL, *map(str, arguments)], capture_output=True,
                            timeout=PATIENCE)
    assert result.returncode == 0, f"{arguments} failed: {result.stderr!r}"
    return result.stdout


def check(files: list[Path], chance: random.Random) -> Any:
    """They are whole, and hold the targets and nothing else. Returns their counts of events."""
    counts = dict.fromkeys(["recorded", "lost", "filtered", "overwritten"], 0)
    for file in files:
        info = json.loads(tracectl("info", file, "--json"))
        assert info["complete"], f"{file} is not complete"
        strangers = [each for each in info["processes"] if each["name"] != targets.NAME]
        assert not strangers, f"{file} holds strangers: {strangers}"
        counts = {key: count + info["events"][key] for key, count in counts.items()}
    report = json.loads(tracectl("report", *files, "--json"))
    for function in report.get("trace", {}).get("functions", []):
        assert function["name"].startswith("churn_") or "cbrt" in function["name"], function
        assert function["recorded"] <= function["calls"], function
    if counts["recorded"]:
        formats = [name for mode in info["modes"] for name in FORMATS[mode]]
        tracectl("export", *files, "--format", chance.choice(["jsonl", *formats]))
    return counts
