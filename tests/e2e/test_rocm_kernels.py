"""ROCm in GPU mode: the real HIP and HSA libraries, over a stand-in for the card."""
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

import pytest

import readers
import support
from fakegpu import Client
from harness import rocm

pytestmark = pytest.mark.alone

MS = 1_000_000
LAUNCHES = 10_000
SAXPY, REDUCE = "saxpy(float, float*)", "void ops::reduce<float>(float*)"
TRACE = "tracectl.trace"


@pytest.fixture(autouse=True)
def card(tmp_path, monkeypatch):
    support.require_root()
    if Path("/dev/kfd").exists() and not support.IN_GUEST:
        pytest.skip("the expected figures are those of a machine with no amdgpu")
    for name, value in rocm.environment(tmp_path).items():
        monkeypatch.setenv(name, value)


def recorder(*options):
    return ["env", f"LD_PRELOAD={rocm.kfd()}", support.TRACECTL, "record", "--mode", "gpu",
            "-o", TRACE, *options]


def record(*command, options=()):
    """Returns the warnings."""
    return support.run(*recorder(*options), "--", *command, stdin=subprocess.DEVNULL).stderr


def attach(spawn, client, *options):
    # A burst of launches may be over before the kernel has the tables for their stacks.
    recording = spawn(*recorder("--ring-size", "128M", *options), "--pid", client.pid,
                      stderr=subprocess.PIPE, text=True)
    support.wait_for(Path(TRACE).exists, "the capture")
    return recording


def stop(recording):
    recording.send_signal(signal.SIGINT)
    errors = recording.communicate(timeout=support.PATIENCE)[1]
    assert recording.returncode == 0, errors
    return errors


def timeline(*files):
    return support.query("timeline", *files, "--max-rows", 10 * LAUNCHES)["gpu"]


def report(*options):
    return support.query("report", *options)["gpu"]


def stamps():
    """What the stand-in stamped, by our clock: {(queue, packet): (start_ns, end_ns)}."""
    asleep_ns = time.clock_gettime_ns(time.CLOCK_BOOTTIME) - time.monotonic_ns()
    rows = [map(int, line.split()) for line in Path("stamps").read_text().splitlines()]
    return {(queue, index): (start - asleep_ns, end - asleep_ns)
            for queue, index, start, end in rows}


def assert_launched_in_turn(dispatches, count, has_symbols=True):
    assert len(dispatches) == count
    for number, dispatch in enumerate(dispatches):
        blocks = number % 1000 + 1
        kernel, caller, grid, workgroup = [
            (SAXPY, "forward", [64 * blocks, 1, 1], [64, 1, 1]),
            (REDUCE, "backward", [16 * blocks, 12, 1], [16, 4, 1])][number % 2]
        assert (dispatch["kernel"], dispatch["grid"], dispatch["workgroup"]) \
            == (kernel, grid, workgroup), number
        stack = dispatch["stack"]
        assert "[partial]" not in stack and stack[-1].startswith("hsa_signal_store_"), number
        if has_symbols:
            assert dispatch["function"] == caller
            assert stack[stack.index("main"):][:4] == ["main", "step", "train", caller]
    assert support.query("info")["events"]["lost"] == 0


def assert_timed_as_stamped(dispatches):
    assert dispatches
    stamped = stamps()
    for dispatch in dispatches:
        start, end = stamped[dispatch["queue"], dispatch["packet"]]
        assert dispatch["device"] == f"kfd:{rocm.GPU_ID}" and not dispatch["in_batch"]
        # A tick is 40 ns, and the clock's rate is known to a thousandth.
        assert dispatch["end_ns"] - dispatch["start_ns"] \
            == pytest.approx(end - start, abs=100, rel=1e-3)
        assert dispatch["start_ns"] == pytest.approx(start, abs=MS / 4)


