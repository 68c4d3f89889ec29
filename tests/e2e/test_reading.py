"""info, report and diff, and the filters that all reading commands share."""
import fcntl
import json
import os
import signal
import subprocess

import pytest

from support import PATIENCE, TRACECTL, folded, query, tracectl, wait_for
from traces import KERNEL, MS, WALL, Trace, frame, stack, thread

pytestmark = pytest.mark.together

WEB = thread("web", 200, container_id="abcdef012345", container_name="shop")
WORKER = thread("web", 200, 201, "worker", container_id="abcdef012345", container_name="shop")


def sample_trace():
    """60 ms of app, then 30 of web's main thread, then 10 of its worker."""
    return (Trace().samples("main parse read", 30).samples("main walk walk walk", 20)
            .samples("main walk read", 8).samples("walk read", 2, partial=1)
            .samples("main serve", 30, on=WEB).samples("start work", 10, on=WORKER))


def functions(*arguments):
    section = query("report", *arguments)["sampling"]
    return {f["name"]: (f["self"], f["total"]) for f in section["functions"]}


def stacks(*arguments):
    return {";".join(frames): value for frames, value in folded("tracectl.trace", *arguments)}


def rows(text):
    return [line.split() for line in text.splitlines()]


def test_report_counts_self_and_total_with_recursion_once():
    sample_trace().write()
    assert functions() == {"read": (40, 40), "walk": (20, 30), "parse": (0, 30), "main": (0, 88),
                           "serve": (30, 30), "work": (10, 10), "start": (0, 10)}
    text = tracectl("report", "--top", "2").stdout
    assert "100 samples" in text and "5 more functions" in text
    assert rows(text)[3:5] == [["40.0%", "40.0%", "40", "read", "app"],
                               ["30.0%", "30.0%", "30", "serve", "app"]]


def test_trees_run_from_callers_or_from_callees():
    sample_trace().write()

    def tree(option, *more):
        nodes = query("report", f"--{option}", "--pid", "100", *more)["sampling"][option]
        return [(node["depth"], node["name"], node["total"]) for node in nodes]

    assert tree("tree", "--min-percent", "20") == [
        (0, "app", 60), (1, "main", 58), (2, "parse", 30), (3, "read", 30), (2, "walk", 28),
        (3, "walk", 20), (4, "walk", 20)]
    assert tree("callers")[:6] == [(0, "read", 40), (1, "parse", 30), (2, "main", 30),
                                   (1, "walk", 10), (2, "main", 8), (2, "[partial]", 2)]
    assert tree("callers", "--top", "1") == [(0, "read", 40), (1, "parse", 30), (2, "main", 30)]
    assert ["30.0%", "-", "parse", "app"] in rows(tracectl("report", "--callers").stdout)


def test_info_gives_counts_processes_counters_and_notices():
    trace = sample_trace().add("lost", count=7).add("notice", text="paused")
    for value in 4096, 3 << 20, 1 << 20:
        trace.add("counter", thread=WEB, name="rss", unit="bytes", value=value)
    trace.write()
    info = query("info")
    assert (info["modes"], info["complete"], info["duration_ns"]) == (["sampling"], True, 100 * MS)
    assert info["events"] == {"recorded": 100, "lost": 7, "filtered": 0, "overwritten": 0}
    assert (info["stacks"], info["partial_reasons"]) == ({"whole": 98, "partial": 2},
                                                         {"too deep": 2})
    assert [(p["pid"], p["name"], p["container"], p["threads"]) for p in info["processes"]] == [
        (100, "app", None, 1), (200, "web", "abcdef012345", 2)]
    assert info["counters"] == [{"pid": 200, "name": "rss", "unit": "bytes", "first": 4096,
                                 "last": 1 << 20, "min": 4096, "max": 3 << 20}]
    text = tracectl("info").stdout
    assert "98 of 100 whole" in text and "paused" in text
    assert "rss" in tracectl("info", "--verbose").stdout
    assert "7 events of sampling mode were lost" in tracectl("report").stderr


