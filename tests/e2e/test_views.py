"""Tables and pages lead with the user's own code, and stay readable for large traces."""
import re
from pathlib import Path

import pytest

import support
from page import Page
from support import TRACECTL, WORKLOADS, folded, query, record, run, tool, tracectl
from test_reading import WEB, WORKER, rows, sample_trace
from traces import Trace, frame

pytestmark = pytest.mark.together


def hot(*options):
    """The report's first table: each function's name and self share."""
    found = re.findall(r"^ *([\d.]+)% +[\d.]+% +[\d,]+  (.+?)(?:  |$)",
                       tracectl("report", "--top", 0, *options).stdout, re.MULTILINE)
    return [(name, float(share)) for share, name in found]


def test_rust_s_own_functions_lead():
    run(tool("/usr/bin/rustc"), "-O", "-g", "-Clinker=cc", WORKLOADS / "ledger.rs")
    record("--", "./ledger")
    own = {"ledger::checksum", "ledger::rank"}
    assert {name for name, _ in hot()[:2]} == own
    assert sum(share for name, share in hot("--raw-frames") if name in own) < 20
    # What scripts read keeps its frames unless asked, and no total changes.
    plain, asked = (query("report", *option)["sampling"] for option in ([], ["--fold-frames"]))
    assert plain["samples"] == asked["samples"]
    assert plain["functions"][0]["name"] not in own and asked["functions"][0]["name"] in own
    for options, is_kept in ([], True), (["--fold-frames"], False):
        stacks = folded("tracectl.trace", *options)
        assert sum(count for _, count in stacks) == plain["samples"]
        leaves = {frames[-1] for frames, _ in stacks if "ledger::checksum" in frames}
        assert leaves and any("core::" in leaf for leaf in leaves) == is_kept


def test_python_s_page_has_its_frames_and_the_native_code_that_they_call(browser):
    record("--", "/usr/bin/python3", "-IS", WORKLOADS / "python_stacks.py", "squeeze", 1)

    def callers_of_deflate(*options):
        page = Page(browser, "export", *options)
        page.point_at("deflate", click=True)
        return [box["text"] for box in page.boxes(".ancestor")], page.text("facts")

    (callers, facts), (raw, raw_facts) = callers_of_deflate(), callers_of_deflate("--raw-frames")
    assert callers[-4:] == ["<module>", "squeeze", "busy", "Packer.pack"]
    assert not any("Py" in name for name in callers) and "_PyEval_EvalFrameDefault" in raw
    assert facts == raw_facts


def test_samples_sort_by_self_or_total():
    sample_trace().write()
    assert [name for name, _ in hot("--sort", "self")[:3]] == ["read", "serve", "walk"]
    assert [name for name, _ in hot("--sort", "total")[:2]] == ["main", "read"]
    assert query("report", "--sort", "total")["sampling"]["functions"][0]["name"] == "main"


def test_samples_are_split_by_thread():
    (Trace().samples("main serve", 30, on=WEB).samples("start serve", 5, on=WORKER)
     .samples("start work", 15, on=WORKER).write())
    listed = query("report", "--per-thread")["sampling"]["functions"]
    assert [(f["tid"], f["thread"], f["name"], f["self"]) for f in listed if f["self"]] == [
        (200, "web", "serve", 30), (201, "worker", "work", 15), (201, "worker", "serve", 5)]
    worker = tracectl("report", "--per-thread").stdout.split("thread worker (tid 201): 20 ")[1]
    assert ["75.0%", "75.0%", "15", "work", "app"] in rows(worker)