def test_every_launch_has_its_name_sizes_stack_and_device_times():
    record(rocm.launcher(), f"timed {LAUNCHES}", "sync")
    dispatches = timeline()["dispatches"]
    assert_launched_in_turn(dispatches, LAUNCHES)
    assert_timed_as_stamped(dispatches)
    figures = report()["rocm"]
    assert {row["name"]: (row["launches"], row["timed"]) for row in figures["by_launches"]} \
        == {SAXPY: (LAUNCHES / 2,) * 2, REDUCE: (LAUNCHES / 2,) * 2}
    assert figures["device_ns"] == sum(each["end_ns"] - each["start_ns"] for each in dispatches)


def test_a_late_attach_to_a_stripped_program_that_has_been_deleted(spawn):
    program = shutil.copy(rocm.launcher("-s"), "./stripped")
    with Client("env", "HIP_FORCE_QUEUE_PROFILING=1", program) as client:
        client.do("mixed 500", "sync")
        os.unlink(program)
        recording = attach(spawn, client)
        client.do(f"mixed {LAUNCHES}", "sync")
        stop(recording)
        client.do("mixed 2", "sync")
        client.end()
    dispatches = timeline()["dispatches"]
    assert_launched_in_turn(dispatches, LAUNCHES, has_symbols=False)
    assert_timed_as_stamped(dispatches)


def test_signals_that_are_used_again_after_the_capture_give_no_times(spawn):
    with Client("env", "HIP_FORCE_QUEUE_PROFILING=1", rocm.launcher()) as client:
        client.do("mixed 2", "sync")
        recording = attach(spawn, client)
        print("steady", file=client.process.stdin)
        support.wait_for(lambda: report()["rocm"]["timed"], "some launches")
        stop(recording)
    assert_timed_as_stamped([each for each in timeline()["dispatches"] if each["end_ns"]])


def test_launches_without_signals_are_a_batch_and_have_no_times_of_their_own(spawn):
    with Client(rocm.launcher()) as client:
        client.do("mixed 2", "sync")
        recording = attach(spawn, client)
        client.do(f"mixed {LAUNCHES}", "sync", "slow 30", "sync", "slow 600000")
        stop(recording)
    found = timeline()
    *mixed, slow, unended = found["dispatches"]
    assert_launched_in_turn(mixed, LAUNCHES)
    assert {(each["start_ns"], each["end_ns"], each["in_batch"]) for each in [*mixed, slow]} \
        == {(None, None, True)}
    assert (unended["end_ns"], unended["in_batch"]) == (None, False)
    assert sum(batch["dispatches"] for batch in found["batches"]) == LAUNCHES + 1
    last = found["batches"][-1]
    assert (last["dispatches"], last["start_ns"]) == (1, slow["launch_ns"])
    assert last["end_ns"] == pytest.approx(stamps()[last["queue"], slow["packet"] + 1][1],
                                           abs=MS / 4)
    assert report()["rocm"]["by_device_time"] == []
    text = support.tracectl("report").stdout
    assert "Not timed one by one: 10,001 launches" in text and "Not seen to end: 1 launch." in text
    assert "GPU_FORCE_QUEUE_PROFILING=1" in text


def test_a_signal_that_is_used_again_for_copies_keeps_its_times():
    record("env", "HSA_ENABLE_SDMA=0", rocm.launcher(), "timed 2", "sync", "copy 200")
    first, second, *_ = timeline()["dispatches"]
    assert_timed_as_stamped([first, second])


def test_threads_that_share_a_queue_keep_their_own_launches():
    # Room to ship every stack, however late the kernel gets its tables.
    record("env", "GPU_MAX_HW_QUEUES=1", rocm.launcher(), "threads 5000",
           options=["--ring-size", "128M"])
    dispatches = timeline()["dispatches"]
    assert len({each["queue"] for each in dispatches}) == 1
    assert Counter((each["kernel"], each["function"]) for each in dispatches) \
        == {(SAXPY, "forward"): 5000, (REDUCE, "backward"): 5000}
    assert len({(each["kernel"], each["tid"]) for each in dispatches}) == 2


def names():
    return [each["kernel"] for each in timeline()["dispatches"]]


def flushed_names(count):
    support.wait_for(lambda: len(list(filter(None, names()))) >= count, "the names")


