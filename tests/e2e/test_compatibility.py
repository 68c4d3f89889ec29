"""The traces of each format version go on reading the same. tests/fixtures/record.py makes one."""
import collections
import json

import pytest

import readers
from cued import events
from page import Page
from support import ROOT, folded, query, tracectl
from test_exports import export, pprof_top

pytestmark = pytest.mark.together

FIXTURES = ROOT / "tests" / "fixtures"
RECORDED, RARE = FIXTURES / "version1.trace", FIXTURES / "version1-rare.trace"

# These follow from the steps that the recorded program took.
CALLS = {"main": 1, "step": 9, "draw_frame": 2, "wait_for_gpu": 2, "upload_texture": 1}
JOBS = [("gfx_0.0.0", "draw_frame", 0), ("sdma0", "upload_texture", 0),
        ("gfx_0.0.0", "draw_frame", 1)]
# These are as they were measured.
STATES = {"running": 357, "sleeping": 2276, "io-wait": 0, "runnable": 129}
SAMPLES, SAMPLES_IN_STEP, SAMPLES_IN_PROBES, SELF_NS_OF_STEP = 2762, 1816, 120, 18_245_296_610
BUSY_NS = {"gfx_0.0.0": 198_974_960, "sdma0": 209_147_650}


def test_info():
    info = query("info", RECORDED)
    assert (info["format_version"], info["complete"], info["host"]) == (1, True, "guest")
    assert (info["labels"], info["duration_ns"]) == ({"purpose": "fixture"}, 49_902_274_310)
    assert info["events"] == {"recorded": 319, "lost": 0, "filtered": 0, "overwritten": 0}
    assert {mode: counts["recorded"] for mode, counts in info["events_by_mode"].items()} == {
        "sampling": 221, "trace": 15, "coverage": 65, "gpu": 18}
    assert info["stacks"] == {"whole": 240, "partial": 0}
    crash, = info["crashes"]
    assert (crash["thread"], crash["signal"]) == ("app", 6)
    assert crash["stack"][-5:] == ["main", "step", "usleep", "nanosleep", "clock_nanosleep"]


def test_a_process_from_before_pods_had_names_has_none():
    processes = query("info", RARE)["processes"]
    assert any(each["container"] for each in processes)
    assert {(each["pod"], each["namespace"], each["image"]) for each in processes} == {
        (None, None, None)}


def test_report():
    report = query("report", RECORDED)
    sampled, traced = ({function["name"]: function for function in report[mode]["functions"]}
                       for mode in ("sampling", "trace"))
    assert (report["sampling"]["samples"], report["sampling"]["states"]) == (SAMPLES, STATES)
    assert sampled["step"]["total"] == SAMPLES_IN_STEP
    assert sampled["[tracer overhead]"]["total"] == SAMPLES_IN_PROBES
    assert {name: function["calls"] for name, function in traced.items()} == CALLS
    assert (traced["step"]["self_ns"], traced["step"]["unwound"]) == (SELF_NS_OF_STEP, 1)
    assert (report["coverage"]["covered"], report["coverage"]["possible"]) == (65, 105)
    gpu = report["gpu"]
    assert {ring["name"]: ring["busy_ns"] for ring in gpu["rings"]} == BUSY_NS
    assert gpu["moves"] == [{"from": "GTT", "to": "VRAM", "count": 1, "bytes": 4096}]
    assert [fault["address"] for fault in gpu["faults"]] == [0x10000dead000]


def test_timeline():
    timeline = query("timeline", RECORDED)
    thread, = timeline["trace"]["threads"]
    assert [(call["depth"], call["name"]) for call in thread["calls"][:3]] == [
        (0, "main"), (1, "step"), (2, "draw_frame")]
    assert [(job["ring"], job["stack"][-4], job["dependency_count"])
            for job in timeline["gpu"]["jobs"]] == JOBS


