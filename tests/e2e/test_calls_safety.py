"""Trace mode on programs that a careless return probe would kill."""
import shutil
import signal

import pytest

import calls
import probed
import support
from calls import EXACT, MS, patterns

pytestmark = pytest.mark.in_turn


@pytest.mark.guest
def test_exceptions_pass_through_traced_functions():
    calls.record_unharmed(["-f", "work_*", *EXACT], support.workload("calls_throw.cc"))
    assert calls.column("calls") == {"work_catch": 20, "work_rethrow": 10, "work_throw": 10,
                                     "work_clean": 10, "work_sort": 10, "work_compare": 10,
                                     "work_thread": 1}
    assert calls.column("unwound") == {"work_rethrow": 5, "work_throw": 5, "work_sort": 5,
                                       "work_compare": 5, "work_thread": 1}
    assert calls.column("recorded") == calls.column("calls")
    assert {call["depth"] for call in calls.lanes()[0] if "catch" in call["name"]} == {0}


@calls.AUTO_IN_GUESTS
def test_longjmp_out_of_traced_functions(exits):
    calls.record_unharmed([*patterns("jump_*", "inner"), *EXACT, "--exits", exits],
                          calls.plain(), "longjmp", 6)
    assert calls.column("unwound") == {"jump_over": 3, "jump_from": 3}
    assert calls.outline(calls.lanes()[0]) == 6 * [(0, "jump_to"), (1, "jump_over"),
                                                   (2, "jump_from"), (1, "inner")]


def test_longjmp_back_into_a_traced_function():
    calls.record_unharmed(["-f", "co_*", *EXACT], support.workload("calls_jump_back.c"))
    assert calls.column("calls") == {"co_step": 3, "co_other": 3}


@pytest.mark.guest
def test_coroutines_that_change_threads_and_a_handler_on_a_higher_stack():
    calls.record_unharmed(["-f", "co_*", *EXACT], support.workload("calls_switch.c"))
    rows = calls.functions()
    assert calls.column("recorded") == {"co_body": 3, "co_step": 12, "co_yield_now": 12,
                                        "co_resume": 15, "co_interrupted": 1, "co_in_handler": 1}
    assert calls.column("unwound") == calls.column("untimed") == {}
    assert rows["co_yield_now"]["min_ns"] >= 5 * MS and rows["co_body"]["min_ns"] >= 20 * MS
    assert rows["co_interrupted"]["min_ns"] >= 5 * MS


def test_goroutines_whose_stacks_move():
    calls.record_unharmed([*patterns("main.descend", "main.worker", "main.fail"), *EXACT, "--args"],
                          calls.goroutines())
    assert calls.column("recorded") == {"main.worker": 8, "main.descend": 320, "main.fail": 8}
    assert calls.column("unwound") == {"main.fail": 4}
    lanes = calls.lanes()
    assert sorted(lane[0]["args"][0] for lane in lanes) == list(range(8))
    for lane in lanes:
        assert calls.outline(lane) == [(0, "main.worker"),
                                       *((depth, "main.descend") for depth in range(1, 41)),
                                       (1, "main.fail")]
        assert lane[0]["self_ns"] >= 10 * MS and lane[40]["self_ns"] >= 20 * MS
        assert lane[1]["result"] == sum(range(41))


@pytest.mark.guest
def test_a_seccomp_allow_list_is_not_tripped():
    calls.record_unharmed(["-f", "jail_*", *EXACT], support.workload("calls_seccomp.c"))
    assert calls.column("recorded") == {"jail_enter": 1, "jail_work": 100}


@pytest.mark.alone
@pytest.mark.guest
def test_a_plugin_may_throw_the_moment_it_is_loaded(spawn):
    host = support.workload("calls_host.c", "-rdynamic")
    plugin = support.workload("calls_plugin.cc", "-shared", "-fPIC")
    recording = calls.start_recording(spawn, "-f", "host_*", *EXACT, "--", host, plugin)
    calls.expect(recording, "plain")
    target = calls.child_of(recording)
    assert calls.probes_own_exits(target, host) != calls.kernel_has_guards()

    # The tracer cannot answer in time, however fast it is.
    recording.send_signal(signal.SIGSTOP)
    calls.proceed(recording)
    assert calls.expect(recording, "loaded") == ["caught 50"]
    recording.send_signal(signal.SIGCONT)
    support.wait_for(lambda: calls.probes_own_exits(target, host), "the change-over")
    assert calls.finish(recording) == "caught 5\ndone\n"

    rows = calls.functions()
    assert calls.column("calls") == {"host_run": 1, "host_relay": 120}
    assert rows["host_run"]["recorded"] == 1
    assert rows["host_relay"]["untimed"] == calls.events()["lost"]
    assert sum(calls.events().values()) == 121


@pytest.mark.parametrize("together", [pytest.param(True, marks=pytest.mark.guest), False],
                         ids=["one capture", "two captures"])
