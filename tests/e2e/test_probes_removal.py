"""Probes come out while the kernel is kept from finishing the removal of earlier ones."""
import signal

import pytest

import calls
import probed
import support

pytestmark = pytest.mark.alone

# Each has four sets of probes, and together they have more than there are threads to close them.
PROCESSES = 40


def test_probes_come_out_while_a_long_call_holds_up_many_removals(spawn):
    support.require_root()
    program = probed.private_copy(support.workload("on_demand.c", "-DMANY", "-O0"))
    last, *others = (probed.Puppet(spawn, program) for _ in range(PROCESSES))
    pids = [word for puppet in (last, *others) for word in ("--pid", puppet.pid)]
    recorder = spawn(support.TRACECTL, "record", "--mode", "coverage", "-f", "step_*",
                     "-o", "covered.trace", "--probe-scope", "process", *pids)
    support.wait_for(lambda: probed.is_active(recorder), "the capture's start")
    holder = calls.start_recording(spawn, "-f", "serve", "-f", "tick", "--",
                                   support.workload("calls_long.c"))
    calls.expect(holder, "serving")
    try:
        for puppet in others:
            puppet.finish()
        for step in range(4):
            assert probed.has_breakpoint(last.pid, program, f"step_{step}")
            support.wait_for(lambda: last.do(f"call {step}") == 0, "the probe to go")
    finally:
        holder.send_signal(signal.SIGTERM)
    probed.stop(recorder)
