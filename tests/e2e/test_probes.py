"""Choosing functions, placing probes on them, and attaching those."""
import os
import resource
import shutil
from pathlib import Path

import pytest

import probed
import support
from captures import assert_refused
from harness import workloads
from probed import call_counts

pytestmark = pytest.mark.in_turn

EVERY_CALL = ("--threshold", "0", "--max-overhead", "off")


def trace(program, script, *options, **run_options):
    return support.record(*options, "--", program, input=script, **run_options)


def listed(*arguments):
    return support.query("functions", *arguments)["functions"]


def plugin(version):
    return support.workload("on_demand_plugin.c", "-shared", "-fPIC", f"-DVERSION={version}",
                            name=f"libplugin.so.{version}")


def odd_symbols():
    half = support.workload("odd_symbols.c", "-c", "-DOTHER_HALF")
    return support.workload("odd_symbols.c", half)


@pytest.mark.guest
def test_an_ifunc_and_both_versions_of_a_symbol_are_probed_where_they_run():
    program = support.workload("on_demand.c", "-DVERSIONS")
    trace(program, "", "-f", "libc:memcmp", output="idle.trace")
    trace(program, "compare\nversions\n", "-f", "libc:memcmp", "-f", "realpath")
    at_start = sum(call_counts("idle.trace").get("memcmp", []))
    counts = call_counts()
    assert counts["memcmp"] == [1000 + at_start]
    # The old version goes on into the new one.
    assert counts["realpath"] in ([2, 3], [2, 5])


@pytest.mark.guest
def test_a_wildcard_takes_each_function_once_and_lists_what_it_skips():
    program = odd_symbols()
    result = support.record("-f", "*", *EVERY_CALL, "--", program)
    assert result.stdout == support.run(program).stdout
    counts = call_counts()
    assert counts.get("original", []) + counts.get("alias", []) == [5]
    assert (counts["twin"], counts["complain"], counts["main"]) == ([2, 4], [2], [1])
    skipped = {row["name"]: row["reason"] for row in support.query("report")["trace"]["skipped"]}
    assert "cold part" in skipped["original.cold"]
    assert "size" in skipped["sizeless"]
    assert "no instruction" in skipped["undecodable"]
    assert "not entered" in skipped["_start"]


def test_an_alias_goes_by_the_name_that_was_asked_for():
    for name in ("alias", "original"):
        support.record("-f", name, "--", odd_symbols())
        assert call_counts() == {name: [5]}


@pytest.mark.guest
def test_a_named_library_is_probed_before_it_is_loaded_and_in_the_version_that_is(spawn):
    path = f"{plugin(1).parent}:{plugin(2).parent}"
    puppet = probed.recorded_puppet(spawn, support.workload("on_demand.c"),
                                    "-f", "libplugin:plugin_work", "--exits", "safe",
                                    env={**os.environ, "LD_LIBRARY_PATH": path})
    assert puppet.do("load libplugin.so.2") == 1
    assert puppet.do("plugin") == 2
    puppet.finish()
    called = [row for row in support.query("report")["trace"]["functions"] if row["calls"]]
    assert [(row["object"], row["calls"]) for row in called] == [("libplugin.so.2", 10)]


@pytest.mark.guest
def test_an_unforeseen_library_is_probed_late_and_the_trace_says_so(spawn):
    puppet = probed.recorded_puppet(spawn, support.workload("on_demand.c"),
                                    "-f", "libplugin:plugin_work", "--exits", "safe")
    support.wait_for(lambda: puppet.do(f"load {plugin(1)}") == 1, "the probe")
    support.wait_for(lambda: probed.is_done_attaching(puppet.process), "the last probe")
    assert puppet.do("plugin") == 1
    puppet.finish()
    assert call_counts() == {"plugin_work": [10]}
    assert probed.gaps() == {(puppet.pid, "libplugin.so.1", "new file")}
    (late,) = support.query("report")["trace"]["late"]
    assert late["what"] == f"libplugin.so.1 in pid {puppet.pid}" and late["gap_ns"] > 0


@pytest.mark.guest
def test_thousands_of_probes_need_few_descriptors():
    program = support.workload("on_demand.c", "-DMANY", "-O0")
    trace(program, "many 1\n", "-f", "step_????", *EVERY_CALL,
          preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256)))
    assert call_counts() == {f"step_{number}": [1] for number in range(1000, 3000)}


