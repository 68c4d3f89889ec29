"""Real samples of sqlite3, replayed through the pipeline as a large machine would deliver them."""
import json

from bench.measure import Bench, measure, sqlite_query
from harness.paths import BUILD, TRACECTL

REPLAY = BUILD / "bench" / "replay_samples"
CPUS, SECONDS = 256, 10
STACKS_TO_FINISH = 300_000


def save(name: str, seconds: float, *variables: str) -> str:
    measure("env", f"SAVE_TO={name}", *variables, BUILD / "tools" / "saving-tracectl", "record",
            "--", *sqlite_query(seconds))
    return name


def keep_up(bench: Bench) -> None:
    saved = save("walked.rings", 5)
    runs = [[int(word) for word in measure(REPLAY, "paced", saved, CPUS, SECONDS).stdout.split()]
            for _ in range(bench.runs)]
    cpu_ns, recorded = sorted((cpu_ns, recorded) for _, recorded, cpu_ns in runs)[len(runs) // 2]
    stacks = json.loads(measure(TRACECTL, "info", "replayed.trace", "--json").stdout)["stacks"]
    bench.figure(f"share of one core, {CPUS} CPUs at 999 Hz", cpu_ns / SECONDS / 1e7, "%",
                 at_most=100)
    bench.figure("  CPU a sample, from ring to file", cpu_ns / recorded / 1000, "us")
    bench.figure("  samples lost", sum(offered - kept for offered, kept, _ in runs), at_most=0)
    bench.figure("  whole stacks", 100 * stacks["whole"] / sum(stacks.values()), "%", at_least=99.5)


def scale(bench: Bench) -> None:
    saved = save("shipped.rings", 2, "SAVE_SHIPPED=1")

    def rate(workers: int) -> float:
        spent_ns = int(measure(REPLAY, "workers", saved, workers, STACKS_TO_FINISH).stdout)
        return STACKS_TO_FINISH / spent_ns * 1e6

    loop = "awk 'BEGIN { for (i = 0; i < 3e7; i++) sum += i }'"
    rates = bench.medians({"one": lambda: rate(1), "two": lambda: rate(2),
                           "loop": lambda: 1 / measure("sh", "-c", loop).wall,
                           "loops": lambda: 2 / measure("sh", "-c", f"{loop} & {loop}; wait").wall})
    bench.figure("shipped stacks that one worker finishes", rates["one"], "k/s")
    bench.figure("two workers, to one", rates["two"] / rates["one"], "times", at_least=1.6)
    bench.figure("  two processes that share nothing, to one", rates["loops"] / rates["loop"],
                 "times")


def run(bench: Bench) -> None:
    keep_up(bench)
    scale(bench)
