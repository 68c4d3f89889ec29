"""Memory mode's heap, where probes see all of it: against known answers, and against valgrind."""
import os
import re
import shutil
import signal
from collections import Counter

import pytest

import support
from harness import heaps, workloads
from memory import EXACT, MODE, Driven, by_name, program, report
from sampled import recording
from support import WORKLOADS, folded, record, run, tool, tracectl

pytestmark = pytest.mark.in_turn

# Live bytes and blocks, then allocated bytes and blocks, of heap_calls.c.
CALLS = {
    "scratch": (0, 0, 200 * 8192 + sum(range(200)), 200),
    "remember": (20 * 4096, 20, 20 * 4096, 20),
    "zeroed": (330, 1, 330, 1),
    "grown": (1 << 20, 1, (2 << 20) - 16, 17),
    "aligned": (1640, 2, 1740, 3),
    "producer": (5 * 200, 5, 50 * 200, 50),
    "survivor": (777, 1, 777, 1),
    "before_fork": (5000, 1, 5000, 1),
    "in_child": (5123, 2, 5123, 2),
}
LIBRARIES = {"jemalloc": "libjemalloc.so.2", "tcmalloc": "libtcmalloc_minimal.so.4"}


def linked_with(allocator, source):
    if allocator not in LIBRARIES:
        return program(source)
    library = LIBRARIES[allocator]
    return program(source, "-Wl,--no-as-needed", f"-l:{library}", libraries=[library])


def figures(found, names):
    return {name: tuple(function[figure] for figure in heaps.FIGURES)
            for name, function in by_name(found).items()
            if name in names and function["allocations"]}


def assert_exact(found, allocator):
    assert (found["estimated"], found["incomplete"], found["notes"]) == (False, False, [])
    assert {process["allocator"] for process in found["processes"]} == {allocator}


@pytest.mark.parametrize("allocator", [pytest.param("glibc", marks=pytest.mark.guest), "jemalloc",
                                       "tcmalloc", "static glibc", "static musl", "musl"])
def test_every_call_is_counted_through_realloc_threads_and_fork(allocator):
    if allocator == "musl":
        loader = shutil.copy(heaps.LIBRARIES.parent / "x86_64-linux-musl/libc.so", "ld-musl.so")
        command = support.workload("heap_calls.c", f"-Wl,-dynamic-linker,./{loader}",
                                   compiler="musl-gcc")
    elif allocator.startswith("static"):
        command = program("heap_calls.c", "-static",
                          compiler="musl-gcc" if "musl" in allocator else None)
    else:
        command = linked_with(allocator, "heap_calls.c")
    record(*EXACT, "--probe-scope", "file", "--", command, "all")
    found = report()
    assert figures(found, {*CALLS, "refused"}) == CALLS
    assert_exact(found, allocator.split()[-1])
    assert by_name(found)["remember"]["stack"][-2:] == ["main", "remember"]


def first_of(names):
    return lambda stack: next((name for name in stack if name in names), None)


def recorded(owner):
    """As heaps.valgrind(), from the stacks in the trace."""
    result = {figure: Counter() for figure in heaps.FIGURES}
    sites = {(event["account"], event["site"]): event for event in support.exported()
             if event["kind"] == "memory" and event["source"] == "heap"}
    for site in sites.values():
        stack = site["stack"][::-1] + ["[partial]"] * ("partial" in site)
        for figure in heaps.FIGURES:
            value = site[figure.replace("live_blocks", "live_count")]
            if value and (name := owner(stack)):
                result[figure][name] += value
    return result


def rust_program():
    heaps.private()
    run(tool("/usr/bin/rustc"), "-Copt-level=2", "-Clinker=cc", f"-Clink-arg={heaps.BESIDE}",
        WORKLOADS / "heap_boxes.rs")
    return "./heap_boxes"


# Every stack, however late the kernel gets its tables.
ROOM_TO_SHIP = ("--ring-size", "128M")
LANGUAGES = {
    "C": (lambda: program("heap_calls.c"), set(list(CALLS)[:6])),
    "C++": (lambda: program("heap_objects.cc"), {"objects", "arrays", "wide", "containers"}),
    "Rust": (rust_program, {"boxes", "vectors", "strings"}),
}


@pytest.mark.parametrize("language", LANGUAGES)
def test_figures_equal_valgrinds(language):
    build, names = LANGUAGES[language]
    command = build()
    record(*EXACT, "--", command)
    expected = support.available(heaps.valgrind, [command], first_of(names))
    assert set(expected["allocations"]) == names
    assert recorded(first_of(names)) == expected
    assert_exact(report(), "glibc")
    assert not [function["name"] for function in report()["functions"]
                if re.match("operator new|__rust_|__rdl_|alloc::raw_vec", function["name"])]


