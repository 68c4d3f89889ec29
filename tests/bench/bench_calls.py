"""Timing calls, beside an empty BPF program, bpftrace and uftrace."""
import contextlib
import json
import re
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from bench import peers
from bench.measure import Bench, background, child_cpu, measure, sqlite_query
from harness import large_programs, workloads
from harness.daemon import Daemon
from harness.paths import TRACECTL, WORKLOADS, tool

UNTHROTTLED = ["--max-overhead", "off"]
ENDBR64_SIZE = 4
MANY = 30_000
BPFTRACE = """
uprobe:{program}:timed {{ @start[tid] = nsecs; }}
uretprobe:{program}:timed /@start[tid]/ {{ @ns = hist(nsecs - @start[tid]); delete(@start[tid]); }}
"""


def timed_program(*flags: str) -> Path:
    """Its function starts with `endbr64; push`."""
    return workloads.build("calls_timed.c", "-fcf-protection", *flags)


def call_time(output: str) -> float:
    return float(re.findall(r"([\d.]+) ns a call", output)[0])


def ours(count: int, *options: str, flags: Sequence[str] = ()) -> float:
    return call_time(measure(TRACECTL, "record", "-f", "timed", *UNTHROTTLED, *options, "--",
                             timed_program(*flags), count).stdout)


def empty_program(count: int) -> float:
    program = timed_program()
    listing = measure(tool("objdump"), "--disassemble=timed", "--file-offsets", program).stdout
    site = int(re.findall(r"<timed> \(File Offset: (\w+)\)", listing)[0], 16) + ENDBR64_SIZE
    with background(program, count, "wait") as target:
        assert target.stdout and target.stdout.readline() == "ready\n"
        with background(TRACECTL.parent / "bench" / "empty_probes", target.pid, program,
                        site) as probes:
            assert probes.stdout and probes.stdout.readline() == "attached\n"
            return call_time(target.communicate("\n")[0])


def bpftrace(count: int) -> float:
    return call_time(measure(*peers.from_debian("bpftrace"), "-e",
                             BPFTRACE.format(program=timed_program()), "-c",
                             f"{timed_program()} {count}").stdout)


def uftrace(count: int) -> float:
    return call_time(measure(tool("uftrace"), "record", "--no-libcall", "--no-event",
                             timed_program("-pg", "-fno-omit-frame-pointer"), count).stdout)


def one_call(bench: Bench) -> None:
    ns = bench.medians({
        "empty": lambda: empty_program(1_000_000),
        "counted": lambda: ours(1_000_000),
        "recorded": lambda: ours(1_000_000, "--threshold", "0"),
        "safe": lambda: ours(100_000, "--exits", "safe"),
        "jump": lambda: ours(100_000, "--exits", "safe", flags=["-DJUMP_TO_EPILOGUE"]),
        "bpftrace": lambda: bpftrace(100_000),
        "uftrace": lambda: uftrace(1_000_000),
    })
    bench.figure("a timed call, under the threshold", ns["counted"], "ns")
    bench.figure("  against an empty BPF program at the same sites", ns["counted"] / ns["empty"],
                 "times", at_most=1.4)
    bench.figure("a timed call, recorded", ns["recorded"], "ns")
    bench.figure("  against an empty BPF program at the same sites", ns["recorded"] / ns["empty"],
                 "times", at_most=1.15)
    bench.figure("a timed call, with --exits safe", ns["safe"], "ns")
    bench.figure("    if a jump leads to its return", ns["jump"], "ns")
    bench.figure("  the empty BPF program", ns["empty"], "ns")
    bench.figure("  bpftrace", ns["bpftrace"], "ns")
    bench.figure("    against the empty program", ns["bpftrace"] / ns["empty"], "times")
    bench.figure("  uftrace, compiled in with -pg", ns["uftrace"], "ns")


def query_time(tracer: Sequence[object], query: Sequence[str]) -> Callable[[], float]:
    """Of the query itself, without the tracer's start and stop."""
    def run_query() -> float:
        output = measure(*tracer, *query[:-1], ".timer on", query[-1]).stdout
        return sum(map(float, re.findall(r"Run Time: real ([\d.]+)", output)))

    return run_query


def entry_sites(bench: Bench) -> None:
    program = large_programs.sqlite(workloads.sqlite_query(2000))
    environment = [tool("env"), f"LD_LIBRARY_PATH={Path.cwd()}"]
    every_call = [TRACECTL, "record", *program.options, *UNTHROTTLED, "--"]
    seconds = bench.medians({
        "ours": query_time([*environment, *every_call], program.command),
        "first bytes": query_time([*environment, "TRACECTL_PROBE_SITES=first-byte", *every_call],
                                  program.command),
    })
    bench.figure("all of libsqlite3: first bytes against our sites",
                 seconds["first bytes"] / seconds["ours"], "times", at_least=2)


