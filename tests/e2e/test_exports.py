"""Each export, opened with the program that it is for."""
import json
import random
import re
from pathlib import Path
from xml.etree import ElementTree

import pytest

import readers
from support import require, run, tool, tracectl
from traces import KERNEL, MS, START, Trace, frame, function, stack, thread

pytestmark = pytest.mark.together

FLAMEGRAPH_PL = Path("/usr/share/perl5/Devel/NYTProf/flamegraph.pl")
WORKER = thread("web", 200, 201, "worker", container_id="abcdef", unit="web.service")

# As bytes in a trace, and as every export should show them.
AWKWARD = {
    "a;b \"c\" 'd' \\": "a;b \"c\" 'd' \\",
    "</script><script>alert(1)</script><!--": "</script><script>alert(1)</script><!--",
    "two\nlines\r": "two\\x0alines\\x0d",
    "\x1b[2J\x07\xc2\x9b": "\\x1b[2J\\x07\\xc2\\x9b",
    "caf\xc3\xa9 \xe2\x82": "café \\xe2\\x82",
    "/*DATA*/ %s%n": "/*DATA*/ %s%n",
}


def write_awkward_trace(modes="sampling"):
    trace = Trace(modes, host="<b>\xff\x1b")
    for index, name in enumerate(AWKWARD):
        on = thread(name, 100 + index, container_name=name, unit=name)
        trace.samples(["main", frame(name, {"path": name}, file=name, line=1)], 5, on=on)
        trace.add("notice", text=name).add("counter", thread=on, name=name, unit=name, value=1)
        if "trace" in modes:
            trace.call(name, 5 * index, 5 * index + 5, on=on)
    return trace.write()


def export(format_name, *options):
    tracectl("export", "--format", format_name, "-o", format_name, *options)
    return Path(format_name)


def flamegraph_pl(path):
    """The count that flamegraph.pl gives each name."""
    require(FLAMEGRAPH_PL.exists(), "libdevel-nytprof-perl is not installed")
    result = run(tool("perl"), FLAMEGRAPH_PL, path)
    assert result.stderr == ""
    titles = ElementTree.fromstring(result.stdout.encode()).iterfind(".//{*}title")
    matches = (re.fullmatch(r"(.*) \((\d+) samples, .*\)", title.text) for title in titles)
    return {match[1]: int(match[2]) for match in matches}


def test_folded_is_read_by_flamegraph_pl():
    unnamed = {"function": function("", offset=0x1a40)}
    (Trace().samples("main a", 6).samples(["main", unnamed], 3).samples("b", 2, partial=1)
     .samples(["main", "step 2"], 1).samples("", 4, on=thread("idle", 7)).write())
    assert export("folded").read_text().splitlines() == [
        "app;[partial];b 2", "app;main;a 6", "app;main;app+0x1a40 3", "app;main;step_2 1", "idle 4"]
    assert flamegraph_pl("folded") == {"all": 16, "app": 12, "main": 10, "a": 6, "app+0x1a40": 3,
                                       "[partial]": 2, "b": 2, "step_2": 1, "idle": 4}


def test_folded_keeps_awkward_names_in_their_frames():
    write_awkward_trace()
    names = (name.replace(";", ":") for name in AWKWARD.values())
    assert set(export("folded").read_text().splitlines()) == {f"{n};main;{n} 5" for n in names}
    assert flamegraph_pl("folded")["all"] == 30


def pprof_top(path, *options):
    text = readers.pprof(path, "-top", "-nodefraction=0", *options)
    lines = (line.split(None, 5) for line in text.split("cum%\n")[1].splitlines())
    return {line[5]: (line[0], line[3]) for line in lines}


def test_pprof_has_mappings_lines_inline_frames_and_labels():
    main = frame("main", file="main.c", line=9, offset=0x1100)
    outer = frame("outer", file="main.c", line=20, offset=0x1200)
    inner = frame("inner", file="box.h", line=3, offset=0x1200, inline=True)
    copy = frame("memcpy", {"path": "/lib/libc.so.6", "build_id": "abcd"}, offset=0x500)
    (Trace().samples([main, outer, inner], 6).samples([main, outer, inner, copy], 3, on=WORKER)
     .samples([copy], 1, partial=1).write())
    assert pprof_top(export("pprof")) == {
        "inner (inline)": ("6ms", "9ms"), "memcpy": ("4ms", "4ms"), "outer": ("0", "9ms"),
        "main": ("0", "9ms"), "[partial]": ("0", "1ms")}
    raw = readers.pprof("pprof", "-raw")
    assert "samples/count cpu/nanoseconds[dflt]" in raw and "Period: 1000000" in raw
    assert re.search(r"0x1200 M=1 inner box.h:3\b.*\n\s+outer main.c:20\b", raw)
    assert re.search(r"1: \S+ /usr/bin/app 00c0ffee", raw) and "/lib/libc.so.6 abcd" in raw
    assert "pid:[200] tid:[201]" in raw
    for label in "thread=worker", "container=abcdef", "unit=web.service":
        chosen = pprof_top("pprof", "-sample_index=samples", f"-tagfocus={label}")
        assert chosen["memcpy"] == ("3", "3")


