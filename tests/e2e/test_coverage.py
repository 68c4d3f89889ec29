"""Coverage mode, against gcov and through lcov's own tools."""
import json
import os
import re
import shutil
import signal
import time
from pathlib import Path

import pytest

import calls
import probed
import support
from captures import assert_refused
from harness import debian, workloads
from probed import coverage, ran

pytestmark = pytest.mark.in_turn

SOURCES = support.WORKLOADS / "coverage"
STEPS = ("--mode", "coverage", "-f", "step_?")


def tally(*flags):
    return support.workload("coverage/tally.c", SOURCES / "shapes.c", "-O0", "-g", *flags)


def cover(*command, granularity="function", output="tracectl.trace", **options):
    return support.record("--mode", "coverage", "--granularity", granularity, "--", *command,
                          output=output, **options)


def by_gcov(compiler, sources, arguments):
    """Whether each function and each line ran, by the compiler's own instrumentation."""
    support.run(support.tool(compiler), "-O0", "--coverage", *sources, "-o", "counted")
    support.run("./counted", *arguments)
    functions, lines = {}, {}
    for notes in Path().glob("*.gcda"):
        result = support.run(support.tool("gcov"), "--json-format", "--stdout", notes)
        for file in json.loads(result.stdout)["files"]:
            for function in file["functions"]:
                functions[function["name"]] = function["execution_count"] > 0
            for line in file["lines"]:
                key = (Path(file["file"]).name, line["line_number"])
                lines[key] = lines.get(key, False) or line["count"] > 0
    return functions, lines


def by_lcov_export():
    functions, lines, file = {}, {}, None
    for line in support.tracectl("export", "--format", "lcov").stdout.splitlines():
        kind, _, rest = line.partition(":")
        first, _, second = rest.partition(",")
        if kind == "SF":
            file = Path(rest).name
        elif kind == "FNDA":
            functions[second] = first != "0"
        elif kind == "DA":
            lines[file, int(first)] = second != "0"
    return functions, lines


def text_of(place):
    return (SOURCES / place[0]).read_text().splitlines()[place[1] - 1].strip()


@pytest.mark.parametrize("compiler, names, arguments", [
    ("gcc", ["tally.c", "shapes.c"], ["0", "2", "4"]),
    ("g++", ["bank.cc", "account.cc"], []),
])
def test_functions_and_lines_agree_with_gcov(compiler, names, arguments):
    sources = [SOURCES / name for name in names]
    functions, lines = by_gcov(compiler, sources, arguments)
    program = support.workload(f"coverage/{names[0]}", sources[1], "-O0", "-g")
    assert set(functions.values()) == set(lines.values()) == {True, False}
    for granularity in ("function", "block"):
        cover(program, *arguments, granularity=granularity)
        our_functions, our_lines = by_lcov_export()
        assert our_functions == functions

    shared = lines.keys() & our_lines.keys()
    assert [place for place in shared if our_lines[place] != lines[place]] == []
    # The differences that docs/coverage.md explains.
    assert {text_of(place) for place in our_lines.keys() - shared} <= {"{", "}"}
    for place in lines.keys() - shared:
        assert re.match(r"(case .*|default):$|.*\)( const)?$", text_of(place))
    assert len(shared) > 0.6 * len(lines)


@pytest.fixture(params=[1, 2], ids=["lcov1", "lcov2"])
def lcov(request):
    """Runs a program of that major version."""
    if request.param == 1:
        return lambda name, *arguments: support.run(support.tool(name), *arguments)
    root = support.available(debian.unpacked, "trixie-backports", "lcov")
    return lambda name, *arguments: support.run(support.tool("perl"), f"-I{root}/usr/lib/lcov",
                                                root / "usr/bin" / name, *arguments)


@pytest.mark.parametrize("granularity", ["function", "block"])
def test_lcov_and_genhtml_show_our_totals(lcov, granularity):
    cover(tally(), "1", granularity=granularity)
    support.tracectl("export", "--format", "lcov", "-o", "out.info")
    result = lcov("lcov", "--summary", "out.info")
    known = [file["totals"] for file in coverage()["files"] if file["file"]]
    for unit in ["functions"] + ["lines"] * (granularity == "block"):
        covered, possible = (sum(totals[unit][key] for totals in known)
                             for key in ("covered", "possible"))
        assert 0 < covered < possible
        if unit == "lines":
            # Each function's head is a line too, which in these sources has no code.
            covered += sum(totals["functions"]["covered"] for totals in known)
            possible += sum(totals["functions"]["possible"] for totals in known)
        assert f"({covered} of {possible} {unit})" in result.stdout + result.stderr
    lcov("genhtml", "-q", "-o", "html", "out.info")
    page = next(Path("html").rglob("shapes.c.gcov.html")).read_text()
    assert re.search('class="(lineNoCov|tlaUNC)', page)