def whole_library(bench: Bench) -> None:
    pairs = beside_twin(bench, "sqlite", lambda: large_programs.sqlite(sqlite_query(5)))
    percent = [100 * (traced / alone - 1) for traced, alone in pairs]
    bench.figure("all of libsqlite3: slowdown of a 5 s query, default budget",
                 percent[len(percent) // 2], "%", at_most=15)
    bench.figure("  in the worst run", percent[-1], "%", at_most=15)


def beside_twin(bench: Bench, name: str,
                prepare: Callable[[], large_programs.Program]) -> list[tuple[float, float]]:
    """Pairs of CPU times, traced and untraced, by their ratio.

    The two share one CPU: from run to run, a host drifts by more than we cost.
    """
    twin = Path(f"{name}-twin").resolve()
    twin.mkdir()
    with contextlib.chdir(twin):
        prepare()
    program = prepare()

    def both() -> tuple[float, float]:
        alone = []
        with ThreadPoolExecutor() as pool:
            traced = child_cpu(
                0, tool("env"), f"LD_LIBRARY_PATH={Path.cwd()}", TRACECTL, "record",
                *program.options, "--", *program.command,
                on_start=lambda: alone.append(pool.submit(
                    measure, tool("env"), "-C", twin, f"LD_LIBRARY_PATH={twin}", tool("taskset"),
                    "-c", 0, *program.command)))
        return traced, alone[0].result().cpu

    return sorted((both() for _ in range(bench.runs)), key=lambda pair: pair[0] / pair[1])


def large_program(bench: Bench, name: str, prepare: Callable[[], large_programs.Program]) -> None:
    runs = beside_twin(bench, name, prepare)
    traced, alone = runs[len(runs) // 2]
    bench.figure(f"all of {name}, default budget: its own CPU time", traced, "s",
                 at_most=1.15 * alone + 0.1)
    bench.figure("  untraced", alone, "s")


def many_functions(bench: Bench) -> None:
    function = (".globl f{0}\n.type f{0}, @function\nf{0}:\n.cfi_startproc\npush %rbx\n"
                ".cfi_def_cfa_offset 16\ncall getpid@plt\npop %rbx\n.cfi_def_cfa_offset 8\nret\n"
                ".cfi_endproc\n.size f{0}, .-f{0}\n")
    Path("many.s").write_text("".join(map(function.format, range(MANY)))
                              + '.section .note.GNU-stack,"",@progbits\n')
    measure(tool("gcc"), "-O2", WORKLOADS / "calls_timed.c", "many.s", "-o", "many")

    with Daemon() as daemon, background("./many", 1, "wait") as target:
        def time_of(*arguments: object) -> float:
            start = time.monotonic()
            daemon.ctl(*arguments)
            return time.monotonic() - start

        assert target.stdout and target.stdout.readline() == "ready\n"
        seconds = bench.medians({
            "start": lambda: time_of("start", "--name", "many", "--pid", target.pid, "-f", "f*",
                                     *UNTHROTTLED),
            "stop": lambda: time_of("stop", "many"),
        })
    for step, value in seconds.items():
        bench.figure(f"{step} with {MANY:,} functions", value, "s", at_most=2)


def losses(bench: Bench) -> None:
    lost = 0
    for _ in range(bench.runs):
        measure(TRACECTL, "record", "-f", "hot_empty", "--threshold", "0", *UNTHROTTLED, "--",
                workloads.build("calls_plain.c"), "hot", 2_000_000, "threads", 2)
        events = json.loads(measure(TRACECTL, "info", "--json").stdout)["events"]
        assert sum(events.values()) == 6_000_000
        lost += events["lost"]
    bench.figure("lost while two cores make traced calls flat out", lost, "calls", at_most=0)


def cxx_exits(bench: Bench) -> None:
    """In a process that can throw, only clean functions can get return probes."""
    for name in ("libstdc++", "libLLVM"):
        rows = json.loads(measure(TRACECTL, "functions", "--json", tool("llvm-as"),
                                  f"{name}:*").stdout)["functions"]
        timed = [row for row in rows if not row["skipped"]]
        clean = sum(row["clean"] for row in timed)
        unstepped = sum(not row["stepped_exits"] for row in timed)
        bench.figure(f"of {name}'s {len(rows):,} functions, proved clean", 100 * clean / len(rows),
                     "%")
        bench.figure("  whose own exits need no single step", 100 * unstepped / len(rows), "%")


def run(bench: Bench) -> None:
    one_call(bench)
    entry_sites(bench)
    whole_library(bench)
    large_program(bench, "cc1plus", large_programs.cc1plus)
    large_program(bench, "node", large_programs.node)
    cxx_exits(bench)
    many_functions(bench)
    losses(bench)
