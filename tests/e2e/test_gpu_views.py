"""Reading GPU traces with known answers, and asking for GPU mode where there is no GPU."""
import re
from pathlib import Path

import pytest

import readers
import support
import traces
from test_terminal import on_terminal
from traces import MS

pytestmark = pytest.mark.together

SUBMIT, DEPENDENCY, RUN, DONE, SIGNAL, WAIT_BEGIN, WAIT_END, MOVE, FLUSH, FAULT = range(1, 11)
GAME, TOOL = traces.thread("game", 100), traces.thread("tool", 200)
DRIVER = [traces.frame("vkQueueSubmit", {"path": "/usr/lib/libvulkan_radeon.so"}),
          traces.frame("ioctl", {"path": "/usr/lib/libc.so.6"})]


class GpuTrace(traces.Trace):
    def __init__(self, **header):
        super().__init__("gpu", **header)

    def gpu(self, what, at, seqno=0, ring="gfx", by=None, on=GAME, **fields):
        if by:
            frames = ["main", traces.frame(by, file="/src/render.c", line=len(by)), *DRIVER]
            fields.update(thread=on, stack=traces.stack(frames))
        self.add("gpu", at, what=what, device="0000:03:00.0", ring=ring, context=7, seqno=seqno,
                 **fields)

    def job(self, seqno, submit, run, done, ring="gfx", **submitter):
        self.gpu(SUBMIT, submit, seqno, ring, **submitter)
        self.gpu(RUN, run, seqno, ring, pasid=seqno)
        if done:
            self.gpu(DONE, done, seqno, ring)

    def write(self, **options):
        self.events.sort(key=lambda event: event["time_ns"])
        return super().write(**options)


@pytest.fixture
def trace():
    trace = GpuTrace()
    trace.job(1, 10, 12, 30, by="draw")
    trace.gpu(WAIT_BEGIN, 13, 1, by="present")
    trace.gpu(WAIT_END, 34, 1, by="present")
    trace.job(2, 11, 11, 40, "sdma", by="upload", on=TOOL)
    trace.job(3, 15, 42, 60, by="compose")
    trace.gpu(DEPENDENCY, 15, 3, on_context=7, on_seqno=2)
    trace.job(4, 20, 21, 50)
    trace.job(5, 70, 71, None, by="draw")
    trace.gpu(MOVE, 5, by="upload", on=TOOL, value=3 << 20, from_domain=1, to_domain=2)
    trace.gpu(FLUSH, 6, vmid=3)
    trace.gpu(FAULT, 75, pasid=5, vmid=3, value=0xdead000, flags=1)
    for at, value in (1, 20), (2, 60):
        trace.add("counter", at, name="GPU 0000:03:00.0 busy", unit="%", value=value)
    return trace.write(end=80)


def rows(text):
    """Ring, letters and submitter of each job, without the dots of the ruler."""
    return [(ring, lane.replace(".", " ").rstrip(), name)
            for ring, lane, name in re.findall(r"^(gfx |sdma)  (.{84})  (.*)$", text, re.M)]


def test_timeline_draws_each_stage(trace):
    text = support.tracectl("timeline", trace).stdout
    assert text.startswith("From 0.010000s, 1.00ms a column\n")
    assert rows(text) == [
        ("gfx ", "D=" + "e" * 18 + "E---R", "draw"),
        ("sdma", " D" + "e" * 28 + "E", "upload"),
        ("gfx ", " " * 5 + "D" + "~" * 24 + "=" * 10 + "e" * 10 + "E", "compose"),
        ("gfx ", " " * 10 + "D" + "=" * 9 + "e" * 20 + "E", "[other]"),
        ("gfx ", " " * 60 + "D" + "e" * 9 + ">", "draw [unfinished]"),
    ]


def test_timeline_does_not_guess_at_a_job_that_began_earlier():
    trace = GpuTrace()
    trace.job(2, 10, 11, 80, by="draw")
    trace.gpu(DONE, 15, 1)
    assert rows(support.tracectl("timeline", trace.write()).stdout) == [
        ("gfx ", "D====" + "e" * 65 + "E", "draw"), ("gfx ", "?????E", "[began earlier]")]


