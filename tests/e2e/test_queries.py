"""Questions to the rotated files of one host or many: groups, intervals, windows and merging."""
import fcntl
import glob
import json
import os
import re
import stat
import time
from pathlib import Path

import pytest

from captures import assert_refused, steady, wait_for_events
from harness import recipes
from support import ROOT, exported, folded, query, tracectl, wait_for
from test_gpu_views import TOOL, GpuTrace
from test_terminal import on_terminal
from traces import MS, Trace, function, thread

pytestmark = pytest.mark.together

SECOND = 1000 * MS
MINUTE = 60 * SECOND
MIDNIGHT = 1_738_281_600 * SECOND  # 2025-01-31 UTC
WEB = thread("node", 200, container_id="a1" * 32, container_name="web", image="web:2")
DB = thread("postgres", 300, unit="postgresql.service")
SHOP = thread("java", 400, thread_name="gc", container_id="b2" * 32, container_name="app",
              pod="api-0", namespace="shop", image="api:1")
BLOG = thread("java", 500, container_id="c3" * 32, container_name="app", pod="api-0",
              namespace="blog", image="api:1")
NAMELESS = thread("sh", 600, container_id="d4" * 32)


@pytest.fixture(autouse=True)
def in_utc(monkeypatch, tmp_path):
    monkeypatch.setenv("TZ", "UTC")
    monkeypatch.setenv("TRACECTL_STATE_DIR", str(tmp_path))


