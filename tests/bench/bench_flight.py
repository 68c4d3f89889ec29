"""Memory of a flight recorder over ever-new processes and stacks. FLIGHT_SECONDS sets the time."""
import json
import os
import re
import signal
import time
from pathlib import Path

from bench.measure import Bench, background, measure
from harness.paths import BUILD, TRACECTL


def resident_bytes(pid: int) -> int:
    found = re.search(r"VmRSS:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    if not found:
        raise RuntimeError("the recorder has ended")
    return int(found[1]) * 1024


def run(bench: Bench) -> None:
    seconds = max(int(os.environ.get("FLIGHT_SECONDS", 60)), 3)
    sizes = []
    with (background(BUILD / "bench" / "ever_new") as target,
          background(TRACECTL, "record", "--flight", "--frequency", 4999, "--pid", target.pid,
                     "-o", "flight.trace") as recorder):
        for _ in range(seconds * 4):
            time.sleep(0.25)
            sizes.append(resident_bytes(recorder.pid))
        recorder.send_signal(signal.SIGINT)
        if recorder.wait():
            raise RuntimeError("the recorder failed")
    events = json.loads(measure(TRACECTL, "info", "flight.trace", "--json").stdout)["events"]

    # The first third is for the queue to fill. Memory rises and falls with each generation.
    third = len(sizes) // 3
    middle, last = max(sizes[third:-third]), max(sizes[-third:])
    bench.figure(f"peak memory in the last third of {seconds} s", last / 1e6, "MB")
    bench.figure("against the middle third", last / middle, "times", at_most=1.05)
    bench.figure("samples overwritten for each one kept",
                 events["overwritten"] / events["recorded"], at_least=1)