def test_idle_threads_do_not_hide_the_other_waits():
    trace = Trace().samples("main work", 1)
    for frames, count, state in [
            ("main epoll_wait", 900, "sleeping"), ("main save fsync", 20, "sleeping"),
            ("main fetch recv", 10, "sleeping"), ("main nanosleep", 25, "sleeping"),
            ("main work", 4, "runnable"), ("main load read", 10, "io-wait"),
            ("main get a b c pthread_mutex_lock", 10, "sleeping"),
            ("main put a b c pthread_mutex_lock", 20, "sleeping")]:
        trace.samples(frames, count, state=state)
    trace.write()
    assert [(kind["kind"], kind["samples"]) for kind in query("report")["sampling"]["waits"]] == [
        ("lock", 30), ("disk", 30), ("network", 10), ("cpu", 4), ("sleep", 25), ("poll", 900)]
    running, blocked = tracectl("report").stdout.split("Blocked:")
    assert ["100.0%", "100.0%", "1", "work", "app"] in rows(running)
    assert re.search(r"30.0ms +3.0% +lock\n *30.0ms +100% in a > b > c > pthread_mutex_lock\n"
                     r" *30.0ms +3.0% +disk\n.* 90.0% +idle in a poll", blocked, re.DOTALL)


@pytest.mark.alone
def test_a_wait_for_the_gil_is_a_lock_at_any_depth():
    record("--clock", "wall", "--", "/usr/bin/python3", "-c", """
import threading, time
def deep(levels):
    while not levels and time.process_time() < 0.5:
        pass
    return levels and deep(levels - 1)
for _ in range(2):
    threading.Thread(target=deep, args=[30]).start()""")
    lock = query("report")["sampling"]["waits"][0]
    assert lock["kind"] == "lock" and lock["places"][0]["stack"].count("deep") == 31


def test_advice_on_names_is_about_the_frames_that_are_shown():
    script = {"path": "job.py", "kind": 4}
    Trace().samples(["evaluate", frame("work", script), frame("")], 1000).write()
    assert "without a name" in tracectl("report", "--raw-frames").stderr
    assert "without a name" not in tracectl("report").stderr


def test_info_of_a_build_fits_a_screen():
    for number in range(12):
        Path(f"part{number}.c").write_text(f"int part{number};")
    Path("Makefile").write_text("all: " + " ".join(f"part{number}.o" for number in range(12)))
    record("--", tool("make"), "-j2", f"CC={tool('gcc')}")
    text = tracectl("info").stdout
    assert len(text.splitlines()) <= 24 and "--verbose lists all" in text
    assert re.search(r"\d +cc1 +1 +\d+ .* /\S+/cc1 ", text)
    everything = tracectl("info", "--verbose").stdout
    assert all(re.search(rf"/cc1 .*part{number}\.c", everything) for number in range(12))


def test_a_diff_of_stripped_zlib_names_deflate():
    script = ("import random, sys, zlib; words = random.choices(dir(random), k=100_000)\n"
              "for _ in range(int(sys.argv[1])): zlib.compress(' '.join(words).encode(), 9)")
    for name, rounds in ("before", 1), ("after", 6):
        record("--", "/usr/bin/python3", "-c", script, rounds, output=name)

    def leader(*options):
        lines = tracectl("diff", "before", "after", "--normalize", "none", *options).stdout
        return next(line for line in lines.splitlines() if "libz" in line)

    assert " deflate " in leader() and "+0x" in leader("--raw-frames")


def test_a_diff_does_not_put_unnamed_code_on_another_object():
    library = {"path": "/lib/libz.so"}
    for name, count in ("before", 10), ("after", 90):
        (Trace().samples(["main", frame("deflate", library), frame("", library)], count)
         .samples(["main", frame("", library)], 100 - count).write(name))
    listed = query("diff", "before", "after", "--fold-frames")["functions"]
    assert {f["name"] for f in listed[:2]} == {"deflate", "libz.so"}


@pytest.mark.parametrize("command, megabytes, total", [
    (["report", "large"], 200, "160,000 samples"),
    (["diff", "large", "large"], 400, "1.60s before, 1.60s after"),
    (["export", "large", "--format", "flamegraph"], 400, '"duration_ns":1600000000')])
def test_160_000_distinct_stacks_are_read_within_bounds(command, megabytes, total):
    run(support.ROOT / "build" / "bench" / "many_events", "stacks", 160_000, "large")
    cap = [] if support.sanitized() else ["prlimit", f"--data={megabytes << 20}"]
    text = run(*cap, TRACECTL, *command).stdout
    assert len(text) < 10e6 and total in text
