"""`tracectl explain` on recordings of programs with planted causes."""
import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

import readers
import support
from captures import assert_refused
from sampled import go, recording, waiting

pytestmark = pytest.mark.alone

DELAY_MS = 2000 if support.IN_GUEST else 600


def held_up():
    return support.workload("held_up.c", "-D_GNU_SOURCE", "-pthread")


def explained(*arguments):
    calls = support.query("explain", *arguments)["calls"]
    for call in calls:
        now = call["start_ns"]
        for step in call["path"]:
            assert step["duration_ns"] > 0 and (call.get("steps_merged") or step["start_ns"] == now)
            now += step["duration_ns"]
        assert now == call["start_ns"] + call["duration_ns"]
    return calls


def slowest(cause, *options):
    support.record("--explain", "-f", "request", *options, "--", held_up(), cause, DELAY_MS)
    return explained("--slowest", 1)[0]


def share(call, condition):
    steps = filter(condition, call["path"])
    return sum(step["duration_ns"] for step in steps) / call["duration_ns"]


def culprit_in(thread):
    return lambda step: step["thread"] == thread and "culprit" in step["stack"]


@pytest.mark.guest
def test_a_locks_holder_is_blamed_and_not_its_other_victims():
    slowest("lock")
    calls = explained("--slowest", 3)
    assert len({call["tid"] for call in calls}) == 3
    for call in calls:
        assert share(call, lambda step: "hold_lock" in step["stack"] and step["tid"] == call["pid"]
                     and "look_up" in step["blocked"]["stack"] and step["blocked"]["lock"]) > 0.9
    text = support.tracectl("explain", "-n", 1).stdout
    assert "waiting for lock 0x" in text and "look_up > pthread_mutex_lock" in text
    assert "was running in main > culprit > hold_lock > compute" in text


@pytest.mark.guest
def test_a_chain_is_followed_across_two_processes():
    call = slowest("chain")
    assert share(call, culprit_in("back")) > 0.9
    assert call["median"]["duration_ns"] < call["duration_ns"] / 2
    causes = {(event["thread"], event["waker"]["thread"], event["cause"])
              for event in support.exported("tracectl.trace")
              if event["kind"] == "wait" and "ask_through_pipes" in event.get("stack", [])
              + event.get("waker_stack", []) and "waker" in event}
    assert ("middle", "back", "pipe") in causes
    text = support.tracectl("explain", "-n", 1).stdout
    assert "waiting on a socket in " in text and "while middle (pid" in text


def test_a_server_behind_a_loopback_socket():
    call = slowest("loopback")
    assert share(call, lambda step: culprit_in("server")(step)
                 and step["blocked"]["cause"] == "socket") > 0.9


def test_fsync():
    kind = support.run("stat", "--file-system", "--format=%T", ".").stdout.strip()
    support.require(kind != "tmpfs", "the scratch folder is not on a disk")
    call = slowest("fsync", "--max-overhead", "off")
    assert share(call, lambda step: "culprit" in step["stack"]) > 0.9
    assert any(step.get("cause") == "disk" and "fsync" in step["stack"] for step in call["path"])


def test_a_starved_cpu():
    call = slowest("starved")
    assert share(call, lambda step: step["state"] == "runnable"
                 and "culprit" in step["stack"]) > 0.9
    assert "waiting for a CPU in " in support.tracectl("explain").stdout


def test_a_spin_is_unknown():
    call = slowest("spin")
    spinning = share(call, lambda step: step["state"] == "unknown" and "spin" in step["reason"])
    assert spinning > 0.9 * share(call, lambda step: step["state"] != "runnable") > 0


@pytest.mark.parametrize("options", [["--explain"], ["--clock", "wall"]])
def test_a_build_is_held_up_by_its_one_long_compile(options):
    small = [f"small{number}" for number in range(4)]
    for name in small:
        Path(f"{name}.c").write_text(f"int {name};\n")
    Path("long.c").write_text("".join(
        f"int f{n}(int *p) {{ int s = 0; while (*p != {n}) s += *p++ % {n + 3}; return s; }}\n"
        for n in range(700)))
    Path("Makefile").write_text(f"CFLAGS = -O2\nall: long.o {' '.join(f'{n}.o' for n in small)}\n")
    support.record(*options, "--", support.tool("make"), "-j2", f"CC={support.tool('gcc')}",
                   env={"PATH": os.environ["PATH"]})
    (build,) = explained()
    assert build["name"] == "make" and build["median"] is None and not build["unfinished"]
    long = {process["pid"] for process in build["processes"] if "long.o" in process["command"]
            or "long.c" in process["command"]}
    assert share(build, lambda step: step["pid"] in long) > 0.9
    assert max(build["processes"], key=lambda process: process["path_ns"])["name"] == "cc1"
    assert " long.c " in support.tracectl("explain").stdout.splitlines()[3]

    support.tracectl("export", "--format", "perfetto", "-o", "perfetto")
    processes, flows = readers.perfetto(
        "perfetto", "select name, dur from slice where category = 'process'",
        """with owner as (select s.id, t.name from slice s join track k on k.id = s.track_id
                          join thread_track o on o.id in (k.id, k.parent_id)
                          join thread t using (utid))
           select a.name, b.name from flow
           join owner a on a.id = slice_out join owner b on b.id = slice_in""")
    compilers = {name: length for name, length in processes if "/cc1 " in name}
    assert len(compilers) == 5 and " long.c " in max(compilers, key=compilers.get)
    assert {("gcc", "cc1"), ("cc1", "gcc"), ("gcc", "make")} <= set(flows)