def test_genhtml_takes_lines_that_ran_only_where_they_were_inlined(lcov):
    Path("inlined.c").write_text("volatile int sink;\nvoid helper(void)\n{\n\tsink++;\n}\n"
                                 "int main(void)\n{\n\thelper();\n}\n")
    support.run(support.tool("gcc"), "-O2", "-g", "inlined.c", "-o", "inlined")
    cover("./inlined", granularity="block")
    support.tracectl("export", "--format", "lcov", "-o", "out.info")
    assert {"FNDA:0,helper", "DA:4,1"} <= set(Path("out.info").read_text().splitlines())
    lcov("genhtml", "-q", "-o", "html", "out.info")


def test_genhtml_takes_a_lambda_that_ran_after_a_function_that_did_not(lcov):
    Path("lambda.cc").write_text("void missed()\n{\n}\nauto ran = [] {\n\treturn 0;\n};\n"
                                 "int main()\n{\n\treturn ran();\n}\n")
    support.run(support.tool("g++"), "-g", "lambda.cc", "-o", "lambda")
    cover("./lambda", granularity="block")
    support.tracectl("export", "--format", "lcov", "-o", "out.info")
    lcov("genhtml", "-q", "--demangle-cpp", "-o", "html", "out.info")


def test_report_lists_what_was_missed_and_fails_under_a_share():
    cover(tally(), "0", granularity="block")
    report = coverage()
    assert {row["name"] for row in coverage("--missed")["functions"] if row["file"]} == {
        "twice", "halve", "never_called"}
    missed = support.tracectl("report", "--missed").stdout
    assert "never_called" in missed and "sum_to" not in missed
    assert re.search(r"shapes\.c: 5-12, ", missed)
    assert "shapes.c" in support.tracectl("report").stdout

    share = 100 * report["covered"] / report["possible"]
    support.tracectl("report", "--fail-under", f"{share - 0.01:.3f}")
    result = support.tracectl("report", "--fail-under", f"{share + 0.01:.3f}", "--json", status=1)
    assert json.loads(result.stdout)["coverage"] == report and "--fail-under" in result.stderr
    support.tracectl("report", "--fail-under", "101", status=2)


def test_traces_merge_by_build_id_and_other_builds_stay_apart():
    shutil.copy(tally(), "moved")
    cover(tally(), "0", output="a")
    cover("./moved", "2", output="b")
    cover(tally("-O1"), "1", output="other")
    assert "twice" in ran("b") - ran("a")
    assert ran("a", "b") == ran("a") | ran("b")
    assert coverage("a", "b")["possible"] == coverage("a")["possible"]

    assert "different builds" in support.tracectl("report", "a", "other").stderr
    assert len(coverage("a", "other")["objects"]) == 2
    result = support.tracectl("export", "a", "other", "--format", "lcov", status=1)
    assert result.stdout == "" and "different builds" in result.stderr


def test_a_stripped_program_has_functions_by_offset_and_no_lcov():
    cover(tally(), "0", output="named")
    support.run(support.tool("strip"), "-o", "bare", tally())
    cover("./bare", "0")
    hit = {row["name"]: row["hit"] for row in coverage()["functions"]}
    named = [row for row in coverage("named")["functions"] if row["file"]]
    assert len(named) == 7
    for row in named:
        assert hit[f"bare+{row['offset']:#x}"] == row["hit"]
    assert_refused(support.tracectl("export", "--format", "lcov", status=None), "line information")


def test_a_function_that_cannot_be_decoded_falls_back_to_its_entry():
    half = support.workload("odd_symbols.c", "-c", "-DOTHER_HALF")
    cover(support.workload("odd_symbols.c", half), granularity="block")
    rows = {row["name"]: row for row in coverage()["functions"]}
    assert rows["undecodable"]["hit"] and not rows["undecodable"]["decoded"]
    assert rows["main"]["decoded"] and "original.cold" not in rows
    assert "Could not be decoded" in support.tracectl("report").stdout


@pytest.mark.guest
def test_a_probe_is_taken_out_after_its_hit_and_the_others_stay(spawn):
    program = support.workload("on_demand.c")
    puppet = probed.recorded_puppet(spawn, program, *STEPS)
    for step in range(3):
        assert probed.has_breakpoint(puppet.pid, program, f"step_{step}")
        support.wait_for(lambda: puppet.do(f"call {step}") == 0, "the probe to go")
    puppet.finish()
    rows = coverage()["functions"]
    assert [(row["name"], row["tid"]) for row in rows if row["hit"]] == [
        (f"step_{step}", puppet.pid) for step in range(3)]
    assert support.query("info")["events"]["recorded"] == 3


def call_until_recorded(puppet, step):
    """For probes that go in late: nothing else tells when they have."""
    def is_recorded():
        puppet.do(f"call {step}")
        result = support.tracectl("report", "--json", status=None)
        return result.returncode == 0 and any(
            row["hit"] and row["name"] == f"step_{step}"
            for row in json.loads(result.stdout)["coverage"]["functions"])

    support.wait_for(is_recorded, "the hit")


