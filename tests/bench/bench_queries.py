"""The next morning: a question to a day of rotated files."""
import json

from bench.measure import Bench, Usage, measure
from harness.paths import BUILD, TRACECTL

FILES = 24 * 60
SAMPLES_A_FILE = 13_900
QUESTION = ("report", "--capture", "host", "--state-dir", ".", "--by", "container", "--every", "1h")


def run(bench: Bench) -> None:
    measure(BUILD / "bench" / "day_of_files", 0, FILES, SAMPLES_A_FILE)
    answer = json.loads(measure(TRACECTL, *QUESTION, "--json").stdout)["sampling"]
    assert sum(group["samples"] for group in answer["groups"]) == FILES * SAMPLES_A_FILE
    runs: list[Usage] = []

    def ask() -> float:
        runs.append(measure(TRACECTL, *QUESTION))
        return runs[-1].wall

    title = "--by container --every 1h, 20 million samples"
    bench.figure(f"{title}: time", bench.medians({"report": ask})["report"], "s", at_most=10)
    bench.figure(f"{title}: memory", max(usage.peak_bytes for usage in runs) / 1e6, "MB",
                 at_most=200)
