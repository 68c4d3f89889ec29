"""The trace file: how fast call records are written and read."""
import json
import statistics

from bench.measure import Bench, measure
from harness.paths import BUILD

RECORDS = 20_000_000


def run(bench: Bench) -> None:
    runs = [json.loads(measure(BUILD / "bench" / "trace_speed", "calls.trace", RECORDS).stdout)
            for _ in range(bench.runs)]

    def millions_a_second(key: str) -> float:
        return float(RECORDS * 1000 / statistics.median(each[key] for each in runs))

    bench.figure("call records written, none lost", millions_a_second("write_ns"), "M/s",
                 at_least=5)
    bench.figure("call records encoded, by the thread's CPU time",
                 millions_a_second("encode_cpu_ns"), "M/s")
    bench.figure("call records read, by CPU time", millions_a_second("read_cpu_ns"), "M/s",
                 at_least=5)
    bench.figure("size of a call record at that rate",
                 statistics.median(each["bytes"] for each in runs) / RECORDS, "bytes")
