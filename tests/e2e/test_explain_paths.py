"""`tracectl explain` on traces that are made to order, where every time is known."""
import pytest

import support
from captures import assert_refused
from traces import MS, START, Trace, stack, thread

pytestmark = pytest.mark.together

CAUSES = ["unknown", "preempted", "futex", "pipe", "socket", "signal", "exit", "thread", "timer",
          "disk", "network", "interrupt", "born", "died", "unfinished"]
A, B, C, D = (thread(name, 100, 100 + number, name) for number, name in enumerate("ABCD"))
for each in A, B, C, D:
    each["process"] = A["process"]
SERVER, OTHER = thread("server", 200), thread("other", 300)
LOCK = {"cause": "futex", "where": "request pthread_mutex_lock", "futex": 0x1000}
POLL = {"where": "loop epoll_wait", "flags": 1}


class Story(Trace):
    """Each thread's waits are told in order. It runs between them."""

    def __init__(self):
        super().__init__("sampling,trace")
        self.told = {}

    def wait(self, on, since, end, by=None, cause="pipe", where="wait", ran_from=None, **fields):
        before = since - (self.told.get(on["tid"], 0) if ran_from is None else ran_from)
        self.told[on["tid"]] = end
        return self.add("wait", end, thread=on, duration_ns=(end - since) * MS, state=1,
                        before_ns=before * MS, cause=CAUSES.index(cause), stack=stack(where),
                        **({"waker": by} if by else {}), **fields)

    def born(self, on, at, parent):
        return self.wait(on, at, at, parent, "born", ran_from=at)

    def runs(self, on, start, end, where):
        for at in range(start, end):
            self.add("sample", at + 0.5, thread=on, stack=stack(where))
        return self

    def explain(self, start, end, *arguments, **call):
        self.call("request", start, end, on=A, **call)
        for on in A, B, C, D, SERVER, OTHER:
            self.wait(on, 1000, 1000, cause="died")
        self.events.sort(key=lambda event: event["time_ns"])
        self.write()
        return support.query("explain", *arguments)["calls"][0]


def told(call):
    return [(step["thread"], step["state"], step["stack"][-1:], (step["start_ns"] - START) / MS,
             step["duration_ns"] / MS) for step in call["path"]]


def savings(call):
    return {each["function"]: each["saved_ns"] / MS for each in call["predictions"]}


def test_a_holder_answers_only_for_the_time_that_the_call_waited():
    call = (Story().runs(A, 0, 30, "request own").runs(B, 0, 80, "holder")
            .wait(A, 30, 80, B, **LOCK).explain(0, 80))
    assert told(call) == [("A", "running", ["own"], 0, 30), ("B", "running", ["holder"], 30, 50)]
    assert savings(call).items() >= {"holder": 25, "own": 15}.items()


def test_a_thread_that_took_the_lock_in_passing_answers_only_for_its_turn():
    """B lets go and wakes C, but D gets in first, and it is D that wakes the call."""
    call = (Story().runs(B, 0, 50, "holder").wait(C, 1, 50, B, **LOCK)
            .wait(D, 0, 49, cause="timer", where="idle").runs(D, 49, 52, "brief")
            .wait(A, 2, 52, D, queued_ns=48 * MS, **LOCK).explain(2, 52))
    assert told(call) == [("B", "running", ["holder"], 2, 48), ("D", "running", ["brief"], 50, 2)]


def test_a_release_that_is_missing_is_unknown():
    call = (Story().runs(D, 0, 52, "brief").wait(A, 2, 52, D, queued_ns=48 * MS, **LOCK)
            .explain(2, 52))
    assert [step[:2] for step in told(call)] == [("A", "unknown"), ("D", "running")]


def test_a_holders_brief_wait_for_another_lock_does_not_pass_the_blame_on():
    call = (Story().runs(B, 0, 48, "holder").runs(C, 0, 50, "busy")
            .wait(B, 48, 50, C, **LOCK | {"futex": 0x2000}).wait(A, 0, 50, B, **LOCK)
            .explain(0, 50))
    assert told(call) == [("B", "running", ["holder"], 0, 48), ("C", "running", ["busy"], 48, 2)]


def test_a_helper_answers_for_all_its_time_and_the_other_limits_what_can_be_saved():
    """The join of the shorter one never waits, and so leaves no edge."""
    story = (Story().born(B, 10, A).born(C, 10, A).runs(A, 0, 10, "request prepare")
             .runs(B, 10, 110, "long_half").runs(C, 10, 80, "short_half")
             .wait(C, 80, 80, cause="died").wait(A, 20, 110, B, "exit")
             .runs(A, 110, 210, "request render"))
    call = story.explain(0, 210)
    assert told(call) == [("A", "running", ["prepare"], 0, 10),
                          ("B", "running", ["long_half"], 10, 100),
                          ("A", "running", ["render"], 110, 100)]
    assert savings(call).items() >= {"long_half": 30, "short_half": 0, "render": 50}.items()
    assert "Prediction" in support.tracectl("explain").stdout