def test_return_probes_for_one_process_do_not_reach_another(spawn, daemon, cgroup, together):
    library = support.workload("calls_relay.c", "-shared", "-fPIC", "-Wl,-soname,librelay.so",
                               name="librelay.so")
    linking = [library, f"-Wl,-rpath,{library.parent}"]
    joining = ["sh", "-c", f'echo $$ > {cgroup}/cgroup.procs; exec "$0"']
    harmless = calls.start(spawn, *joining, support.workload("calls_relay_user.c", *linking))
    calls.expect(harmless, "ready")
    throwing = calls.start(spawn,
                           support.workload("calls_relay_user.c", *linking, compiler="g++"))
    calls.expect(throwing, "ready")

    daemon.ctl("start", "--name", "a", "--cgroup", cgroup, "-f", "relay", *EXACT, "-o", "a.trace")
    assert not calls.probes_own_exits(harmless.pid, library)
    if together:
        (cgroup / "cgroup.procs").write_text(str(throwing.pid))
    else:
        daemon.ctl("start", "--name", "b", "--pid", throwing.pid, "-f", "relay", *EXACT,
                   "-o", "b.trace")
    support.wait_for(lambda: len(calls.breakpoints(throwing.pid, library)) == 2, "its probes")
    support.wait_for(lambda: probed.is_done_attaching(daemon.process), "their program")
    assert calls.finish(throwing) == calls.finish(harmless) == "done\n"
    daemon.ctl("stop", "--all")
    files = ["a.trace"] if together else ["a.trace", "b.trace"]
    support.wait_for(lambda: support.query("info", *files)["complete"], "the files")
    assert sorted(row["calls"] for row in support.query(
        "report", "--per-thread", *files)["trace"]["functions"]) == [10, 10]


def test_fork_and_exec_inside_traced_calls(spawn):
    program = shutil.copy(support.workload("calls_family.c"), "./family")
    recording = calls.start_recording(spawn, "-f", "family_*", *EXACT, "--", program)
    calls.expect(recording, "child")
    assert calls.finish(recording) == "child ended with 3\nagain\n"
    assert calls.column("calls") == {"family_work": 7, "family_fork": 1, "family_exec": 1}
    assert calls.column("unwound") == {"family_exec": 1}
    assert not support.query("report")["trace"]["late"]


def test_a_program_outlives_a_killed_tracer_in_the_middle_of_a_call(spawn):
    recording = calls.start_recording(spawn, "-f", "*waiting", "--", calls.plain(),
                                      "waiting", 1, "tail", 1)
    calls.expect(recording, "waiting")
    target = calls.child_of(recording)
    assert calls.breakpoints(target, calls.plain())
    recording.kill()
    support.wait_for(lambda: not calls.breakpoints(target, calls.plain()), "the probes to go")
    calls.proceed(recording)
    assert recording.stdout.read() == "7\n"


@pytest.mark.alone
@pytest.mark.parametrize("exits", ["auto", "safe"])
def test_every_function_of_libsqlite3(private_libraries, exits):
    script = ("create table t(a primary key, b); create index i on t(b);"
              "with recursive n(x) as (values(1) union all select x + 1 from n where x < 50)"
              "insert into t select x, printf('%x', x * x) from n;"
              "select substr(b, 1, 1), count(*), avg(a) from t group by 1 order by 2, 1;")
    calls.record_unharmed(["-f", "libsqlite3:*", *EXACT, "--exits", exits], support.tool("sqlite3"),
                          ":memory:", script)
    rows = calls.functions()
    assert len(rows) > 300 and rows["sqlite3_open_v2"]["calls"] == 1
    assert calls.column("unwound") == calls.column("untimed") == calls.column("unfinished") == {}
    assert sum(row["calls"] for row in rows.values()) == calls.events()["recorded"]
    outermost = sum(call["duration_ns"] for call in calls.records("call") if not call["depth"])
    assert sum(weight for _, weight in support.folded()) == outermost


@pytest.mark.alone
def test_every_function_of_libstdcxx_under_a_program_that_throws(private_libraries):
    calls.record_unharmed(["-f", "libstdc++:*", *EXACT], support.workload("calls_throw.cc"))
    rows = calls.functions()
    assert len(rows) > 30
    assert rows["__cxa_throw"]["calls"] == rows["__cxa_throw"]["unwound"] == 20
    assert calls.events()["lost"] == 0


@pytest.mark.parametrize("flags", [[], ["-static-libstdc++"]], ids=["shared", "linked in"])
def test_an_unwound_call_ends_where_its_exception_is_caught(spawn, daemon, flags):
    process = calls.start(spawn, support.workload("calls_throw.cc", *flags), "linger")
    calls.expect(process, "ready")
    daemon.ctl("start", "--name", "c", "--pid", process.pid, "-f", "work_throw", *EXACT,
               "-o", "tracectl.trace")
    calls.proceed(process)
    calls.expect(process, "caught")
    daemon.ctl("stop", "c")
    assert calls.column("unwound") == calls.column("calls") == {"work_throw": 1}


def test_a_program_that_a_shell_starts_gets_return_probes_once_it_has_settled(spawn):
    recording = calls.start_recording(spawn, "-f", "calls_plain:*waiting", *EXACT, "--", "sh", "-c",
                                      f"exec {calls.plain()} await ready waiting 2")
    calls.expect(recording, "ready")
    target = calls.child_of(recording)
    support.wait_for(lambda: len(calls.breakpoints(target, calls.plain())) >= 2, "its probes")
    support.wait_for(lambda: len(calls.breakpoints(target, calls.plain())) == 2
                     and not calls.probes_own_exits(target, calls.plain()), "return probes")
    calls.proceed(recording)
    calls.finish(recording)
    assert calls.column("recorded") == {"around_waiting": 2, "waiting": 2}
    assert calls.column("unwound") == {}