def test_modules_that_take_each_others_place(spawn):
    with Client(rocm.launcher()) as client:
        recording = attach(spawn, client)
        for count, (how, name) in enumerate([("file", "alpha"), ("memory", "bravo"),
                                             ("memory", "delta")], 1):
            client.do(f"{how} {rocm.module(name)} {name}")
            flushed_names(count)
        stop(recording)
    assert names() == ["alpha", "bravo", "delta"]
    assert {(*each["grid"], *each["workgroup"], each["function"])
            for each in timeline()["dispatches"]} == {(160, 1, 1, 32, 1, 1, "run_module")}


@pytest.mark.parametrize("replaced", [False, True], ids=["unchanged", "replaced"])
def test_code_that_has_gone_is_named_by_its_source_or_not_at_all(spawn, replaced):
    program = shutil.copy(rocm.launcher(), "./program")
    alpha, bravo = rocm.module("alpha"), rocm.module("bravo")
    with Client(program) as client:
        client.do("mixed 2")
        recording = attach(spawn, client)
        recording.send_signal(signal.SIGSTOP)
        client.do("mixed 1", f"memory {alpha} alpha", f"file {bravo} bravo", "sleep 50")
        client.end()
        if replaced:
            shutil.copy(rocm.launcher("-s"), program)
        recording.send_signal(signal.SIGCONT)
        errors = recording.communicate(timeout=support.PATIENCE)[1]
    assert names() == [None if replaced else SAXPY, "alpha", "bravo"]
    assert ("cannot be named: their code object had gone" in errors) == replaced
    assert ("Without a name: 1 launch" in support.tracectl("report").stdout) == replaced


def test_a_library_is_not_taken_for_the_file_that_its_relative_path_names_at_the_root(spawn):
    decoy = Path("decoy/libplugin.so").absolute()
    relative = decoy.relative_to("/")
    for path, kernel in (decoy, "alpha"), (relative, "bravo"):
        path.parent.mkdir(parents=True)
        shutil.copy(rocm.hipcc("hip_module.hip", *rocm.SHARED, f"-DNAME={kernel}"), path)
    with Client(rocm.launcher()) as client:
        client.do("mixed 1", f"plugin {relative} bravo")
        recording = attach(spawn, client)
        recording.send_signal(signal.SIGSTOP)
        client.do(f"plugin {relative} bravo")
        client.end()
        recording.send_signal(signal.SIGCONT)
        recording.communicate(timeout=support.PATIENCE)
    assert names() == ["bravo"]


def test_an_image_that_another_has_overwritten_names_nothing(spawn):
    alpha, bravo = rocm.module("alpha"), rocm.module("bravo")
    with Client(rocm.launcher()) as client:
        client.do(f"memory {alpha} alpha")
        recording = attach(spawn, client)
        recording.send_signal(signal.SIGSTOP)
        client.do(f"overwrite {bravo} alpha")
        client.end()
        recording.send_signal(signal.SIGCONT)
        recording.communicate(timeout=support.PATIENCE)
    assert names() == [None]


def test_python_frames():
    record("env", "/usr/bin/python3", support.WORKLOADS / "hip_from_python.py",
           rocm.module("alpha"), "alpha")
    dispatches = timeline()["dispatches"]
    assert [each["kernel"] for each in dispatches] == ["alpha"] * 100
    for each in dispatches:
        assert each["stack"].index("main") < each["stack"].index("training_step") \
            < each["stack"].index("hipModuleLaunchKernel")


def test_idle_time_and_what_the_host_did_in_it():
    record(rocm.launcher(), "timed 2", "slow 100", "sync", "compute 400", "timed 2", "sync",
           options=["--mode", "sampling"])
    idle = report()["rocm"]["idle"]
    assert 350 * MS <= idle["idle_ns"] <= idle["span_ns"] - 100 * MS
    assert idle["ended_by"][0]["name"] == "forward"
    assert idle["meanwhile"][0]["name"] == "prepare_batch"
    assert idle["meanwhile"][0]["idle_ns"] >= 250 * MS