def test_a_wait_that_times_out_and_is_begun_again_is_one_wait():
    call = (Story().runs(B, 0, 90, "holder").wait(A, 0, 50, cause="timer", **POLL)
            .wait(A, 50, 90, B, "signal", **POLL).explain(0, 90))
    assert {step[:2] for step in told(call)} == {("B", "running")}


def test_an_event_loop_that_put_the_request_aside_is_unknown():
    """It takes the request at 1, serves another client from 20 to 40, and answers on a timer."""
    call = (Story().wait(SERVER, 0, 1, A, "socket", **POLL).runs(OTHER, 0, 20, "innocent")
            .wait(SERVER, 2, 20, OTHER, "socket", **POLL).runs(SERVER, 20, 40, "loop serve")
            .wait(SERVER, 40, 99, cause="timer", **POLL).wait(A, 1, 100, SERVER, "socket")
            .explain(0, 100))
    assert not any(step["thread"] == "other" for step in call["path"])
    assert ("server", "unknown", [], 1, 19) in told(call)
    assert "event loop" in support.tracectl("explain").stdout


def test_a_lost_record_and_skipped_waits_are_unknown():
    call = (Story().wait(A, 0, 10, cause="timer").runs(A, 40, 100, "request own")
            .wait(A, 100, 110, cause="unknown", ran_from=40, skipped_ns=15 * MS).explain(0, 110))
    assert [(step["state"], step["duration_ns"] / MS) for step in call["path"]] == [
        ("sleeping", 10), ("unknown", 30), ("unknown", 15), ("running", 45), ("unknown", 10)]


def test_a_child_whose_birth_was_lost_answers_only_for_its_parents_wait():
    call = (Story().runs(A, 0, 50, "request own").runs(B, 60, 100, "child")
            .wait(B, 100, 100, cause="died", ran_from=60).wait(A, 50, 100, B, "exit")
            .explain(0, 100))
    assert [step[:2] + step[3:] for step in told(call)] == [
        ("A", "running", 0, 50), ("B", "unknown", 50, 10), ("B", "running", 60, 40)]


def test_the_median_stands_beside_the_call_and_filters_choose_only_calls():
    story = Story().runs(B, 0, 200, "holder")
    for start, length in (0, 2), (10, 4), (20, 6), (30, 8):
        story.wait(A, start, start + length, cause="disk", where="request load")
        story.call("request", start, start + length, on=A)
    story.call("elsewhere", 0, 150, on=B).wait(A, 100, 106, cause="disk", where="request load")
    call = story.wait(A, 106, 200, B, **LOCK).explain(100, 200, "--tid", A["tid"])
    assert told(call)[-1] == ("B", "running", ["holder"], 106, 94)
    assert told(call["median"]) == [("A", "sleeping", ["load"], 20, 6)]
    assert support.tracectl("explain", "-f", "req*", "-n", 1).stdout.splitlines()[:7] == [
        "request took 100ms; the median of 5 calls took 6.00ms",
        "on A (pid 100), from 0.100000s",
        "",
        "  Time  Share  Median  Critical path",
        "94.0ms  94.0%       -  waiting for lock 0x1000 in request > pthread_mutex_lock",
        "94.0ms  94.0%       -    while B (tid 101) was running in holder",
        "6.00ms   6.0%  6.00ms  waiting for the disk in request > load"]
    assert_refused(support.tracectl("explain", "-f", "absent", status=1), "matches --function")


def test_hostile_names_stay_text():
    evil = thread("\x1b[2Jx", 400, command="\x1b]0;title\x07\x1f")
    Story().runs(evil, 0, 50, "\x1b[31mred").wait(evil, 60, 60, cause="died").wait(
        A, 0, 50, evil, **LOCK).explain(0, 50)
    text = support.tracectl("explain").stdout
    assert "\\x1b[31mred" in text and "\x1b" not in text


def test_a_wait_for_a_cpu_shrinks_with_the_work_and_not_with_where_it_began():
    story = Story().runs(A, 0, 30, "request parse").runs(A, 130, 140, "request render")
    call = story.wait(A, 30, 130, cause="preempted", where="request memcpy",
                      runnable_ns=100 * MS).explain(0, 140)
    assert savings(call) == {"request": 70, "parse": 52.5, "render": 17.5}