def test_timeline_says_what_it_cuts_and_still_sums_every_job(trace):
    cut = support.tracectl("timeline", trace, "--max-rows", 2).stdout
    assert len(rows(cut)) == 2 and "and 3 later jobs" in cut
    assert re.search(r"^ +1 +35.0ms +10.0ms +10.0ms +- +compose$", cut, re.M)

    window = support.tracectl("timeline", trace, "--from", "35ms", "--to", "55ms").stdout
    assert [(lane[0], lane[-1], name) for _, lane, name in rows(window)] == [
        ("<", "E", "upload"), ("<", ">", "compose"), ("<", "E", "[other]")]
    assert "The window cuts 3 of these jobs" in window

    timeline = support.query("timeline", trace, "--max-rows", 1)["gpu"]
    assert (len(timeline["jobs"]), timeline["omitted"]) == (1, 4)
    assert timeline["rings"][0] == {
        "device": "0000:03:00.0", "name": "gfx", "executions": 3, "mean_queued_ns": 47 * MS // 3,
        "mean_ready_ns": 22 * MS // 3, "mean_executing_ns": 16 * MS, "mean_retiring_ns": 4 * MS}


@pytest.mark.parametrize("width", [60, 80, 300])
def test_timeline_fits_the_terminal(trace, width):
    lines = on_terminal("timeline", trace, columns=width, NO_COLOR="1").splitlines()
    assert max(map(len, lines)) <= width
    assert sum(bool(re.match(r"(gfx|sdma) .*D.*e", line)) for line in lines) == 5


def test_a_wait_is_yellow_at_half_the_execution_time_and_red_at_the_whole():
    trace = GpuTrace()
    for seqno, wait in enumerate([49, 50, 99, 100], 1):
        start = 1000 * seqno
        trace.job(seqno, start, start + wait, start + wait + 100, by=f"waits_{wait}")
    lines = on_terminal("timeline", trace.write(), columns=100).splitlines()[-4:]
    colours = {line.split()[-1]: set(re.findall(r"\x1b\[(?:\d;)?(3\d)m", line)) for line in lines}
    assert colours == {"waits_49": set(), "waits_50": {"33"}, "waits_99": {"33"},
                       "waits_100": {"31"}}


def test_report(trace):
    report = support.query("report", trace)["gpu"]
    assert (report["jobs"], report["incomplete_jobs"]) == (5, 1)
    assert [(ring["name"], ring["jobs"], ring["busy_ns"], ring["others_busy_ns"],
             ring["latency"]["max_ns"]) for ring in report["rings"]] \
        == [("gfx", 4, 57 * MS, 20 * MS, 45 * MS), ("sdma", 1, 29 * MS, 0, 29 * MS)]
    assert report["rings"][0]["latency"]["median_ns"] == pytest.approx(30 * MS, rel=0.07)
    assert [job["seqno"] for job in report["slowest"]] == [3, 4, 2, 1, 5]
    assert report["waits"] == [{"name": "present", "count": 1, "total_ns": 21 * MS,
                                "max_ns": 21 * MS}]
    assert report["sensors"][0]["mean"] == 40

    text = support.tracectl("report", trace).stdout
    for pattern in [r"71.2% +25.0% +4 +1 .* 45.0ms +gfx", r"3.00 ?MiB +1 +GTT +VRAM",
                    r"45.0ms +25.0ms +10.0ms +10.0ms +15.0ms +gfx +compose at render.c:7",
                    r"0xdead000 +write +3 +5 +game 100"]:
        assert re.search(pattern, text), text
    lines = support.query("report", trace, "--lines")["gpu"]["functions"]
    assert lines[0]["name"] == "upload at render.c:6"


def test_filters_choose_whole_jobs_and_others_still_hold_the_ring(trace):
    jobs = support.query("timeline", trace, "--pid", 100, "--from", "55ms", "--to", "58ms")
    (job,) = jobs["gpu"]["jobs"]
    assert [job[key] - traces.START for key in ("submit_ns", "ready_ns", "start_ns")] \
        == [15 * MS, 40 * MS, 50 * MS]
    report = support.query("report", trace, "--pid", 100, "--from", "55ms", "--to", "58ms")["gpu"]
    assert (report["rings"][0]["busy_ns"], report["moves"]) == (3 * MS, [])


def test_a_job_goes_on_into_a_rotated_file_but_not_into_that_of_another_host():
    first, second = GpuTrace(), GpuTrace(wall=traces.WALL + 50 * MS)
    first.job(1, 10, 10, 30, by="draw")
    first.job(2, 40, 40, None, by="draw")
    second.gpu(DONE, 10, 2)
    other = GpuTrace(host="other", wall=traces.WALL + 55 * MS)
    other.job(2, 1, 1, 4, by="compose")
    files = first.write(path="1", end=50), second.write(path="2"), other.write(path="other")
    jobs = support.query("timeline", *files)["gpu"]["jobs"]
    assert [(job["function"], job["done_ns"] - job["start_ns"]) for job in jobs] == [
        ("draw", 20 * MS), ("draw", 20 * MS), ("compose", 3 * MS)]


def test_stacks_carry_gpu_time(trace):
    assert {(stack[0], stack[2], stack[-1]): value for stack, value in support.folded(trace)} == {
        ("game", "draw", "[GPU gfx]"): 27 * MS, ("game", "compose", "[GPU gfx]"): 10 * MS,
        ("tool", "upload", "[GPU sdma]"): 29 * MS}
    support.tracectl("export", trace, "--format", "pprof", "-o", "gpu.pb.gz")
    assert re.search(r"37ms .* \[GPU gfx\]", readers.pprof("gpu.pb.gz", "-top", "-unit=ms"))


def test_perfetto_has_ring_tracks_and_arrows(trace):
    support.tracectl("export", trace, "--format", "perfetto", "-o", "gpu.pftrace")
    slices, flows, marks = readers.perfetto(
        "gpu.pftrace",
        "select s.name, dur from slice s join track t on track_id = t.id "
        "where t.name = 'GPU 0000:03:00.0 gfx' order by ts",
        "select a.name, b.name, b.ts - a.ts from flow join slice a on a.id = slice_out "
        "join slice b on b.id = slice_in order by a.ts",
        "select name, dur from slice where name in ('move', 'VM flush', 'fault', 'wait for fence') "
        "order by ts")
    assert slices == [("draw", 18 * MS), ("[other]", 20 * MS), ("compose", 10 * MS),
                      ("draw", 9 * MS)]
    assert flows == [("submit", "draw", 2 * MS), ("submit", "upload", 0),
                     ("submit", "compose", 35 * MS), ("submit", "draw", MS)]
    assert marks == [("move", 0), ("VM flush", 0), ("wait for fence", 21 * MS), ("fault", 0)]


def test_names_stay_text():
    trace = GpuTrace()
    trace.job(1, 1, 2, 3, "\x1b[2Jring", by="evil\x1b]0;x\x07\n")
    for command in "timeline", "report":
        text = support.tracectl(command, trace.write()).stdout
        assert "\x1b" not in text and r"\x1b[2Jring" in text


@pytest.mark.in_turn
def test_without_the_driver_gpu_mode_fails_alone_and_warns_beside_others():
    if Path("/sys/module/amdgpu").exists():
        pytest.skip("this machine has amdgpu loaded")
    alone = support.record("--mode", "gpu", "--", "touch", "ran", status=1)
    assert "the amdgpu driver is not loaded" in alone.stderr and not Path("ran").exists()
    beside = support.record("--mode", "gpu,sampling", "--", "touch", "ran")
    assert "the amdgpu driver is not loaded" in beside.stderr and Path("ran").exists()
    assert support.query("info", "tracectl.trace")["complete"]
