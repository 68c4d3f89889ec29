"""What a process's BPF programs and maps cost, by the kernel's own accounts."""
import contextlib
import json
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from harness import descriptors
from harness.paths import tool


@contextlib.contextmanager
def statistics() -> Iterator[None]:
    """Within the block the kernel times every run of a program, which slows each a little."""
    switch = Path("/proc/sys/kernel/bpf_stats_enabled")
    before = switch.read_text()
    switch.write_text("1")
    try:
        yield
    finally:
        switch.write_text(before)


def objects(pid: int, kind: str) -> list[dict[str, str]]:
    """The fields of each "prog" or "map" that the process holds."""
    return list({fields[f"{kind}_id"]: fields for fields in descriptors.details(pid)
                 if f"{kind}_type" in fields}.values())


def program_seconds(pid: int) -> float:
    return sum(int(program["run_time_ns"]) for program in objects(pid, "prog")) / 1e9


def kernel_bytes(pid: int) -> int:
    """With the maps that only its programs hold."""
    def listed(kind: str, ids: set[int]) -> list[dict[str, Any]]:
        text = subprocess.run([tool("bpftool"), "--json", kind, "show"], capture_output=True).stdout
        return [each for each in json.loads(text) if each.get("id") in ids]

    programs = listed("prog", {int(each["prog_id"]) for each in objects(pid, "prog")})
    maps = listed("map", {int(each["map_id"]) for each in objects(pid, "map")}.union(
        *(program.get("map_ids", ()) for program in programs)))
    return sum(int(each["bytes_memlock"]) for each in programs + maps)


def process_seconds(pid: int) -> float:
    """The CPU time of all its threads, past and present."""
    return time.clock_gettime(~pid << 3 | 2)


def sample_microseconds(tracer: int, target: int, frequency: int, seconds: float) -> float:
    """Measures for that long. The sampling program also runs, very briefly, on the other CPUs."""
    with statistics():
        before = process_seconds(target)
        time.sleep(seconds)
        samples = (process_seconds(target) - before) * frequency
    busiest = max(objects(tracer, "prog"), key=lambda each: int(each["run_time_ns"]))
    return int(busiest["run_time_ns"]) / min(samples, int(busiest["run_cnt"])) / 1000


def peak_resident_bytes(pid: int) -> int:
    return int(Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0]) * 1024
