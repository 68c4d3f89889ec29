"""Real recordings, from the probe to the reader of each format."""
import re
from pathlib import Path

import pytest

import readers
from sampled import record_work
from support import WORKLOADS, query, record, require, workload
from test_exports import export, flamegraph_pl, jsonl, pprof_top

pytestmark = pytest.mark.together


@pytest.fixture
def avx2_sum():
    require("avx2" in Path("/proc/cpuinfo").read_text(), "this CPU lacks AVX2")
    return lambda compiler="gcc": workload("avx2_sum.c", "-g", compiler=compiler)


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_an_intrinsic_is_credited_to_the_line_that_uses_it(avx2_sum, compiler):
    record("--", avx2_sum(compiler))
    source = (WORKLOADS / "avx2_sum.c").read_text().splitlines()
    number = next(n for n, line in enumerate(source, 1) if "HOT" in line)
    cooked, raw = (query("report", "--lines", *more)["sampling"] for more in ([], ["--raw-frames"]))
    hot = cooked["lines"][0]
    assert (hot["name"], Path(hot["file"]).name, hot["line"]) == ("divide", "avx2_sum.c", number)
    assert hot["self"] > 0.8 * cooked["samples"]
    assert raw["samples"] == cooked["samples"]
    # clang describes no intrinsic in its debug information.
    if compiler == "gcc":
        hot = raw["lines"][0]
        assert (hot["name"], Path(hot["file"]).name) == ("_mm256_div_ps", "avxintrin.h")


def test_every_reader_finds_the_same_samples(avx2_sum):
    record("--", avx2_sum())
    section = query("report")["sampling"]
    samples = section["samples"]
    in_main = next(f["total"] for f in section["functions"] if f["name"] == "main")
    assert in_main > 10
    folded = flamegraph_pl(export("folded"))
    assert (folded["all"], folded["main"]) == (samples, in_main)
    assert pprof_top(export("pprof"), "-sample_index=samples")["main"][1] == str(in_main)
    assert re.search(r"1: \S+ \S+/avx2_sum [0-9a-f]{40}", readers.pprof("pprof", "-raw"))
    assert sum("main" in event.get("stack", ()) for event in jsonl()) == in_main
    assert readers.perfetto(export("perfetto"), "select count(callsite_id) from perf_sample") == [
        [(samples,)]]


def test_record_exports_in_one_step(avx2_sum):
    record("--format", "pprof", "--", avx2_sum(), output="cpu.pprof")
    assert next(iter(pprof_top("cpu.pprof"))) == "divide"
    assert [path.name for path in Path().iterdir()] == ["cpu.pprof"]


@pytest.mark.in_turn
def test_traced_calls_nest_in_perfetto_and_have_their_own_types_in_pprof(spawn):
    server = spawn(workload("two_callers.c"))
    record_work(server, 300, "-f", "often", "-f", "seldom", "-f", "leaf")
    calls = {f["name"]: f["recorded"] for f in query("report")["trace"]["functions"]}
    counts, parents = readers.perfetto(
        export("perfetto"), "select name, count(*) from slice where category = 'call' group by 1",
        """select p.name, s.name, count(*) from slice s join slice p on p.id = s.parent_id
           group by 1, 2 order by 1""")
    assert dict(counts) == calls and calls["often"] > 5
    assert [row[:2] for row in parents] == [("often", "leaf"), ("seldom", "leaf")]
    assert parents[0][2] == pytest.approx(2 * calls["often"], abs=2)
    assert re.search(r"calls/count \w+/nanoseconds", readers.pprof(export("pprof"), "-raw"))
    assert pprof_top("pprof", "-sample_index=calls")["often"][0] == str(calls["often"])