def test_pprof_keeps_running_and_blocked_time_apart():
    Trace().samples("main a", 2).samples("main b", 1, state="sleeping", extra_periods=7).write()
    path = export("pprof")
    totals = {kind: pprof_top(path, f"-sample_index={kind}")["main"][1]
              for kind in ("samples", "cpu", "blocked", "wall")}
    assert totals == {"samples": "10", "cpu": "2ms", "blocked": "8ms", "wall": "10ms"}
    assert "a" not in pprof_top(path, "-tagfocus=state=sleeping")


def test_pprof_shows_awkward_names_as_text():
    write_awkward_trace()
    raw = readers.pprof(export("pprof"), "-raw")
    assert all(f" {name} {name}:1" in raw for name in AWKWARD.values())


STACKS_OF_SAMPLES = """
    with recursive path(id, names) as (
        select c.id, f.name from stack_profile_callsite c
        join stack_profile_frame f on f.id = c.frame_id where c.parent_id is null
        union all
        select c.id, path.names || ';' || f.name from stack_profile_callsite c
        join stack_profile_frame f on f.id = c.frame_id join path on path.id = c.parent_id)
    select p.name, t.name, t.tid, names, s.cpu_mode, count(*), min(s.ts) from perf_sample s
    join path on path.id = s.callsite_id join thread t using (utid) join process p using (upid)
    group by 1, 2, 3, 4, 5 order by 7"""


def test_perfetto_has_samples_slices_counters_and_marks_on_one_clock():
    trace = (Trace("sampling,trace").samples("main a", extra_periods=2).samples("b", partial=1)
             .samples(["start", frame("vfs_read", KERNEL)], 2, on=WORKER)
             .samples("start poll", on=WORKER, state="sleeping", extra_periods=2)
             .samples("start poll", on=WORKER, state="sleeping", waker=thread())
             .call("leaf", 12, 13, 2, args=[7, -1], result=42, flags=8).call("child", 11, 14, 1)
             .call("child", 14, 15, 1, flags=2, stack=stack("main parent"))
             .call("parent", 10, 16, flags=1).call("handler", 11, 17, task=0xc0)
             .add("lost", 18, mode=1, count=9)
             .add("probe_note", 19, function=function("tiny"), what=1, reason="too dear"))
    for at, value in (20, 4096), (21, 8192):
        trace.add("counter", at, thread=WORKER, name="rss", unit="bytes", value=value)
    trace.write()
    samples, mappings, slices, args, counters = readers.perfetto(
        export("perfetto"), STACKS_OF_SAMPLES,
        "select name, build_id from stack_profile_mapping where build_id != ''",
        f"""select s.name, (s.ts - {START}) / {MS}, s.dur / {MS}, p.name, coalesce(k.name, t.name)
            from slice s left join slice p on p.id = s.parent_id join track k on k.id = s.track_id
            left join thread_track on thread_track.id = k.id left join thread t using (utid)
            order by s.ts, s.dur""",
        """select s.name, substr(key, 7), display_value from slice s join args using (arg_set_id)
           where key like 'debug.%'""",
        """select pid, k.name, unit, value from counter join process_counter_track k
           on k.id = track_id join process using (upid) order by ts""")
    assert samples == [("app", "app", 100, "main;a", "user", 3, START + MS),
                       ("app", "app", 100, "[partial];b", "user", 1, START + 4 * MS),
                       ("web", "worker", 201, "start;vfs_read", "kernel", 2, START + 5 * MS)]
    assert mappings == [("/usr/bin/app", "00c0ffee")]
    assert slices == [
        ("sleeping", 6, 4, None, "blocked"), ("parent", 10, 6, None, "app"),
        ("child", 11, 3, "parent", "app"), ("handler", 11, 6, None, "task 0xc0"),
        ("leaf", 12, 1, "child", "app"), ("child", 14, 1, "parent", "app"),
        ("events lost", 18, 0, None, "tracectl"), ("probe throttled", 19, 0, None, "tracectl")]
    assert set(args) >= {
        ("leaf", "arg0", "7"), ("leaf", "arg1", "-1"), ("leaf", "result", "42"),
        ("child", "unwound", "true"), ("child", "stack", "parent\nmain"),
        ("parent", "unfinished", "true"), ("sleeping", "stack", "poll\nstart"),
        ("sleeping", "waker", "app"), ("events lost", "count", "9"),
        ("probe throttled", "function", "tiny")}
    assert counters == [(200, "rss", "bytes", 4096), (200, "rss", "bytes", 8192)]


