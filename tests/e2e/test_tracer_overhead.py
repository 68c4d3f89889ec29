"""The samples that probes cause are one row, and no function's time."""
import collections

import pytest

import calls
import readers
import support
from traces import KERNEL, Trace, frame

pytestmark = pytest.mark.together

OVERHEAD = "[tracer overhead]"
ENOUGH_SAMPLES = 700  # for two counts to differ by a quarter only at 4.5 standard errors
BREAKPOINT = "asm_exc_int3 exc_int3 exit_to_user_mode_loop"
SYSTEM_CALL = "entry_SYSCALL_64_after_hwframe do_syscall_64"


def at(offset, kernel=""):
    """A stack whose innermost user frame is that instruction of f, under these of the kernel."""
    return ["main", frame("f", offset=offset), *(frame(name, KERNEL) for name in kernel.split())]


def self_samples(*arguments):
    report = support.query("report", "--mode", "sampling", "--top", 0, *arguments)["sampling"]
    rows = collections.Counter()
    for row in report["functions"]:
        rows[row["name"]] += row["self"]
    assert rows.total() == report["samples"]
    return +rows


def test_the_overhead_is_in_neither_self_nor_total_time():
    (Trace("sampling,trace").samples(at(40), 3).samples(at(0, BREAKPOINT), 5)
     .samples(at(0, BREAKPOINT), 2, partial=4, extra_periods=1).write())
    rows = support.query("report")["sampling"]["functions"]
    assert [(row["name"], row["self"], row["total"]) for row in rows] == [
        (OVERHEAD, 9, 9), ("f", 3, 3), ("main", 0, 3)]
    assert sorted(support.folded()) == [(["app", OVERHEAD], 9), (["app", "main", "f"], 3)]
    assert self_samples("--raw-frames") == {"f": 3, "exit_to_user_mode_loop": 9}


@pytest.mark.parametrize("kernel", [
    "asm_exc_debug exc_debug_user", "irqentry_exit uprobe_notify_resume",
    f"{SYSTEM_CALL} __x64_sys_uretprobe", f"{SYSTEM_CALL} __ia32_sys_uretprobe",
    f"{SYSTEM_CALL} __do_sys_uprobe", "bpf_prog_8b1211eba88e029a_calls_site_multi",
    f"{SYSTEM_CALL} mmap_region uprobe_mmap"])
def test_each_way_into_the_kernel_for_a_probe_is_overhead(kernel):
    Trace("sampling,trace").samples(at(0, kernel), 2).samples(at(40)).write()
    assert self_samples() == {OVERHEAD: 2, "f": 1}


@pytest.mark.parametrize("trap, kernel, row", [
    (BREAKPOINT, "", OVERHEAD),
    (BREAKPOINT, "bpf_prog_0719147944130ed2_frame_adopt", OVERHEAD),
    (BREAKPOINT, "asm_sysvec_apic_timer_interrupt handle_softirqs", "handle_softirqs"),
    (BREAKPOINT, SYSTEM_CALL, "do_syscall_64"),
    (f"{SYSTEM_CALL} __x64_sys_uretprobe", SYSTEM_CALL, OVERHEAD)])
def test_a_sample_at_an_instruction_that_is_later_seen_to_trap(trap, kernel, row):
    (Trace("sampling,trace").samples(at(2, kernel), 3).samples(at(2, trap)).samples(at(40), 5)
     .write())
    assert self_samples() == collections.Counter({OVERHEAD: 1, "f": 5}) + collections.Counter(
        {row: 3})


def test_a_sample_may_land_one_instruction_after_the_trap_and_no_further():
    Trace("sampling,trace").samples(at(2, BREAKPOINT)).samples(at(4), 3).samples(at(5), 2).write()
    assert self_samples() == {OVERHEAD: 4, "f": 2}


def test_the_way_out_is_overhead_where_the_traps_samples_are_at_the_probe_itself():
    (Trace("sampling,trace").samples(at(0, BREAKPOINT), 100).samples(at(2, BREAKPOINT), 2)
     .samples(at(2), 30).samples(at(40), 5).write())
    assert self_samples() == {OVERHEAD: 132, "f": 5}


def test_a_hot_loop_right_after_a_probe_keeps_its_samples():
    Trace("sampling,trace").samples(at(2, BREAKPOINT)).samples(at(2), 100).write()
    assert self_samples() == {OVERHEAD: 1, "f": 100}


def test_without_probes_of_its_own_a_trace_has_only_the_traps_of_others_as_overhead():
    Trace().samples(at(8, f"{SYSTEM_CALL} uprobe_mmap")).samples(at(0, BREAKPOINT), 2).write()
    assert self_samples() == {OVERHEAD: 2, "uprobe_mmap": 1}


def test_a_thread_that_is_preempted_in_a_trap_still_waits_in_its_function():
    Trace("sampling,trace").samples(at(0, f"{BREAKPOINT} schedule"), state="runnable").write()
    assert self_samples() == {"f": 1}


def test_perfetto_has_the_same_overhead():
    Trace("sampling,trace").samples(at(2), 3).samples(at(2, BREAKPOINT)).samples(at(40), 5).write()
    support.tracectl("export", "--format", "perfetto", "-o", "perfetto")
    (rows,) = readers.perfetto("perfetto", """
        select f.name, c.depth, count(*) from perf_sample s
        join stack_profile_callsite c on c.id = s.callsite_id
        join stack_profile_frame f on f.id = c.frame_id group by 1, 2 order by 1""")
    assert rows == [(OVERHEAD, 0, 4), ("f", 1, 5)]


@pytest.mark.alone
@calls.AUTO_IN_GUESTS
def test_a_probed_function_has_as_many_samples_as_its_twin(exits):
    # Under emulation a trap is far slower, and a busy host makes the guest's timer miss its ticks.
    steps, frequency = (20_000, 999) if support.IN_GUEST else (3000, 4999)
    twins = support.workload("calls_twins.c", f"-DSTEPS={steps}")
    rows = collections.Counter()
    for _ in range(30):
        support.record("--mode", "sampling,trace", "-f", "probed_twin", "--exits", exits,
                       "--threshold", "1s", "--frequency", frequency, "--", twins,
                       5000 if support.IN_GUEST else 2000)
        counted = self_samples()
        assert counted.total() == self_samples("--raw-frames").total()
        rows += counted
        if rows["plain_twin"] > ENOUGH_SAMPLES:
            break
    overhead, probed, plain = (rows.pop(name) for name in (OVERHEAD, "probed_twin", "plain_twin"))
    assert plain > ENOUGH_SAMPLES and overhead > plain / 20
    assert probed == pytest.approx(plain, rel=0.25)
    assert rows["main"] < plain / 10
    assert not [name for name in rows if "uprobe" in name or "uretprobe" in name]