@pytest.mark.guest
@pytest.mark.parametrize("flags", [
    ["-fuse-ld=lld"],
    ["-no-pie", "-fno-pie"],
    ["-static"],
    ["-no-pie", "-DSECOND_SEGMENT", "-Wl,--section-start=far_code=0x10000000"],
], ids=["lld", "fixed", "static", "two-segments"])
def test_probes_hit_however_the_program_is_linked(flags):
    trace(support.workload("on_demand.c", *flags), "call 1\ncall 3\ncall 3\n",
          "-f", "step_1", "-f", "step_3")
    assert call_counts() == {"step_1": [1], "step_3": [2]}


@pytest.mark.guest
def test_a_program_that_was_replaced_on_disk_is_probed_as_it_runs(spawn):
    first = support.workload("on_demand.c")
    shutil.copy(first, "on_demand")
    puppet = probed.Puppet(spawn, "./on_demand")
    shutil.copy(support.workload("on_demand.c", "-DPADDED", "-O0"), "next")
    os.rename("next", "on_demand")
    recorder = probed.attach(spawn, puppet.pid, first, "step_2", "-f", "step_2", "--exits", "safe")
    for line in ("call 2", "call 1", "call 2"):
        puppet.do(line)
    probed.stop(recorder)
    assert call_counts() == {"step_2": [2]}
    assert puppet.do("call 2") == 0


def split_off_debug_file(program):
    support.run(support.tool("objcopy"), "--only-keep-debug", program, "app.debug")
    support.run(support.tool("objcopy"), "--strip-all", program, "app")


@pytest.mark.guest
@pytest.mark.parametrize("way", ["debuglink", "embedded"])
def test_static_functions_are_probed_by_the_names_in_a_debug_file(way):
    split_off_debug_file(support.workload("on_demand.c"))
    if way == "embedded":
        support.run(support.tool("xz"), "-0", "app.debug")
    support.run(support.tool("objcopy"), "app",
                "--add-gnu-debuglink=app.debug" if way == "debuglink"
                else "--add-section=.gnu_debugdata=app.debug.xz")
    trace("./app", "call 1\n", "-f", "step_1")
    assert call_counts() == {"step_1": [1]}


def test_a_debug_file_of_another_build_places_no_probe():
    split_off_debug_file(support.workload("on_demand.c"))
    support.run(support.tool("objcopy"), "--add-gnu-debuglink=app.debug", "app")
    support.run(support.tool("objcopy"), "--only-keep-debug",
                support.workload("on_demand.c", "-DPADDED", "-O0"), "app.debug")
    result = trace("./app", "", "-f", "step_1", status=1)
    assert result.stdout == "" and "stripped" in result.stderr


def test_a_static_function_of_libc_is_probed_through_its_build_id():
    support.require(Path("/usr/lib/debug/.build-id").exists(), "libc6-dbg is not installed")
    trace(support.workload("on_demand.c"), "", "-f", "libc:__run_exit_handlers")
    assert call_counts() == {"__run_exit_handlers": [1]}


@pytest.mark.alone
@pytest.mark.parametrize("library, command", [
    ("libsqlite3", lambda: workloads.sqlite_query(5)),
    ("libstdc++", lambda: [support.workload("string_thrower.cc")]),
], ids=["libsqlite3", "libstdc++"])
def test_counts_at_moved_sites_equal_counts_at_first_bytes(private_libraries, library, command):
    # Without random addresses, tables that hash them do the same work in each run.
    prefix = [support.tool("setarch"), "-R", support.TRACECTL, "record"]
    support.require_root()
    counts = []
    for sites in ("best", "first-byte"):
        result = support.run(*prefix, "-f", f"{library}:*", *EVERY_CALL, "--", *command(),
                             env={**os.environ, "TRACECTL_PROBE_SITES": sites})
        assert result.stdout == support.run(*command()).stdout
        counts.append(call_counts())
    assert counts[0] == counts[1]
    moved = {row["name"] for row in listed(command()[0], f"{library}:*")
             if not row["skipped"] and row["entry"] != row["offset"]}
    assert len(moved & counts[0].keys()) > 50