@pytest.mark.parametrize("options, samples", [
    ("--pid 200", 40), ("--pid 100,200", 100), ("--pid 5", 0), ("--tid 201", 10),
    ("--container shop", 40), ("--container abc", 40), ("--container sho", 0),
    ("--from 90.5ms", 10), ("--to 30ms", 30), ("--from -9.5ms", 10), ("--to=-50ms", 50),
    ("--from 50.5ms --to 70ms --pid 200", 10), ("--from 1h", 0), ("--from -1h", 100),
    ("--from 2023-11-14T22:13:20.0805Z", 20), ("--mode sampling", 100),
])
def test_filters_apply_to_every_command(options, samples):
    sample_trace().write()
    options = options.split()
    assert query("report", *options)["sampling"]["samples"] == samples
    assert query("info", *options)["events"]["recorded"] == samples
    assert sum(stacks(*options).values()) == samples
    assert len(tracectl("export", "--format", "jsonl", *options).stdout.splitlines()) == samples


def test_files_of_different_rates_merge_by_time():
    Trace().samples("main fast", 40).write("a.trace")
    Trace(period=10 * MS).samples("main slow", 4).write("b.trace")
    assert functions("a.trace", "b.trace") == {"fast": (40, 40), "slow": (40, 40), "main": (0, 80)}
    assert "different rates" in tracectl("report", "a.trace", "b.trace").stderr


def test_capture_reads_its_own_rotated_files(tmp_path):
    files = {"fleet.20231114T221320.000Z.trace": "old", "fleet.20231114T222320.000Z.trace": "mid",
             "fleet.trace": "new", "fleet.trace.old": "other", "fleet2.trace": "other",
             "fleet.x.20231114T221320.000Z.trace": "other"}
    for minutes, (name, leaf) in enumerate(files.items()):
        Trace(wall=WALL + minutes * 600_000 * MS).samples(leaf, 5).write(name)
    (tmp_path / "fleet.20231114T230000.000Z.trace").touch()
    capture = ["--capture", "fleet", "--state-dir", tmp_path]
    assert set(functions(*capture)) == {"old", "mid", "new"}
    assert set(functions(*capture, "--from", "-15m")) == {"mid", "new"}
    assert query("info", *capture, "--from", "-15m")["files"] == 2
    result = tracectl("report", "--capture", "none", status=1,
                      env={**os.environ, "TRACECTL_STATE_DIR": str(tmp_path)})
    assert f"{tmp_path} has no files of a capture named 'none'" in result.stderr


def test_capture_goes_on_when_retention_deletes_a_file_that_was_listed(tmp_path, spawn):
    """A lease holds the reader in its opening of one file while the other is deleted."""
    for name in "fleet.trace", "fleet.20231114T221320.000Z.trace":
        Trace().samples("main", 5).write(name)
    first, second = os.listdir()
    with open(first) as leased:
        fcntl.fcntl(leased, fcntl.F_SETSIG, signal.SIGURG)
        fcntl.fcntl(leased, fcntl.F_SETLEASE, fcntl.F_WRLCK)
        reader = spawn(TRACECTL, "info", "--json", "--capture", "fleet", "--state-dir", tmp_path,
                       stdout=subprocess.PIPE)
        wait_for(lambda: fcntl.fcntl(leased, fcntl.F_GETLEASE) != fcntl.F_WRLCK, "the opening")
        os.unlink(second)
    assert json.loads(reader.communicate(timeout=PATIENCE)[0])["files"] == 1


def test_a_trace_can_come_through_a_pipe():
    data = sample_trace().write().read_bytes()
    result = tracectl("report", "-", "--from", "-9.5ms", "--json", input=data, errors=None)
    assert json.loads(result.stdout)["sampling"]["samples"] == 10