def test_brief_processes_of_one_name_share_a_row():
    support.record("--explain", "--", "sh", "-c", "for i in $(seq 200); do sleep 0.002; done")
    assert re.search(r" (19\d|200) processes named sleep\n", support.tracectl("explain").stdout)


def test_a_triggered_snapshot_explains_the_call_that_caused_it():
    support.record("--explain", "-f", "request", "--no-file-flush", "--trigger",
                   f"slow={DELAY_MS}ms", "--", held_up(), "chain", DELAY_MS)
    assert share(explained("tracectl.trace.1")[0], culprit_in("back")) > 0.9


def blocked_on_input(spawn, program, **options):
    return waiting(spawn, program, "input", 0, "wait", **options)


def wait_until_blocked(process):
    task = Path(f"/proc/{process.pid}")
    support.wait_for(lambda: (task / "syscall").read_text().split()[:4:3] == ["0", "0x1"],
                     "the read of one byte")


def test_a_call_that_is_still_waiting_says_where(spawn):
    target = blocked_on_input(spawn, held_up())
    with recording("--explain", "-f", "request", "--pid", target.pid, "--duration", "1s"):
        go(target)
    (call,) = explained()
    assert call["unfinished"]
    assert share(call, lambda step: step.get("cause") == "unfinished"
                 and "read_input" in step["stack"]) > 0.5


@pytest.mark.parametrize("is_root", [True, False])
def test_a_waker_that_is_no_target_is_named_to_root_only(daemon, spawn, is_root):
    user = {} if is_root else {"user": 61001, "group": 61001, "extra_groups": []}
    home = daemon.folder / "home"
    home.mkdir()
    os.chown(home, 61001, 61001)
    daemon.socket.chmod(0o666)
    ctl = shutil.copy(support.TRACECTL, home)
    target = blocked_on_input(spawn, shutil.copy(held_up(), home), **user)
    support.run(ctl, "start", "--name", "x", "--pid", target.pid, "--explain", "-f", "request",
                "-o", home / "x", **user)
    go(target)
    wait_until_blocked(target)
    writer = spawn("sh", "-c", "sleep 0.05; printf x", stdout=target.stdin)
    assert target.stdout.readline() == "ready\n"
    support.run(ctl, "stop", "x", **user)

    (step,) = (step for step in explained(home / "x")[0]["path"] if step.get("cause") == "pipe")
    assert step["tid"] == target.pid and step["state"] == "sleeping"
    assert step.get("outsider") == ({"tid": writer.pid, "thread": "sh"} if is_root else None)
    assert not any("waker_stack" in event for event in support.exported(home / "x"))
    assert "not traced" in support.tracectl("explain", home / "x").stdout


def test_every_wait_of_a_call_is_kept_unless_the_budget_forbids():
    def waits(*options):
        support.record("--explain", *options, "--", "taskset", "-c", min(os.sched_getaffinity(0)),
                       support.workload("ping_pong.c"), 3000)
        return [event for event in support.exported("tracectl.trace") if event["kind"] == "wait"]

    # On one CPU, each pass of the ball takes a switch.
    every = waits("--max-overhead", "off", "--ring-size", "256M")
    assert len(every) >= 6000
    assert share(explained()[0], lambda step: step["state"] == "unknown") < 0.05
    few = waits("--max-overhead", "0.01")
    assert len(few) < len(every) / 2 and sum(event["skipped_ns"] for event in few) > 0
    assert any("too short" in step.get("reason", "") for step in explained()[0]["path"])


def test_a_timer_is_told_from_other_wakers():
    support.record("--explain", "--", "sleep", "0.5")
    assert share(explained()[0], lambda step: step.get("cause") == "timer") > 0.5


def test_a_parked_goroutine_is_not_explained_by_its_thread():
    Path("parks.go").write_text("""package main
        import "time"
        //go:noinline
        func request(answers chan int) int { return <-answers }
        //go:noinline
        func bystander() { for start := time.Now(); time.Since(start) < 300e6; { } }
        func main() {
            answers := make(chan int)
            go bystander()
            go func() { time.Sleep(400e6); answers <- 0 }()
            request(answers)
        }""")
    support.run(support.tool("go"), "build", "parks.go", timeout=600)
    support.record("--explain", "-f", "main.request", "--", "./parks",
                   env={**os.environ, "GOMAXPROCS": "1"})
    (call,) = explained()
    assert share(call, lambda step: "goroutine" in step.get("reason", "")) > 0.9
    assert call["predictions"] == []


