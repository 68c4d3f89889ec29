"""What recording for `explain` costs, how fast it reads, and how good its predictions are."""
import functools
import json
import statistics
import time
from bisect import bisect

from bench.measure import Bench, measure
from field import sandbox
from field.test_postgresql import PostgreSQL
from harness import workloads
from harness.daemon import Daemon
from harness.paths import TRACECTL

WINDOW = 0.3
SPAN = "transaction=usdt:postgresql:transaction__start..usdt:postgresql:transaction__commit"
PREDICTIONS = [("serial", "parse"), ("parallel", "long_half"), ("parallel", "short_half"),
               ("pipeline", "produce")]


def slowdowns(postgres: PostgreSQL, clients: int, pairs: int,
              *options: object) -> tuple[float, float]:
    """In the first window after a resume, which places the probes anew, and in the next.

    The host's speed drifts by more than these, so one capture is paused and resumed in turn.
    """
    box = postgres.sandbox
    seconds = round(pairs * 2 * (2 * WINDOW + 0.1)) + 4
    load = box.start(postgres.programs / "pgbench", f"--client={clients}", f"--time={seconds}",
                     "--log", "--log-prefix=transactions")
    turns = []
    with Daemon() as daemon:
        daemon.ctl("start", "--name", "x", "--pid", postgres.server.process.pid, *options)
        time.sleep(1.5)
        for command in ["pause", "resume"] * pairs:
            daemon.ctl(command, "x")
            turns.append(time.time())
            time.sleep(2 * WINDOW)
    load.process.wait()
    log = box.folder / f"transactions.{load.process.pid}"
    ends = sorted(int(row[4]) + int(row[5]) / 1e6 for row in map(str.split, log.open()))

    def slowdown(delay: float) -> float:
        counts = [bisect(ends, turn + delay + WINDOW) - bisect(ends, turn + delay)
                  for turn in turns if turn + delay + WINDOW < ends[-1]]
        return statistics.median(paused / active
                                 for paused, active in zip(counts[::2], counts[1::2]))

    return slowdown(0), slowdown(WINDOW)


def pgbench(bench: Bench) -> None:
    with sandbox.scratch() as box:
        postgres = PostgreSQL(box, log_statement="none")
        postgres.run("pgbench", "--initialize", "--quiet", "--scale=4")
        for clients, has_spans in (1, True), (4, False), (4, True):
            span = ["--span", SPAN] if has_spans else []
            first, later = slowdowns(postgres, clients, 16 * bench.runs, "--explain", *span)
            bench.figure(f"pgbench -c {clients}{', with spans' * has_spans}: slowdown", later, "x",
                         at_most=1.1)
            bench.figure(f"  in the first {WINDOW} s after a resume", first, "x")


def million_waits(bench: Bench) -> None:
    """All of them are on the one path, which is the most work."""
    measure(TRACECTL, "record", "--explain", "--max-overhead", "off", "--ring-size", "256M", "--",
            "taskset", "-c", 0, workloads.build("ping_pong.c"), 500_000)
    count = f"{TRACECTL} export --format jsonl | grep -c '\"wait\"'"
    waits = int(measure("sh", "-c", count).stdout)
    took = bench.medians({
        "text": lambda: measure(TRACECTL, "explain").wall,
        "JSON": lambda: measure(TRACECTL, "explain", "--json").wall,
    })
    bench.figure("waits in the trace", waits, at_least=1e6)
    for form, seconds in took.items():
        bench.figure(f"explain of them, as {form}", seconds, "s", at_most=2)
    bench.figure("explain of them: memory", measure(TRACECTL, "explain").peak_bytes / 1e6, "MB")


def predicted(shape: str, function: str) -> float:
    measure(TRACECTL, "record", "--explain", "-f", "request", "--", halved(), shape)
    (call,) = json.loads(measure(TRACECTL, "explain", "--json").stdout)["calls"]
    (saved_ns,) = (each["saved_ns"] for each in call["predictions"] if each["function"] == function)
    return float(100 * saved_ns / call["duration_ns"])


def halved() -> object:
    return workloads.build("halved.c", "-pthread")


def measured(shape: str, function: str) -> float:
    whole, half = (float(measure(halved(), shape, name).stdout) for name in ("", function))
    return 100 * (1 - half / whole)


def run(bench: Bench) -> None:
    pgbench(bench)
    million_waits(bench)
    for shape, function in PREDICTIONS:
        saved = bench.medians({"predicted": functools.partial(predicted, shape, function),
                               "measured": functools.partial(measured, shape, function)})
        bench.figure(f"{shape}, half of {function}: saving", saved["measured"], "%")
        bench.figure(f"{shape}, half of {function}: error of the prediction",
                     abs(saved["predicted"] - saved["measured"]), "points", at_most=5)