def test_folded():
    def total(mode, keep):
        return sum(value for stack, value in folded(RECORDED, "--mode", mode) if keep(stack))

    assert total("sampling", lambda stack: "step" in stack) == SAMPLES_IN_STEP
    assert total("sampling", lambda stack: stack[-1] == "[sleeping]") == STATES["sleeping"]
    assert total("trace", lambda stack: stack[-1] == "step") == SELF_NS_OF_STEP
    assert total("gpu", lambda stack: "upload_texture" in stack) == BUSY_NS["sdma0"]


def test_flamegraph(browser):
    page = Page(browser, "export", RECORDED)
    assert f"{SAMPLES:,} samples" in page.text("facts")
    assert {"step", "[sleeping]"} <= {name for name, _ in page.shares()}
    page.choose("state", "Running")
    assert f"{STATES['running']} samples" in page.text("facts")


@pytest.mark.parametrize("measure, function, total", [
    ("samples", "step", SAMPLES_IN_STEP), ("calls", "wait_for_gpu", 2), ("jobs", "draw_frame", 2)])
def test_pprof(measure, function, total):
    top = pprof_top(export("pprof", RECORDED), f"-sample_index={measure}")
    assert top[function][1] == str(total)


def test_perfetto():
    samples, calls, jobs, flows = readers.perfetto(
        export("perfetto", RECORDED), "select count(callsite_id) from perf_sample",
        "select name, count(*) from slice where category = 'call' group by 1",
        """select substr(k.name, 18), sum(dur) from slice s join track k on k.id = s.track_id
           where k.name like 'GPU 0000:%' group by 1""", "select count(*) from flow")
    assert (samples, flows) == ([(STATES["running"],)], [(len(JOBS),)])
    assert (dict(calls), dict(jobs)) == (CALLS, BUSY_NS)


def test_lcov():
    lines = set(tracectl("export", RECORDED, "--format", "lcov").stdout.splitlines())
    assert {"SF:/src/tests/workloads/gpu_client.c", "FN:68,step", "DA:68,1", "LF:65", "LH:53",
            *(f"FNDA:1,{name}" for name in CALLS)} <= lines


def test_jsonl():
    found = events(RECORDED)
    assert collections.Counter(event["kind"] for event in found) == {
        "sample": 221, "call": 15, "call_stats": 5, "coverage_site": 105, "coverage_hit": 65,
        "gpu": 18, "counter": 13, "notice": 1, "crash": 1}
    call = next(event for event in found if event["kind"] == "call")
    assert (call["function"], call["duration_ns"], call["result"], call["stack"][-1]) == (
        "draw_frame", 189_315_700, 1, "step")


def test_every_kind_of_event_keeps_its_fields():
    expected = [json.loads(line) for line in RARE.with_suffix(".jsonl").read_text().splitlines()]
    found = events(RARE)
    assert len(found) == len(expected) == 21
    # A later version may show more fields.
    assert [{key: event.get(key) for key in old} for event, old in zip(found, expected)] == expected
    assert query("info", RARE)["events"] == {"recorded": 13, "lost": 6, "filtered": 0,
                                             "overwritten": 0}


def test_version_2_has_the_names_that_came_after_their_events():
    trace = FIXTURES / "version2.trace"
    info, report = query("info", trace), query("report", trace, "--lines", "--top", "0")
    assert (info["format_version"], info["complete"]) == (2, True)
    assert info["events"] == {"recorded": 349, "lost": 0, "filtered": 0, "overwritten": 0}
    assert {each["name"]: each["calls"] for each in report["trace"]["functions"]} == CALLS
    assert (report["coverage"]["covered"], report["coverage"]["possible"]) == (65, 105)
    assert [(job["ring"], job["stack"][-4], job["dependency_count"])
            for job in query("timeline", trace)["gpu"]["jobs"]] == JOBS
    hottest = report["sampling"]["lines"][0]
    assert (hottest["name"], hottest["line"], hottest["self"]) == ("clock_nanosleep", 71, 750)