def test_a_window_has_the_kernels_that_ran_in_it_and_groups_share_by_batches_too():
    record("env", "HIP_FORCE_QUEUE_PROFILING=1", rocm.launcher(), *["slow 100"] * 3, "sync")
    _, second, _ = timeline()["dispatches"]
    start_ns = support.query("info")["start_ns"]
    window = [f"{(second['start_ns'] + offset - start_ns) // 1000}us" for offset in (MS, 9 * MS)]
    figures = report("--from", window[0], "--to", window[1])["rocm"]
    assert (figures["timed"], figures["device_ns"]) == (1, second["end_ns"] - second["start_ns"])

    record(rocm.launcher(), "slow 20", "sync")
    assert "100.0%" in support.tracectl("report", "--by", "process").stdout
    assert "upper bounds" in support.tracectl("report", "--tree").stderr


def test_the_views_show_dispatches_and_batches():
    record(rocm.launcher(), "timed 2", "sync", "mixed 4", "slow 5", "sync")
    found = timeline()
    saxpy, (batch,) = found["dispatches"][0], found["batches"]
    stacks = {stack[-1]: (stack[1:-1], value) for stack, value in support.folded()}
    assert stacks[f"[GPU] {SAXPY}"] == (saxpy["stack"], saxpy["end_ns"] - saxpy["start_ns"])
    assert stacks["[GPU batch, at most]"][0][-2:] == ["main", "step"]
    assert stacks["[GPU batch, at most]"][1] == batch["end_ns"] - batch["start_ns"]
    text = support.tracectl("timeline").stdout
    assert "[batch of 5]" in text and "bbb" in text and "forward: saxpy" in text
    support.tracectl("export", "--format", "perfetto", "-o", "gpu.pftrace")
    slices, arrows = readers.perfetto(
        "gpu.pftrace", "select s.name, dur from slice s join track t on track_id = t.id "
        "where t.name like 'GPU queue %' order by ts", "select count(*) from flow")
    assert arrows == [(2,)] and slices == [
        *((each["kernel"], each["end_ns"] - each["start_ns"]) for each in found["dispatches"][:2]),
        ("batch, at most", batch["end_ns"] - batch["start_ns"])]


def test_a_pause_and_a_trace_of_hsa_calls_lose_no_name(start_daemon, monkeypatch):
    monkeypatch.setenv("LD_PRELOAD", str(rocm.kfd()))
    daemon = start_daemon()
    monkeypatch.delenv("LD_PRELOAD")
    with Client(rocm.launcher()) as client:
        client.do("mixed 2", "sync")
        daemon.ctl("start", "--name", "c", "--pid", client.pid, "--mode", "gpu,trace",
                   "-f", "@hsa", "-o", TRACE)
        client.do(f"file {rocm.module('alpha')} alpha", "sync")
        daemon.ctl("pause", "c")
        daemon.ctl("flush", "c")
        client.do(f"file {rocm.module('bravo')} bravo", "mixed 50", "sync", "sleep 300")
        daemon.ctl("resume", "c")
        client.do(f"again {rocm.module('bravo')} bravo", "sync")
        daemon.ctl("stop", "c")
    assert names() == ["alpha", "bravo"]
    idle = report()["rocm"]["idle"]
    assert idle["idle_ns"] <= idle["span_ns"] - 300 * MS


def by_hand(how):
    return [support.workload("hsa_queue.c", "-lhsa-runtime64"), how]


@pytest.mark.guest
def test_one_ring_of_the_doorbell_for_many_packets():
    assert "the runtime lists no code object" in record(*by_hand("batch"))
    found = timeline()
    assert [(each["grid"][0], each["kernel"], each["function"]) for each in found["dispatches"]] \
        == [(size, None, "launch") for size in range(1, 6)]
    assert [batch["dispatches"] for batch in found["batches"]] == [5]


@pytest.mark.costly
@pytest.mark.parametrize("count", [32_000, 40_000])
def test_launches_past_the_most_signals_are_timed_rightly_or_in_a_batch(count):
    record(*by_hand(count), options=["--ring-size", "64M"])
    dispatches = timeline()["dispatches"]
    timed = [each for each in dispatches if not each["in_batch"]]
    assert len(dispatches) == count and len(timed) >= 32_000
    assert_timed_as_stamped(timed)