PYTHON_SPAN = ("--explain", "--span", "request=syscall:getppid..syscall:getpgrp", "--",
               "/usr/bin/python3", "-c")
BURN = """
import os, time
def burn(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        pass
"""


def test_pythons_gil_and_locks_are_locks_and_its_queues_are_not():
    support.record(*PYTHON_SPAN, BURN + """
import queue, threading
lock, done, turns, contested = threading.Lock(), queue.Queue(), [], True
def culprit():
    while contested:
        turns.append(burn(0.01))
    time.sleep(0.3)
    lock.release()
    done.get()
def request():
    global contested
    os.getppid()
    turns.clear()
    while len(turns) < 10:
        burn(0.01)
    contested = False
    lock.acquire()
    os.getpgrp()
    time.sleep(0.1)
    done.put(0)
lock.acquire()
for work in culprit, request:
    threading.Thread(target=work).start()
""")
    assert "waiting for the GIL in request > burn" in support.tracectl("explain").stdout
    locks = support.query("report")["sampling"]["locks"]
    assert [lock["waiters"][0]["stack"] for lock in locks if not lock["gil"]
            and lock["lost_ns"] > 5e7] == [["request"]]
    assert sum(lock["gil"] for lock in locks) == 1


def test_another_task_of_an_event_loop_is_not_blamed():
    support.record(*PYTHON_SPAN, BURN + """
import asyncio, socket
near, far = socket.socketpair()
async def unrelated():
    while True:
        burn(0.01)
        await asyncio.sleep(0)
async def serve():
    reader, writer = await asyncio.open_connection(sock=far)
    task = asyncio.create_task(unrelated())
    writer.write(b"?")
    await reader.read(1)
    await asyncio.sleep(0.4)
    writer.write(b"!")
if not os.fork():
    os._exit(asyncio.run(serve()) or 0)
near.recv(1), os.getppid(), near.send(b"x"), near.recv(1), os.getpgrp(), os.wait()
""")
    (call,) = explained("-f", "request")
    assert not any(step["state"] == "running" and "unrelated" in step["stack"]
                   for step in call["path"])
    assert any("another task" in step.get("reason", "") for step in call["path"])
    assert not {"unrelated", "burn"} & {each["function"] for each in call["predictions"]}


def test_the_report_lists_contended_locks_by_their_holders():
    support.record("--clock", "wall", "--", held_up(), "lock", DELAY_MS)
    lock = support.query("report")["sampling"]["locks"][0]
    assert lock["lost_ns"] > 3 * DELAY_MS * 1e6 * 0.8
    assert lock["waiters"][0] == {"thread": "victim", "stack": ["victim", "request", "look_up"],
                                  "lost_ns": lock["lost_ns"]}
    assert lock["holders"][0]["stack"] == ["main", "culprit", "hold_lock"]
    assert lock["holders"][0]["percent"] > 90
    # The main thread's joins wait on futexes too, but those are no locks.
    assert not any("hold_lock" in waiter["stack"] for lock in
                   support.query("report")["sampling"]["locks"] for waiter in lock["waiters"])
    assert "main > culprit > hold_lock" in support.tracectl("report").stdout.split("Contended")[1]


def test_a_trace_that_lacks_what_is_needed_gets_the_command(spawn):
    support.record("-f", "request", "--threshold", 0, "--", held_up(), "lock", 1)
    assert_refused(support.tracectl("explain", status=1),
                   "tracectl record --explain --function request -- COMMAND")
    target = spawn("sleep", 1000, stdin=subprocess.DEVNULL)
    for options in [], ["--explain"]:
        support.record(*options, "--pid", target.pid, "--duration", "50ms")
        assert_refused(support.tracectl("explain", status=1),
                       f"tracectl record --explain --pid {target.pid} --function FUNCTION")
    target.send_signal(signal.SIGKILL)
    assert_refused(support.tracectl("explain", support.ROOT / "tests/fixtures/version1.trace",
                                    status=1), "who woke whom", "record --explain")
    assert_refused(support.record("--explain", "--clock", "cpu", "--", "true", status=2),
                   "contradicts", status=2)


def test_the_help_offers_no_filter_that_would_break_a_path():
    offered = support.tracectl("explain", "--help").stdout
    assert "--pid" in offered and "--from" in offered
    for flag in "--mode", "--state", "--metric":
        assert flag not in offered.split()
        assert_refused(support.tracectl("explain", flag, "x", status=2), flag, status=2)