@pytest.mark.guest
def test_hits_of_a_child_join_those_of_its_parent_and_a_stranger_is_untouched(spawn):
    program = support.workload("on_demand.c")
    stranger = probed.Puppet(spawn, program)
    puppet = probed.recorded_puppet(spawn, program, *STEPS, "--flush", "interval=100ms")
    puppet.do("call 0")
    child = puppet.do("fork")
    call_until_recorded(puppet, 1)
    assert stranger.do("call 2") == 0
    puppet.finish()
    assert {row["name"]: row["tid"] for row in coverage()["functions"] if row["hit"]} == {
        "step_0": puppet.pid, "step_1": child}
    assert probed.gaps() == {(child, "on_demand", "shared file")}


@pytest.mark.guest
def test_a_process_whose_first_thread_has_left_is_probed(spawn):
    puppet = probed.Puppet(spawn, support.workload("on_demand.c"))
    puppet.do("thread")
    support.wait_for(lambda: Path(f"/proc/{puppet.pid}/stat").read_text().split()[2] == "Z",
                     "the thread to leave")
    support.require_root()
    recorder = spawn(support.TRACECTL, "record", *STEPS, "--flush", "interval=100ms",
                     "--pid", puppet.pid)
    call_until_recorded(puppet, 1)
    # Now the thread that the probes are tied to leaves as well.
    puppet.do("thread")
    call_until_recorded(puppet, 2)
    probed.stop(recorder)
    assert ran() == {"step_1", "step_2"}


def test_no_hit_is_lost_to_a_full_ring_or_overwritten_in_the_flight_recorder(spawn):
    puppet = probed.recorded_puppet(
        spawn, support.workload("on_demand.c", "-DMANY", "-O0"), "--mode", "coverage,sampling",
        "-f", "step_????", "--ring-size", "16K", "--flight", "--buffer-size", "1K",
        "--buffer-max", "2")
    os.kill(puppet.process.pid, signal.SIGSTOP)
    puppet.do("many 1")
    # Longer than a thread that has ended is remembered: the hits must still get theirs.
    puppet.process.stdin.close()
    time.sleep(11)
    os.kill(puppet.process.pid, signal.SIGCONT)
    puppet.finish()
    report = coverage()
    assert (report["covered"], report["possible"]) == (2000, 2000)
    assert {row["tid"] for row in report["functions"]} == {puppet.pid}


def test_no_hit_falls_between_two_sets_of_probes():
    # Most functions run once, while the hot ones among them have the set replaced over and over.
    support.record("--mode", "coverage", "-f", "step_????", "--",
                   support.workload("on_demand.c", "-DMANY", "-O0"), input="many 2000\n")
    assert coverage()["covered"] == 2000


def test_coverage_and_trace_modes_share_a_function():
    support.record("--mode", "trace,coverage", "-f", "step_1", "-f", "step_2", "--",
                   support.workload("on_demand.c"), input="call 1\n" * 200)
    assert ran() == {"step_1"}
    assert probed.call_counts() == {"step_1": [200]}
    # Here trace mode by itself would want the file to itself, for return probes.
    support.record("--mode", "trace,coverage", "-f", "finish", "--", tally())
    assert ran() == {"finish"}


def test_a_snapshot_holds_all_hits_so_far_and_pause_hides_them(spawn, daemon):
    puppet = probed.Puppet(spawn, support.workload("on_demand.c"))
    daemon.ctl("start", "--name", "dead-code", *STEPS, "--flight", "--pid", puppet.pid)
    puppet.do("call 0")
    daemon.ctl("pause", "dead-code")
    assert puppet.do("call 1") == 0
    daemon.ctl("resume", "dead-code")
    puppet.do("call 2")
    support.wait_for(lambda: daemon.status("dead-code")["events"]["recorded"] == 2, "the hits")
    for name in ("first", "second"):
        daemon.ctl("snapshot", "dead-code", "-o", name)
        assert ran(name) == {"step_0", "step_2"}
        assert coverage(name)["possible"] == 4


def test_block_coverage_of_all_of_libsqlite3_leaves_its_output_alone(private_libraries):
    command = workloads.sqlite_query(200)
    result = support.record("--mode", "coverage", "--granularity", "block", "-f", "libsqlite3:*",
                            "--", *command)
    assert result.stdout == support.run(*command).stdout
    report = coverage()
    assert 2000 < report["covered"] < report["possible"] / 2
    assert all(row["decoded"] for row in report["functions"])
    assert {"sqlite3_step", "sqlite3VdbeExec"} <= ran() and "sqlite3_backup_step" not in ran()


@pytest.mark.guest
def test_blocks_of_a_program_that_throws():
    program = support.workload("coverage/bank.cc", SOURCES / "account.cc", "-O0", "-g")
    assert cover(program, granularity="block").stdout == "refused 500\n79\n"
    missed = next(file["missed_lines"] for file in coverage()["files"]
                  if (file["file"] or "").endswith("bank.cc"))
    texts = [text_of(("bank.cc", line)) for line in missed]
    assert 'std::puts("not reached");' in texts and not any("refused" in text for text in texts)


def test_a_go_program_with_moving_stacks_runs_unharmed():
    program = calls.goroutines()
    for granularity in ("function", "block"):
        result = cover(program, granularity=granularity)
        assert result.stdout == support.run(program).stdout
        assert {"main.descend", "runtime.newstack", "runtime.gopanic"} <= ran()