def rotate(trace, folder=".", minutes=1):
    wall = time.gmtime(trace.header["wall_ns"] // SECOND)
    Path(folder).mkdir(exist_ok=True)
    return trace.write(f"{folder}/host.{time.strftime('%Y%m%dT%H%M%S', wall)}.000Z.trace",
                       end=minutes * 60_000)


def write_hosts():
    """Two minutes of two hosts, whose processes have the same numbers and names."""
    for host, env, load in ("one", "prod", 1), ("two", "test", 2):
        for minute in range(2):
            trace = Trace(period=SECOND, wall=MIDNIGHT + minute * MINUTE, host=host,
                          labels={"env": env, "team": "ops"})
            for count, on in enumerate([WEB, DB, SHOP, BLOG, NAMELESS], 1):
                trace.samples("main work", count * load, on=on)
            rotate(trace, host)
    return sorted(glob.glob("*/host.*.trace"))


def groups(section, figure="samples"):
    return {"/".join(map(str, group["key"].values())): group[figure]
            for group in section["groups"]}


def sampling(*arguments):
    return query("report", *arguments)["sampling"]


def rows(text):
    return [line.split() for line in text.splitlines()]


@pytest.mark.parametrize("keys, expected", [
    ("process", {"java": 42, "sh": 30, "postgres": 12, "node": 6}),
    ("thread", {"sh": 30, "java": 24, "gc": 18, "postgres": 12, "node": 6}),
    ("pid", {"600": 30, "500": 24, "400": 18, "300": 12, "200": 6}),
    ("container", {"d4" * 6: 30, "app/api-0/blog": 24, "app/api-0/shop": 18, "None": 12, "web": 6}),
    ("unit", {"None": 78, "postgresql.service": 12}),
    ("pod", {"None": 48, "api-0/blog": 24, "api-0/shop": 18}),
    ("namespace", {"None": 48, "blog": 24, "shop": 18}),
    ("image", {"None": 42, "api:1": 42, "web:2": 6}),
    ("host", {"two": 60, "one": 30}),
    ("label:env,label:team,label:no", {"test/ops/None": 60, "prod/ops/None": 30}),
])
def test_each_key_splits_the_files_of_two_hosts_and_their_merged_trace(keys, expected):
    files = write_hosts()
    tracectl("export", *files, "--format", "trace", "-o", "merged")
    for source in files, ["merged"]:
        section = sampling(*source, "--by", keys)
        assert list(groups(section).items()) == list(expected.items())
        assert section["samples"] == 90


def test_keys_are_the_roots_of_trees_and_flame_graphs():
    files = [*write_hosts(), "--namespace", "shop", "--by", "host,container"]
    assert folded(*files) == [(["one", "shop/api-0/app", "main", "work"], 6),
                              (["two", "shop/api-0/app", "main", "work"], 12)]
    for view, below in ("tree", "main"), ("callers", "work"):
        nodes = sampling(*files, f"--{view}")[view]
        assert [(node["name"], node["total"]) for node in nodes[:3]] == [
            ("two", 12), ("shop/api-0/app", 12), (below, 12)]
    for command in ["export"], ["diff", "--before", "..1m", "--after", "1m.."]:
        page = tracectl(*command, *files, "--format", "flamegraph").stdout
        assert '"shop/api-0/app"' in page.replace("\\/", "/") and '"java"' not in page


@pytest.mark.parametrize("options, samples", [
    ("--unit postgresql", 12), ("--unit postgresql.service", 12), ("--unit postgres", 0),
    ("--pod api-0", 42), ("--pod shop/api-0", 18), ("--pod ap", 0), ("--namespace blog", 24),
    ("--pod api", 42), ("--pod api-", 0), ("--container blog/api/app", 24),
    ("--container app", 42), ("--container blog/api-0/app", 24),
    ("--label env=prod", 30), ("--label host=two --pod blog/api-0", 16),
    ("--label env=prod --label env=test", 90), ("--label env=prod --label host=two", 0),
    ("--label no=such", 0), ("--label host=one --from 2025-01-31T01:01+01:00", 15),
])
def test_filters_apply_to_every_command_and_to_a_merged_trace(options, samples):
    files, options = write_hosts(), options.split()
    tracectl("export", *files, "--format", "trace", "-o", "merged")
    tracectl("export", *files, *options, "--format", "trace", "-o", "chosen")
    assert sampling(*files, *options)["samples"] == samples
    assert query("info", "merged", *options)["events"]["recorded"] == samples
    assert len(exported("chosen")) == samples


def test_jsonl_tells_the_hosts_and_pods_of_a_merged_trace_apart():
    tracectl("export", *write_hosts(), "--namespace", "shop", "--format", "trace", "-o", "merged")
    assert {(event["host"], event["namespace"], event["pod"]) for event in exported("merged")} == {
        ("one", "shop", "api-0"), ("two", "shop", "api-0")}


def test_the_label_host_renames_a_host():
    Trace(host="ip-10-0-0-7", labels={"host": "web-1"}).samples("main", 3).write()
    assert groups(sampling("--by", "host", "--label", "host=web-1")) == {"web-1": 3}


def test_a_window_of_two_hosts_is_as_long_as_what_each_recorded_in_it():
    assert query("info", *write_hosts(), "--from", "30s")["duration_ns"] == 3 * MINUTE


def test_intervals_follow_the_local_clock_and_tell_idle_from_not_recorded(monkeypatch):
    monkeypatch.setenv("TZ", "IST-5:30")
    for minute, count in (20, 30), (150, 0), (210, 60):
        rotate(Trace(period=SECOND, wall=MIDNIGHT + minute * MINUTE).samples("main", count))
    intervals = sampling("--capture", "host", "--every", "1h")["intervals"]
    assert [((row["wall_ns"] - MIDNIGHT) // MINUTE, row["recorded_ns"], row["samples"])
            for row in intervals] == [(-30, MINUTE, 30), (30, 0, 0), (90, 0, 0), (150, MINUTE, 0),
                                      (210, MINUTE, 60)]
    assert {row["duration_ns"] for row in intervals} == {60 * MINUTE}
    table = rows(tracectl("report", "--capture", "host", "--every", "1h").stdout)[3:]
    assert [row[1] for row in table] == ["05:00", "06:00", "07:00", "08:00", "09:00"]
    assert [row[-2] for row in table] == ["0.50", "not", "not", "0.00", "1.00"]


def test_a_long_wait_is_shared_among_its_intervals():
    trace = Trace(period=SECOND, wall=MIDNIGHT).samples("main", 10)
    trace.samples("main sleep", state="sleeping", extra_periods=119).write()
    assert [(row["cpu_ns"] // SECOND, row["blocked_ns"] // SECOND)
            for row in sampling("--every", "1m")["intervals"]] == [(10, 50), (0, 60), (0, 10)]
    window = sampling("--every", "1m", "--from", "90.5s", "--to", "125s", "--by", "process")
    assert [groups(row) for row in window["intervals"]] == [{"app": 30}, {"app": 5}]


def test_only_a_terminal_gets_charts():
    for minute, count in enumerate([5, 5, 40]):
        rotate(Trace(period=SECOND, wall=MIDNIGHT + minute * MINUTE).samples("main", count, on=WEB))
    command = "report --capture host --by container --every 1m".split()
    text = on_terminal(*command, NO_COLOR="1")
    assert re.findall("[▁-▏]+", text) == ["██▌", "██▌", "█" * 20, "▁▁█"]
    assert tracectl(*command).stdout.isascii()


def call_trace(**header):
    trace = Trace("trace", **header)
    for start in range(0, 100, 10):
        trace.call("handle", start, start + 2, on=WEB)
    trace.add("call_stats", 500, thread=DB, function=function("parse"), total_ns=70, self_ns=70,
              histogram=[10, 7])
    return trace.call("handle", 900, 1100, on=DB)


def test_calls_are_grouped_with_their_percentiles():
    call_trace(wall=MIDNIGHT).write()
    section = query("report", "--by", "process", "--every", "1s")["trace"]
    assert groups(section, "calls") == {"postgres": 8, "node": 10}
    assert groups(section, "total_ns") == {"postgres": 200 * MS + 70, "node": 20 * MS}
    assert section["groups"][1]["p99_ns"] == pytest.approx(2 * MS, rel=0.05)
    assert [(row["name"], row["calls"]) for row in section["groups"][0]["functions"]] == [
        ("handle", 1), ("parse", 7)]
    assert [row["calls"] for row in section["intervals"]] == [17, 1]
    assert [(row[0], *row[-2:]) for row in rows(tracectl("report", "--by=process").stdout)[3:]] == [
        ("1", "postgres", "handle"), ("7", "postgres", "parse"), ("10", "node", "handle")]
    assert "once a second" in tracectl("report", "--every", "1s").stderr
    assert "parse" not in tracectl("timeline", "--unit", "postgresql").stdout


@pytest.mark.parametrize("merged", [False, True])
def test_equal_thread_numbers_on_two_hosts_are_two_threads(merged):
    files = [Trace("trace", host="a").call("orphan", 2, 3, depth=1).write("a.trace", end=10),
             Trace("trace", host="b").call("serve", 1, 5).write("b.trace", end=10)]
    if merged:
        tracectl("export", *files, "--format", "trace", "-o", "both.trace")
        files = ["both.trace"]
    functions = query("report", *files, "--per-thread")["trace"]["functions"]
    assert [(row["host"], row["name"]) for row in functions] == [("a", "orphan"), ("b", "serve")]
    assert "tid 100) on b" in tracectl("report", *files, "--per-thread").stdout
    assert re.findall(r"\(pid 100\) on (.)", tracectl("timeline", *files).stdout) == ["b", "a"]
    assert "app;[partial];orphan" in tracectl("export", *files, "--format", "folded").stdout
    to_perfetto = ["export", *files, "--format", "perfetto", "-o", "out"]
    assert "several hosts have a pid 100" in tracectl(*to_perfetto).stderr
    assert not tracectl(*to_perfetto, "--label", "host=a").stderr


def test_coverage_and_gpu_jobs_are_grouped():
    trace = Trace("coverage")
    for offset, on in (1, WEB), (2, WEB), (3, DB), (1, WEB):
        trace.add("coverage_hit", thread=on, function=function("f", offset=offset), offset=offset)
    trace.write()
    section = query("report", "--by", "process")["coverage"]
    assert groups(section, "first_runs") == {"node": 2, "postgres": 1}
    trace = GpuTrace()
    trace.job(1, 10, 12, 30, by="draw")
    trace.job(2, 11, 11, 40, "sdma", by="upload", on=TOOL)
    trace.write()
    section = query("report", "--by", "process")["gpu"]
    assert groups(section, "busy_ns") == {"tool": 29 * MS, "game": 18 * MS}
    assert ["61.7%", "29.0ms", "1", "tool"] in rows(tracectl("report", "--by", "process").stdout)
    GpuTrace(host="other").write(path="other")
    assert_refused(tracectl("export", "tracectl.trace", "other", "--format=trace", status=None),
                   "several hosts")


def recipe(question):
    (command,) = recipes.commands(question)
    return command


def test_the_recipes_find_a_planted_regression():
    """From 03:10, web runs a new function, which spends all its time in an old one."""
    for minute in range(110, 250, 10):
        trace = Trace(period=5 * SECOND, wall=MIDNIGHT + minute * MINUTE)
        for _ in range(2):
            trace.samples("main query", 12, on=DB).samples("main serve copy", 6, on=WEB)
            trace.samples("main serve validate copy", 42 * (minute >= 190), on=WEB)
            trace.now = trace.header["start_ns"] + 5 * MINUTE
        rotate(trace, minutes=10)

    result = tracectl(*recipe("Which container or unit used the CPU between two times?"))
    assert [(row[0], " ".join(row[4:])) for row in rows(result.stdout)[3:]] == [
        ("73.9%", "web [no unit]"), ("26.1%", "[no container] postgresql.service")]
    assert not result.stderr

    table = rows(tracectl(*recipe("When did the spike begin?")).stdout)[3:]
    assert [row[-2] for row in table] == ["0.10"] * 14 + ["0.80"] * 10 and table[14][1] == "03:10"

    text = tracectl(*recipe("Which function is new since the deploy?")).stdout
    assert "After:  2025-01-31 03:10:00 UTC to 2025-01-31 04:00:00 UTC" in text
    assert [row[3:6] for row in rows(text)[6:]] == [["new", "+87.5%", "validate"]]


def test_what_is_too_rare_to_have_been_seen_before_is_not_new():
    Trace().samples("main old", 20).samples("main old", 2000).samples("main rare", 20).write()
    for before, verdict in ("..20ms", "more"), ("..1.5s", "new"):
        result = query("diff", "--before", before, "--after", "21ms..")
        assert {row["name"]: row["verdict"] for row in result["functions"]}["rare"] == verdict


def test_a_time_of_day_that_fits_several_days_says_which():
    for day in range(2):
        rotate(Trace(wall=MIDNIGHT + day * 1440 * MINUTE).samples("main", 1 + day))
    result = tracectl("info", "--capture", "host", "--from", "00:00", "--json")
    assert "taken as 2025-02-01 00:00:00 UTC" in result.stderr
    assert json.loads(result.stdout)["events"]["recorded"] == 2


def test_a_window_that_may_be_a_mistake_says_how_it_was_read():
    Trace(period=SECOND, wall=MIDNIGHT - MINUTE).samples("main", 120).write(end=120_000)
    assert "from 2025-01-30 23:59:40 UTC to 2025-01-31 23:59:35 UTC" in tracectl(
        "report", "--from", "23:59:40", "--to", "23:59:35").stderr
    assert not tracectl("report", "--from", "23:00", "--to", "01:00").stderr
    assert "overlap for 30" in tracectl("diff", "--before", "..1m", "--after", "30s..").stderr
    assert "overlap" not in tracectl("diff", "--before", "..1m", "--after", "1m..").stderr
    assert "which is from 2025-01-30 23:59:00 UTC to 2025-01-31 00:01:00 UTC" in tracectl(
        "report", "--from", "09:00", "--to", "09:30").stdout
    assert "time zone" in tracectl("report", "--from", "07:18:38 CET", status=2).stderr


def test_a_merged_trace_keeps_a_short_hole_out_of_its_rates():
    for name, start in ("a", 0), ("b", 1750):
        Trace(period=10 * MS, wall=MIDNIGHT + start * MS).samples("main", 125).write(name, end=1250)
    warning = tracectl("export", "a", "b", "--format", "trace", "-o", "merged").stderr
    assert "nothing was recorded for 500" in warning
    tracectl("export", "merged", "--format", "trace", "-o", "again")
    for source in ["a", "b"], ["merged"], ["again"]:
        intervals = sampling(*source, "--every", "1s")["intervals"]
        assert [row["recorded_ns"] // MS for row in intervals] == [1000, 500, 1000]
        assert query("info", *source, "--from", "1500ms")["duration_ns"] == 1250 * MS
    assert len(query("info", "again")["notices"]) == 1


def test_a_merged_trace_is_private_whole_and_says_what_it_lacks():
    Trace(period=10 * MS).samples("main slow", 30, partial=1).add("lost", count=7).write("a")
    Trace(period=3 * MS, wall=MIDNIGHT, labels={"env": "prod"}).samples("main fast", 50).write("b")
    warnings = tracectl("export", "a", "b", "--format", "trace", "-o", "merged").stderr
    assert "nothing was recorded for" in warnings and "different rates" in warnings
    assert stat.S_IMODE(os.stat("merged").st_mode) == 0o600
    assert folded("merged") == folded("a", "b") == [(["app", "[partial]", "main", "slow"], 100),
                                                    (["app", "main", "fast"], 50)]
    info = query("info", "merged")
    assert (info["complete"], info["events"]["lost"], len(info["notices"])) == (True, 7, 1)
    assert (info["host"], info["labels"]) == ("testhost", {"env": "(various)"})
    os.truncate("b", os.path.getsize("b") - 1)
    tracectl("export", "a", "b", "--format", "trace", "-o", "torn")
    assert not query("info", "torn")["complete"]


@pytest.mark.parametrize("options", ["", "--to 400ms", "--unit postgresql", "--torn"])
def test_a_merged_trace_counts_calls_as_its_files_do(options):
    """Only a file that has its end has the sums of all its calls."""
    call_trace().add("call_stats", function=function("handle"), scope=1, total_ns=5 * SECOND,
                     histogram=[10, 500]).write("a")
    call_trace(host="other").write("b")
    if options == "--torn":
        os.truncate("b", os.path.getsize("b") - 1)
    files = ["a", *options.split()] if options != "--torn" else ["a", "b"]
    tracectl("export", *files, "--format", "trace", "-o", "merged")
    calls = {row["name"]: row["calls"] for row in query("report", "merged")["trace"]["functions"]}
    assert calls == {"": {"handle": 500, "parse": 7}, "--to 400ms": {"handle": 10},
                     "--unit postgresql": {"handle": 1, "parse": 7},
                     "--torn": {"handle": 22, "parse": 14}}[options]


@pytest.mark.parametrize("version", [1, 2])
def test_a_recording_of_every_mode_is_copied_whole(version):
    original = ROOT / f"tests/fixtures/version{version}.trace"
    tracectl("export", original, "--format", "trace", "-o", "copy")
    assert exported("copy") == exported(original) != []
    assert query("report", "copy") == query("report", original)


def test_only_captures_that_share_a_process_and_a_time_count_twice():
    Trace(name="host").samples("main", 9, on=DB).samples("main", 9, on=WEB).write("host", end=50)
    Trace(name="web").samples("main", 9, on=WEB).write("web")
    Trace(name="shop").samples("main", 9, on=SHOP).write("shop")
    Trace(name="web", host="other").samples("main", 9, on=WEB).write("elsewhere")
    Trace(name="web", wall=MIDNIGHT).samples("main", 9, on=WEB).write("later")
    warning = tracectl("report", "host", "web", "--tree", "--json").stderr
    assert "host and web both recorded node (pid 200)" in warning and warning.count("twice") == 1
    for harmless in "host shop elsewhere later --tree --json", "host web --unit postgresql":
        assert tracectl("report", *harmless.split()).stderr == ""


def test_a_capture_that_is_behind_or_has_died_is_warned_of():
    path = Trace().samples("main", 5).write("host.trace")
    os.truncate(path, path.stat().st_size - 1)
    assert "is incomplete" in tracectl("report", "--capture", "host").stderr
    with open(path) as written:
        fcntl.flock(written, fcntl.LOCK_EX)
        assert "'tracectl flush'" in tracectl("report", "--capture", "host").stderr
        assert tracectl("report", "--capture", "host", "--to", "3ms").stderr == ""


def test_running_captures_are_read_up_to_now(daemon, spawn, cgroup):
    def join():
        (cgroup / "cgroup.procs").write_text("0")

    old = steady(spawn, preexec_fn=join)
    tracectl("start", "--name", "host", "--cgroup", cgroup, "--rotate", "1s", "--symbols", "names")
    tracectl("start", "--name", "one", "--pid", old.pid, "--symbols", "names")
    wait_for_events(daemon, "host", 50)
    deploy = f"@{time.time()}"
    spawn("md5sum", "/dev/zero", preexec_fn=join)
    wait_for(lambda: len(list(daemon.state.glob("host.*.trace"))) > 1, "a rotation")
    since = ["--capture", "host", "--by", "process"]
    wait_for(lambda: groups(sampling(*since)).get("md5sum", 0) > 20, "the new process")
    assert "md5sum" not in groups(sampling(*since, "--to", deploy))
    assert tracectl("report", *since, "--every", "1s").stderr == ""
    tracectl("export", "--capture", "host", "--format", "trace", "-o", "copy")
    assert query("info", "copy")["complete"]
    tracectl("flush", "one")
    assert "count twice" in tracectl("report", *daemon.state.glob("*.trace")).stderr


@pytest.mark.parametrize("command, status, message", [
    ("report --by colour", 2, "the keys are: thread process"),
    ("report --by label:", 2, "unknown key"),
    ("report --by pid,tid,pod,unit,host,image,thread", 2, "the most is 6"),
    ("report --every 0", 2, "above 0"),
    ("report --every 1ns", 1, "100,000 intervals"),
    ("report --every 1m --tree", 2, "--every does not go"),
    ("report --by unit --lines", 2, "--lines does not go"),
    ("report --by unit --per-thread", 2, "--per-thread does not go"),
    ("report --every 1m --missed", 2, "do not go with --by"),
    ("report --label prod", 2, "KEY=VALUE"),
    ("report --pod=", 2, "--pod needs"),
    ("export --format pprof --by unit", 2, "folded or flamegraph"),
    ("export --format trace --hide-frame f", 2, "keeps every frame"),
    ("export --format trace -o /dev/full", 1, "No space left"),
    ("diff --before ..1ms", 2, "both --before and --after"),
    ("diff --before 1ms --after 1ms..", 2, "FROM..TO"),
    ("diff --before ..teatime --after 1ms..", 2, "--before takes a time"),
    ("diff --before ..1ms --after 1ms.. --from 1ms", 2, "--from and --to do not go"),
    ("diff --before ..1ms --after 1ms.. --by unit", 2, "flamegraph"),
    ("diff --before ..1ms --after 1ms.. -", 2, "standard input"),
    ("diff --before ..1ms --after 1h..", 1, "--after 1h.. has no samples"),
    ("diff --capture host", 2, "two windows"),
])
def test_bad_input_gets_one_line(command, status, message):
    Trace().samples("main", 5).write()
    assert_refused(tracectl(*command.split(), status=None), message, status=status)
