"""What a process's BPF programs and maps cost, by the kernel's own accounts."""
import contextlib
import time
from collections.abc import Iterator
from pathlib import Path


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
    found = {}
    for path in Path(f"/proc/{pid}/fdinfo").iterdir():
        with contextlib.suppress(OSError):
            pairs = (line.partition(":") for line in path.read_text().splitlines())
            fields = {key: value.strip() for key, _, value in pairs}
            if f"{kind}_type" in fields:
                found[fields[f"{kind}_id"]] = fields
    return list(found.values())


def program_seconds(pid: int) -> float:
    return sum(int(program["run_time_ns"]) for program in objects(pid, "prog")) / 1e9


def kernel_bytes(pid: int) -> int:
    return sum(int(each["memlock"]) for kind in ("map", "prog") for each in objects(pid, kind))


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