@pytest.mark.parametrize("how, notice", [("layout", "queues of an unknown layout"),
                                         ("vram", "a queue's ring cannot be read")])
def test_launches_that_cannot_be_read_are_counted_as_lost(how, notice):
    assert record(*by_hand(how)).count(notice) == 1
    assert support.query("info")["events"]["lost"] == 3 and not timeline()["dispatches"]


def test_a_queue_without_stamps_gives_no_times(spawn):
    recording = spawn(*recorder(), "--", *by_hand("plain"), stdin=subprocess.PIPE,
                      stderr=subprocess.PIPE, text=True)
    support.wait_for(lambda: "its queue makes no stamps" in support.tracectl(
        "info", status=None).stdout, "the notice")
    recording.communicate("", timeout=support.PATIENCE)
    assert [each["end_ns"] for each in timeline()["dispatches"]] == [None]


def test_what_kfd_tells_of_memory(spawn):
    listener = socket.create_server(f"events.{rocm.GPU_ID}", family=socket.AF_UNIX)
    with listener, Client(rocm.launcher()) as client:
        script = ('mount -t tmpfs none /sys/class; cd /sys/class; '
                  f'mkdir -p kfd/kfd/proc/{client.pid} kfd/kfd/proc/1; '
                  f'echo 4096 | tee kfd/kfd/proc/1/vram_7 >kfd/kfd/proc/{client.pid}/vram_7; '
                  'cd - >/dev/null; exec "$@"')
        recording = spawn("unshare", "--mount", "sh", "-c", script, "-", "env",
                          "FAKE_KFD_EVENTS=events", *recorder("--trigger", "gpu-fault"),
                          "--pid", client.pid, stderr=subprocess.PIPE, text=True)
        driver, _ = listener.accept()
        assert int.from_bytes(driver.recv(8), sys.byteorder) == 1 << 63 | 0x3fd
        support.wait_for(Path(TRACE).exists, "the capture")
        now, pid, gpu = time.clock_gettime_ns(time.CLOCK_BOOTTIME), client.pid, f"{rocm.GPU_ID:x}"
        driver.sendall(f"7 {now} -{pid} @7f000({gpu}) W\n"
                       f"5 {now + 10} -{pid} @7f000(200) 0->{gpu} 0:0 1\n"
                       f"6 {now + 510} -{pid} @7f000(200) 0->{gpu} 1 0\n"
                       f"8 {now + 700} -{pid} @7f000({gpu}) M\n"
                       f"9 {now + 1000} -{pid} {gpu} 0\n"
                       f"a {now + 2000} -{pid} {gpu} R\n"
                       f"a {now + 5000} -{pid} {gpu} 0\n"
                       f"9 {now} -1 {gpu} 0\na {now + 80} -1 {gpu}\n"
                       "3 1 RAS\n4 1 RAS\n".encode())
        support.wait_for(Path(f"{TRACE}.1").exists, "the snapshot of the reset")
        support.wait_for(lambda: report()["sensors"], "a reading")
        stop(recording)
        driver.close()
    found = report()
    assert [(row["what"], row["to"], row["others"], row["bytes"]) for row in found["kfd"]] == [
        ("migration", "VRAM", False, 2 << 20), ("page_fault", None, False, 0),
        ("eviction", None, False, 0), ("eviction", None, True, 0)]
    assert [row["total_ns"] for row in found["kfd"]] == pytest.approx([500, 700, 4000, 80], abs=1)
    assert [(row["what"], row["function"]) for row in found["incidents"]] == [("reset", None)]
    assert [(row["name"], row["max"]) for row in found["sensors"]] \
        == [(f"kfd:7 VRAM of hip_launches {client.pid}", 4096)]


def test_doctor_tries_the_device():
    def finding(*prefix):
        text = support.run(*prefix, support.TRACECTL, "doctor", "--json").stdout
        return next(check for check in json.loads(text)["checks"] if check["name"] == "rocm")

    assert "rocprofv3" in finding("env", f"LD_PRELOAD={rocm.kfd()}")["advice"]
    assert "there is no /dev/kfd" in finding()["problem"]