def test_an_earlier_notice_does_not_stretch_perfettos_timeline():
    Trace().add("notice", text="no Perl", object="/bin/perl").samples("main", 100).write()
    marks, = readers.perfetto(export("perfetto", "--from", "60ms"),
                              "select ts from slice where name = 'no Perl'")
    assert marks == [(START + 60 * MS,)]


def test_perfetto_shows_awkward_names_as_text():
    write_awkward_trace("sampling,trace")
    answers = readers.perfetto(
        export("perfetto"), "select name from stack_profile_frame where name != 'main'",
        "select name from slice where category = 'call'", "select name from process where pid > 0",
        "select name from thread where tid > 0", "select name from process_counter_track")
    for rows in answers:
        assert {name for name, in rows} == set(AWKWARD.values())


def test_lcov_keeps_awkward_names_in_their_records(tmp_path):
    source = tmp_path / "source.c"
    source.write_text("code\n" * 20)
    trace = Trace("coverage")
    for line, name in enumerate([*AWKWARD, "f(int, int)", "x\nend_of_record\nDA:19,1"], 1):
        site = {"function": function(name, file=str(source), line=line, offset=line),
                "offset": line}
        trace.add("coverage_site", flags=3, file=str(source), lines=[line], **site)
        if line <= 3:
            trace.add("coverage_hit", **site)
    trace.write()
    result = run(tool("genhtml"), "-o", "html", export("lcov"))
    # lcov 2 says that it derives where functions end, which a file for lcov 1 too cannot tell it.
    complaints = [line for line in result.stderr.splitlines()
                  if "derive_function_end_line" not in line and "--ignore-errors" not in line]
    assert not complaints and result.stdout.count("(3 of 8 ") == 2
    pages = "".join(page.read_text() for page in Path("html").rglob("*.html"))
    assert "alert(1)" in pages and "<script>alert" not in pages


def jsonl(*options):
    return [json.loads(line) for line in export("jsonl", *options).read_text().splitlines()]


def test_jsonl_has_every_field_by_name():
    (Trace("sampling,trace").samples("main a", on=WORKER, partial=1, cpu=3)
     .call("f", 1, 3, args=[5], flags=3).add("lost", 4, mode=1, count=2).write())
    sample, call, lost = jsonl()
    assert sample == {"kind": "sample", "time_ns": START + MS, "pid": 200, "tid": 201,
                      "process": "web", "thread": "worker", "container": "abcdef",
                      "systemd_unit": "web.service", "stack": ["main", "a"], "partial": "too deep",
                      "cpu": 3, "state": "running", "extra_periods": 0}
    assert (call["function"], call["duration_ns"], call["args"], call["flags"]) == (
        "f", 2 * MS, [5], ["unfinished", "unwound"])
    assert lost == {"kind": "lost", "time_ns": START + 4 * MS, "mode": "trace", "count": 2}
    assert [event["kind"] for event in jsonl("--mode", "sampling")] == ["sample"]
    assert run(tool("jq"), "-s", "map(.time_ns) | length", "jsonl").stdout == "1\n"


def test_jsonl_orders_stragglers_and_overlapping_files():
    chance, expected = random.Random(1), []
    for name in "ab":
        trace = Trace()
        for index in range(6000):
            trace.add("counter", index + chance.randrange(50), name=name, value=index)
        trace.write(name)
        expected += [(event["time_ns"], name, event["value"]) for event in trace.events]
    events = [(event["time_ns"], event["name"], event["value"]) for event in jsonl("a", "b")]
    assert sorted(events) == sorted(expected)
    assert [event[0] for event in events] == sorted(event[0] for event in expected)


@pytest.mark.parametrize("command", ["export --format jsonl", "report --json", "info --json"])
def test_json_keeps_awkward_names_and_is_safe_to_print(command):
    write_awkward_trace()
    text = tracectl(*command.split(), errors="strict").stdout
    assert not re.search(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", text)
    names = run(tool("jq"), "-c", ".. | strings", input=text).stdout.split("\n")[:-1]
    expected = {name.encode("latin-1").decode(errors="backslashreplace") for name in AWKWARD}
    assert expected <= {json.loads(name) for name in names}
