"""The limits of reports and of `explain`, at and past each, under a cap on memory and time."""
import json

import pytest

import support
from captures import assert_refused
from oversized import MIB, capped
from traces import MS, Trace, stack, thread

pytestmark = pytest.mark.together

costly = pytest.mark.costly


def sleeping(threads, milliseconds):
    """Each thread has one wait, which lasts for the whole trace."""
    trace = Trace()
    start = trace.now
    for tid in range(100, 100 + threads):
        trace.now = start
        trace.samples("main sleep", on=thread(tid=tid), state="sleeping",
                      extra_periods=milliseconds - 1)
    trace.write()


@costly
def test_intervals_of_a_report():
    def report(milliseconds, status):
        sleeping(1, milliseconds)
        return capped("report", "--every", "1ms", "--json", memory=1024 * MIB, status=status)

    assert len(json.loads(report(100_000, 0).stdout)["sampling"]["intervals"]) == 100_000
    assert_refused(report(100_001, None), "100,000 intervals")


@costly
def test_rows_of_a_report():
    def report(milliseconds, status):
        sleeping(100, milliseconds)
        return capped("report", "--every", "1ms", "--by", "tid", "--top", 1, memory=1024 * MIB,
                      status=status)

    assert report(10_000, 0).stdout.count("\n") >= 10_000
    assert_refused(report(10_001, None), "1,000,000 rows")


def test_the_most_keys_of_a_report():
    Trace().samples("main").write()
    keys = ["pid", "tid", "pod", "unit", "host", "image"]
    group, = support.query("report", "--by", ",".join(keys))["sampling"]["groups"]
    assert set(keys) <= set(group["key"])


@pytest.mark.parametrize("past, seen", [(0, "value"), (1, None)])
def test_labels_past_the_most_bytes_are_not_seen(past, seen):
    filler = {f"k{i}": "v" * (4096 - len("k0=\n")) for i in range(4)}
    filler["k3"] = filler["k3"][len("last=value\n") - past:]
    Trace(labels={**filler, "last": "value"}).samples("main").write()
    result = capped("report", "--by", "label:last", "--json", memory=64 * MIB)
    group, = json.loads(result.stdout)["sampling"]["groups"]
    assert (group["key"]["label:last"] or None) == seen


@costly
def test_the_most_calls_are_explained():
    support.require_root()
    support.record("--explain", "-f", "keep_block", "--threshold", 0, "--max-overhead", "off", "--",
                   support.workload("excess.c"), "blocks", 10_001)
    result = capped("explain", "--slowest", 10_000, "--json", memory=512 * MIB)
    assert len(json.loads(result.stdout)["calls"]) == 10_000
    assert_refused(capped("explain", "--slowest", 10_001, memory=64 * MIB, status=None), "10000",
                   status=2)


@costly
def test_the_most_waits_and_samples_are_explained():
    def explain(count, status):
        trace = Trace("sampling,trace")
        trace.add("sample", 1, thread=thread(), stack=stack("request compute"), repeats=count - 2,
                  apart_ns=MS)
        trace.call("request", 0, count)
        trace.add("wait", count, thread=thread(), before_ns=count * MS, state=1).write()
        return capped("explain", "--json", memory=2048 * MIB, status=status)

    call, = json.loads(explain(20_000_000, 0).stdout)["calls"]
    assert sum(step["duration_ns"] for step in call["path"] if step["stack"][-1:] == ["compute"]) \
        == pytest.approx(20_000_000 * MS)
    assert_refused(explain(20_000_001, None), "20 million", "--from")
