"""Reading: how fast `report` goes, and that exports stream."""
import json

from bench.measure import Bench, Usage, measure
from harness.paths import BUILD, TRACECTL

REPORT_EVENTS = 5_000_000
# For each format, enough events that their cost outweighs that of the names.
EXPORT_EVENTS = {"folded": 500_000, "flamegraph": 500_000, "pprof": 500_000,
                 "perfetto": 50_000, "jsonl": 50_000}


def make_trace(mode: str, events: int) -> str:
    path = f"{mode}-{events}.trace"
    measure(BUILD / "bench" / "many_events", mode, events, path)
    info = json.loads(measure(TRACECTL, "info", path, "--json").stdout)
    assert info["events"]["recorded"] == events
    return path


def compare_sizes(bench: Bench, mode: str, name: str, small: str, large: str) -> None:
    peaks: dict[str, int] = {}

    def export(path: str) -> Usage:
        usage = measure(TRACECTL, "export", path, "--format", name, keep_stdout=False)
        peaks[path] = usage.peak_bytes
        return usage

    cpu = bench.medians({small: lambda: export(small).cpu, large: lambda: export(large).cpu})
    title = f"{name} of {mode} mode, ten times the events"
    bench.figure(f"{title}: time", cpu[large] / cpu[small], "x", at_most=12)
    bench.figure(f"{title}: memory", peaks[large] / peaks[small], "x", at_most=1.1)


def run(bench: Bench) -> None:
    for mode in "sampling", "trace":
        sizes = {REPORT_EVENTS, *(n * times for n in EXPORT_EVENTS.values() for times in (1, 10))}
        traces = {events: make_trace(mode, events) for events in sizes}
        took = bench.medians({"": lambda: measure(TRACECTL, "report", traces[REPORT_EVENTS]).wall})
        bench.figure(f"report of {mode} mode", REPORT_EVENTS / took[""] / 1e6, "M/s",
                     at_least=20 if mode == "sampling" else 5)
        for name, events in EXPORT_EVENTS.items():
            compare_sizes(bench, mode, name, traces[events], traces[10 * events])