def test_a_function_without_a_name_can_be_traced_and_told_of():
    program = support.workload("on_demand.c")
    (step,) = listed(program, "step_1")
    support.run(support.tool("objcopy"), "--strip-all", program, "app")
    name = f"app+{step['offset']:#x}"
    result = trace("./app", "call 1\n", "-f", name, *EVERY_CALL, "--trigger", "slow=1ns")
    assert call_counts() == {name: [1]} and f"{name} took" in result.stderr


def test_a_script_has_the_functions_of_its_interpreter():
    program = support.workload("on_demand.c")
    for line in (program, f"{support.tool('env')} {program.name}"):
        Path("script").write_text(f"#!{line}\n")
        Path("script").chmod(0o755)
        trace("./script", "call 0\n", "-f", "step_0",
              env={**os.environ, "PATH": f"{program.parent}:{os.environ['PATH']}"})
        assert call_counts() == {"step_0": [1]}


def test_a_library_on_the_run_path_is_probed_before_the_command_runs():
    program = support.workload("on_demand.c", "-Wl,--no-as-needed", f"-L{plugin(1).parent}",
                               "-l:libplugin.so.1", "-Wl,-rpath,$ORIGIN/lib")
    shutil.copy(program, "app")
    os.mkdir("lib")
    shutil.copy(plugin(1), "lib")
    trace("./app", "load libplugin.so.1\nplugin\n", "-f", "plugin_work")
    assert call_counts() == {"plugin_work": [10]}


@pytest.mark.parametrize("options, words", [
    (["-f", "stpe_1"], ["near matches: step_1"]),
    (["-f", "compare_often"], ["inlined into obey"]),
    (["-f", "realpat*"], ["did you mean 'libc.so.6:realpat*'"]),
    (["-f", "c:realpath"], ["did you mean 'libc.so.6:realpath'"]),
    (["-f", "step_1", "--exclude", "step*"], ["--exclude takes away"]),
])
def test_a_pattern_that_matches_nothing_fails_before_the_command_starts(options, words):
    assert_refused(trace(support.workload("on_demand.c", "-g"), "", *options, status=None), *words)


def test_functions_shows_sites_exits_and_reasons(spawn):
    rows = {row["name"]: row for row in listed(odd_symbols())}
    assert "cold part" in rows["original.cold"]["skipped"]
    assert rows["twin"]["straight_leaf"] and rows["twin"]["clean"]
    assert rows["main"]["exit"] == "return probe" and not rows["main"]["clean"]
    table = support.tracectl("functions", odd_symbols())
    assert "skipped: its size is not known" in table.stdout
    assert "Skipped 1: it holds bytes that are no instruction." in table.stderr

    thrower = support.query("functions", support.workload("string_thrower.cc"), "main")
    assert thrower["hazard"] and thrower["functions"][0]["exit"] == "own exits"

    puppet = probed.Puppet(spawn, support.workload("on_demand.c"))
    puppet.do(f"load {plugin(2)}")
    assert ([row["name"] for row in listed("--pid", puppet.pid, "libplugin:plugin_*")]
            == ["plugin_extra", "plugin_work"])


def test_functions_refuses_bad_input():
    Path("text").write_text("no program")
    assert_refused(support.tracectl("functions", "text", status=None), "ELF")
    assert_refused(support.tracectl("functions", "./absent", status=None), "No such file")
    assert_refused(support.tracectl("functions", "--pid", 2**22 + 1, status=None), "no process")
    support.tracectl("functions", status=2)


@pytest.mark.guest_only
def test_tracefs_events_of_a_killed_tracer_go_at_the_next_start_and_live_ones_stay(spawn,
                                                                                   monkeypatch):
    def definitions():
        return Path("/sys/kernel/tracing/uprobe_events").read_text()

    monkeypatch.setenv("TRACECTL_ATTACH", "tracefs")
    program = support.workload("on_demand.c")
    puppet = probed.Puppet(spawn, program)
    live, dead = (probed.attach(spawn, puppet.pid, program, name, "--mode", "coverage", "-f", name,
                                "-o", name) for name in ("step_0", "step_1"))
    dead.kill()
    dead.wait()
    assert f"tracectl_{dead.pid}_" in definitions()
    assert puppet.do("call 1") == 0
    trace(program, "", "--mode", "coverage", "-f", "step_2")
    assert f"tracectl_{dead.pid}_" not in definitions()
    puppet.do("call 0")
    probed.stop(live)
    assert probed.ran("step_0") == {"step_0"}
    assert definitions() == ""
