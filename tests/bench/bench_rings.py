"""The way from the rings to the writer, on synthetic rings."""
from bench.measure import Bench, measure
from harness.paths import BUILD

RECORDS = 2_560_000


def run(bench: Bench) -> None:
    def nanoseconds(cpus: int, count: int) -> float:
        return int(measure(BUILD / "bench" / "many_rings", cpus, count).stdout) / count

    def peak(cpus: int, count: int) -> int:
        return measure(BUILD / "bench" / "many_rings", cpus, count).peak_bytes

    cost = bench.medians({"few": lambda: nanoseconds(2, RECORDS),
                          "many": lambda: nanoseconds(256, RECORDS),
                          "longer": lambda: nanoseconds(256, 4 * RECORDS)})
    bench.figure("one thread merges and writes, 2 rings", 1000 / cost["few"], "M/s", at_least=5)
    bench.figure("one thread merges and writes, 256 rings", 1000 / cost["many"], "M/s", at_least=5)
    bench.figure("cost of a record, 256 rings to 2", cost["many"] / cost["few"], "times")
    bench.figure("cost of a record, 256 rings, 4 times the records", cost["longer"] / cost["many"],
                 "times", at_most=1.1)
    bench.figure("memory, 128 times the rings and their events",
                 peak(256, RECORDS) / peak(2, RECORDS), "times", at_most=128)
    bench.figure("memory, 256 rings, 4 times the records",
                 peak(256, 4 * RECORDS) / peak(256, RECORDS), "times", at_most=1.1)