def test_a_torn_file_gives_what_is_there_and_one_warning():
    trace = Trace()
    for index in range(6000):
        trace.samples(f"main f{index * index % 17}", cpu=index**3 % 251)
    path = trace.write()
    path.write_bytes(path.read_bytes()[:path.stat().st_size // 2])
    info = query("info")
    assert not info["complete"] and 0 < info["events"]["recorded"] < 6000
    for command in ["report"], ["info"], ["export", "--format", "jsonl"]:
        assert tracectl(*command).stderr.count("warning: tracectl.trace") == 1
    assert sum(stacks().values()) == info["events"]["recorded"]


def test_running_and_blocked_time_stay_apart():
    asleep = ["main", "read", frame("schedule", KERNEL)]
    (Trace().samples("main read", 20)
     .samples(asleep, 3, state="sleeping", extra_periods=19, waker=WORKER)
     .samples(asleep, 20, state="io-wait").write())
    section = query("report")["sampling"]
    assert section["states"] == {"running": 20, "sleeping": 60, "io-wait": 20, "runnable": 0}
    assert section["wakers"] == [{"pid": 200, "tid": 201, "name": "worker", "samples": 60}]
    read = section["functions"][0]
    assert (read["name"], read["self"], read["self_blocked"]) == ("read", 100, 80)
    running, blocked = tracectl("report").stdout.split("Blocked:")
    assert "20.0% of thread time" in running and "80.0% of thread time" in blocked
    assert ["60.0%", "worker", "201"] in rows(blocked.split("share of all thread time")[1])
    assert ["100.0%", "100.0%", "20", "read", "app"] in rows(running)
    blocked = tracectl("report", "--sort", "self").stdout.split("Blocked:")[1]
    assert ["100.0%", "100.0%", "80", "read", "app"] in rows(blocked)
    assert stacks() == {"app;main;read": 20, "app;main;read;schedule;[sleeping]": 60,
                        "app;main;read;schedule;[io-wait]": 20}
    assert stacks("--state", "running") == {"app;main;read": 20}
    # The window cuts into two of the samples that stand for 20 periods each.
    assert stacks("--from", "30.5ms", "--to", "45ms") == {"app;main;read;schedule;[sleeping]": 15}


def test_a_crash_is_shown_with_its_stack():
    dying = stack(["main", frame("poke", file="poke.c", line=7)])
    sample_trace().add("crash", thread=WORKER, signal=11, stack=dying).write()
    for command in "info", "report":
        crash, = query(command)["crashes"]
        assert (crash["tid"], crash["signal"], crash["stack"]) == (201, 11, ["main", "poke"])
        text = tracectl(command).stdout
        assert "SIGSEGV" in text and ["#0", "poke", "poke.c:7"] in rows(text)
        assert "crashes" not in query(command, "--pid", "100")


def test_lines_show_their_source(tmp_path):
    source = tmp_path / "hot.c"
    source.write_text("int f(void)\n{\n\tfirst();\r\n\tsecond();\n}\n")
    os.mkfifo("pipe.c")
    trace = Trace()
    for file, line, count in (source, 4, 6), (source, 3, 3), ("pipe.c", 1, 1):
        trace.samples(["main", frame("f", file=str(file), line=line)], count)
    trace.write()
    assert rows(tracectl("report", "--lines").stdout)[3:] == [
        ["60.0%", "hot.c:4", "f", "second();"], ["30.0%", "hot.c:3", "f", "first();"],
        ["10.0%", "pipe.c:1", "f"]]
    lines = query("report", "--lines")["sampling"]["lines"]
    assert [(entry["line"], entry["self"]) for entry in lines] == [(4, 6), (3, 3), (1, 1)]


def test_frame_options_move_time_to_callers():
    add = frame("_mm256_add_ps", file="/usr/include/avxintrin.h", inline=True)
    get = frame("get", file="/src/vendor/box.h", inline=True)
    Trace().samples(["main", "wrap", "sum", add], 3).samples(["main", get], 2).write()
    assert stacks() == {"app;main;wrap;sum": 3, "app;main;get": 2}
    assert stacks("--raw-frames") == {"app;main;wrap;sum;_mm256_add_ps": 3, "app;main;get": 2}
    assert stacks("--hide-frame", "wr*", "--hide-path", "vendor/*") == {"app;main;sum": 3,
                                                                        "app;main": 2}


def write_two_builds():
    renamed = {"path": "/opt/app-2"}
    Trace().samples("main a", 300).samples("main b", 600).samples("main gone", 100).write("old")
    after = Trace(period=MS // 2)
    for name, count in ("a.isra.0", 2400), ("b [clone .part.1]", 1204), ("fresh", 396):
        after.samples([frame("main", renamed), frame(name, renamed, offset=0x9000)], count)
    after.write("new", end=4000)


@pytest.mark.parametrize("normalize, a, b_differs", [
    ("share", (30, 60), True), ("rate", (30, 30), True), ("none", (300 * MS, 1200 * MS), False)])
def test_diff_matches_by_name_and_normalises(normalize, a, b_differs):
    write_two_builds()
    result = query("diff", "old", "new", "--normalize", normalize)
    changes = {f["name"]: f for f in result["functions"]}
    assert set(changes) == {"main", "a", "b", "gone", "fresh"}
    assert changes["a"]["self"] == {"before": a[0], "after": a[1], "change": a[1] - a[0]}
    assert changes["b"]["significant"] == b_differs
    assert (result["before"]["total_ns"], result["after"]["total_ns"]) == (1000 * MS, 2000 * MS)


def test_diff_warns_if_only_one_trace_has_blocked_time():
    Trace().samples("main work", 5).write("cpu")
    Trace().samples("main work", 5).samples("main wait", 5, state="sleeping").write("wall")
    for files in ("cpu", "wall"), ("wall", "cpu"):
        assert "only wall has blocked time" in tracectl("diff", *files).stderr
    assert not tracectl("diff", "cpu", "wall", "--state", "running").stderr
    assert not tracectl("diff", "wall", "wall").stderr


def test_diff_table_puts_the_largest_change_first():
    write_two_builds()
    table = rows(tracectl("diff", "old", "new").stdout)[4:8]
    assert table[0] == ["30.0%", "60.0%", "+30.0%", "more", "+30.0%", "a", "app-2"]
    assert [(row[3], row[5]) for row in table[1:]] == [("less", "b"), ("gone", "gone"),
                                                       ("new", "fresh")]


@pytest.mark.parametrize("command, status, message", [
    ("repotr", 2, "did you mean 'report'?"),
    ("report --tre", 2, "did you mean --tree?"),
    ("report --top", 2, "--top needs a value"),
    ("report --top -1", 2, "whole number"),
    ("report --tree=yes", 2, "takes no value"),
    ("report --tree --lines", 2, "choose one"),
    ("report --sort calls --mode sampling", 2, "--sort is for the report of trace mode"),
    ("timeline --mode sampling", 2, "--mode needs trace or gpu"),
    ("report --pid x", 2, "--pid takes numbers"),
    ("report --from teatime", 2, "--from takes a time"),
    ("report --from 2s --to 1s", 1, "--from lies after --to"),
    ("report --mode gpu", 1, "not recorded in gpu mode"),
    ("report --mode fast", 2, "unknown mode 'fast'"),
    ("report tracectl.trace --capture x", 2, "not both"),
    ("report missing", 1, "missing: No such file"),
    ("info text", 1, "text is not a trace"),
    ("export", 2, "choose a --format"),
    ("export --format perfeto", 2, "did you mean 'perfetto'?"),
    ("export --format folded -o no/such", 1, "cannot write no/such"),
    ("export --format folded -o /dev/full", 1, "No space left"),
    ("export --format folded -o tracectl.trace", 1, "would be lost"),
    ("diff tracectl.trace", 2, "name two traces"),
    ("diff tracectl.trace tracectl.trace --pid 5", 1, "no samples to compare"),
])
def test_bad_input_gets_one_line(tmp_path, command, status, message):
    original = sample_trace().write().read_bytes()
    (tmp_path / "text").write_text("some words\n" * 20)
    result = tracectl(*command.split(), status=status)
    assert message in result.stderr and result.stderr.count("\n") == 1 and not result.stdout
    assert (tmp_path / "tracectl.trace").read_bytes() == original


@pytest.mark.parametrize("modes, option", [
    ("coverage", "--tree"), ("coverage", "--callers"), ("trace,coverage", "--lines"),
    ("trace", "--state=blocked")])
def test_an_option_that_no_mode_of_the_trace_has_a_use_for_is_refused(modes, option):
    Trace(modes).write()
    result = tracectl("report", option, status=1)
    assert option.split("=")[0] in result.stderr and not result.stdout


def test_an_empty_result_says_why():
    Trace("sampling,trace").samples("main").call("main", 0, 1).write()
    for command, what in ("report", "samples"), ("report", "calls"), ("timeline", "calls"):
        assert f"No {what}: none match the filters" in tracectl(command, "--pid", "5").stdout
    assert "none match the filters" in tracectl("export", "--format=folded", "--pid=5").stderr
    Trace().add("lost", count=7).write()
    assert "No samples: all were lost" in tracectl("report").stdout


@pytest.mark.parametrize("size, text", [(5, ""), (150, "the part of the trace that can be read")])
def test_a_file_torn_before_its_events_does_not_pass_for_an_idle_target(size, text):
    path = sample_trace().write()
    path.write_bytes(path.read_bytes()[:size])
    result = tracectl("report")
    assert "is incomplete" in result.stderr and text in result.stdout


def test_the_same_time_of_one_capture_is_not_counted_twice_silently():
    sample_trace().write("all")
    Trace().samples("main parse read", 30).write("snapshot")
    Trace(host="other").samples("main parse read", 30).write("elsewhere")
    assert tracectl("report", "all", "snapshot", "--tree").stderr.count("count twice") == 1
    assert tracectl("report", "all", "elsewhere").stderr == ""


def test_symbolize_takes_its_file_as_the_other_commands_do():
    Trace().samples("main", 3).write()
    data = Trace().samples("main", 7).write("-odd").read_bytes()
    for operands in ["--", "-odd"], ["-"]:
        tracectl("symbolize", "-o", "named", *operands, input=data, errors=None)
        assert query("info", "named")["events"]["recorded"] == 7


def test_a_failed_export_keeps_the_old_file(tmp_path):
    Trace("coverage").write()
    (tmp_path / "out").write_text("old")
    assert "no stacks" in tracectl("export", "--format", "folded", "-o", "out", status=1).stderr
    assert (tmp_path / "out").read_text() == "old"
    assert sorted(os.listdir()) == ["out", "tracectl.trace"]


@pytest.mark.parametrize("ignored", [False, True])
def test_a_closed_pipe_ends_a_command_quietly(ignored):
    sample_trace().write()
    reading, writing = os.pipe()
    os.close(reading)
    for command in ["report"], ["export", "--format", "jsonl"]:
        result = subprocess.run([TRACECTL, *command], stdout=writing, stderr=subprocess.PIPE,
                                restore_signals=not ignored)
        assert (result.returncode, result.stderr) == (0 if ignored else -signal.SIGPIPE, b"")
    os.close(writing)


def test_a_full_standard_output_is_an_error():
    sample_trace().write()
    with open("/dev/full", "w") as full:
        result = subprocess.run([TRACECTL, "report"], stdout=full, stderr=subprocess.PIPE)
    assert result.returncode == 1 and b"No space left" in result.stderr


def test_every_command_has_help_with_examples():
    overview = tracectl("--help").stdout.split("Examples:")[0]
    commands = [line.split()[0] for line in overview.splitlines() if line.startswith("  ")]
    assert {"info", "report", "export", "diff"} <= set(commands)
    for command in commands:
        text = tracectl(command, "--help").stdout
        assert text.startswith(f"Usage: tracectl {command}")
        assert f"tracectl {command}" in text.split("Examples:")[1]


def test_an_empty_trace_reads_everywhere():
    Trace().write()
    assert "No samples" in tracectl("report", "--tree").stdout
    assert json.loads(tracectl("report", "--json").stdout)["sampling"]["functions"] == []
    assert stacks() == {}