@pytest.mark.parametrize("allocator", LIBRARIES)
def test_an_allocators_own_operator_new_is_seen(allocator):
    names = LANGUAGES["C++"][1]
    record(*EXACT, "--", program("heap_objects.cc"))
    expected = recorded(first_of(names))
    record(*EXACT, *ROOM_TO_SHIP, "--", linked_with(allocator, "heap_objects.cc"))
    assert recorded(first_of(names)) == expected and len(expected["allocations"]) == len(names)
    assert_exact(report(), allocator)


@pytest.mark.alone
def test_figures_of_sqlite3_equal_valgrinds():
    heaps.private()
    exported = set(run(tool("nm"), "-D", "--defined-only", "-j", workloads.SQLITE_LIBRARY)
                   .stdout.split())
    # These only pass an allocation on, and would hide all the others.
    names = {name for name in exported if not re.search("(?i)[me]alloc", name)}
    command = workloads.sqlite_query(3000)
    record(*EXACT, *ROOM_TO_SHIP, "--", *command,
           env={**os.environ, "LD_LIBRARY_PATH": os.getcwd()})
    assert not report()["incomplete"]
    expected = support.available(heaps.valgrind, command,
                                 lambda stack: first_of(names)(stack) or "the shell")
    found = recorded(lambda stack: first_of(names)(stack) or
                     ("partial" if "[partial]" in stack else "the shell"))
    assert len(expected["allocations"]) > 20 and expected["allocations"].total() > 10000
    for figure in heaps.FIGURES:
        # On a busy machine the first stacks can be too short to tell which of those it was.
        partial = found[figure].pop("partial", 0)
        assert not found[figure] - expected[figure]
        assert (expected[figure] - found[figure]).total() == partial
    assert len(found["allocations"]) > 20


@pytest.mark.alone
def test_a_block_is_freed_on_a_cpu_whose_events_fill_the_backlog(spawn):
    cpus = sorted(os.sched_getaffinity(0))
    support.require(len(cpus) > 1, "it takes two CPUs")
    target = Driven(spawn, program("heap_phases.c"))
    target.do("")
    with recording(*EXACT, "--ring-size", "256M", "--workers", 1,
                   "--pid", target.pid) as recorder:
        # The kernel gets no tables now, so each allocation ships two pages or more.
        recorder.send_signal(signal.SIGSTOP)
        # The ring that is written first is drained first.
        for cpu, lines in (0, ["leak"]), (1, ["fill"]), (0, ["empty"] + ["leak"] * 299):
            os.sched_setaffinity(target.pid, {cpus[cpu]})
            target.do(*lines)
        target.process.kill()
        target.process.wait()
        recorder.send_signal(signal.SIGCONT)
    found = figures(report(), {"fill", "leak"})
    assert found == {"fill": (0, 0, 750 * 2624, 3000), "leak": (30_000_000, 30_000) * 2}


@pytest.mark.alone
def test_an_interpreters_frames_are_kept():
    heaps.private()
    script = ("import time\ndef hoard(kept):\n kept.append(bytearray(1 << 20))\n"
              "kept = []\nfor _ in range(30):\n hoard(kept)\n time.sleep(0.02)\n"
              "import os\nos._exit(0)")
    record(*EXACT, "--buffer-size", "1K", "--buffer-max", 4, "--flight", "--", "/usr/bin/python3",
           "-S", "-c", script, env={**os.environ, "LD_LIBRARY_PATH": os.getcwd()})
    assert sum(value for stack, value in folded() if "hoard" in stack) >= 15 << 20


@pytest.mark.parametrize("flags, reason", [
    (("-static", "-s"), "is static, and no symbol tells where its allocator is"),
    ((WORKLOADS / "bump_allocator.c",), "is none of glibc's, musl's, jemalloc and tcmalloc")])
def test_an_unknown_allocator_gets_resident_growth_and_a_notice(flags, reason):
    result = record(*MODE, "--", program("heap_calls.c", *flags))
    found = report()
    assert reason in result.stderr and reason in tracectl("report").stdout
    assert reason in found["processes"][0]["no_heap"]
    assert found["allocations"] == 0 and found["resident_bytes"] > 100 << 10


@pytest.mark.parametrize("options, message", [
    ("--trigger oom", "--trigger oom needs memory in --mode"),
    ("--heap off", "add memory to --mode"),
    ("--mode memory --page-sampling 10", "a power of two")])
def test_options_that_cannot_work_are_refused(options, message):
    assert message in tracectl("record", *options.split(), "--", "true", status=2).stderr
