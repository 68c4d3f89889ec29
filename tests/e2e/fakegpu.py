"""Driving the guest's GPU made of timers, and reading the kernel's own account of it."""
import contextlib
import functools
import os
import re
import subprocess
from pathlib import Path

import support

TRACING = Path("/sys/kernel/tracing")
FTRACE_EVENTS = ["amdgpu/amdgpu_cs_ioctl", "amdgpu/amdgpu_sched_run_job",
                 "dma_fence/dma_fence_signaled"]
FTRACE_LINE = re.compile(r"-(?P<pid>\d+) +\[\d+\] \S+ +(?P<time>[\d.]+): (?P<event>\w+): .*?"
                         r"(?:context=|fence=)(?P<context>\d+)(?:,? seqno=|:)(?P<seqno>\d+)"
                         r"(?:, ring_name=(?P<ring>[^,]+))?")
DEVICE, GFX, SDMA, COMPUTE = "0000:03:00.0", "gfx_0.0.0", "sdma0", "comp_1.0.0"
UTCL2, SDMA_CLIENT = 0x1b, 0x08
IOCTL, POLL = "16", "7"


@functools.cache
def _load():
    if not Path("/dev/fakegpu").exists():
        # An emulated CPU takes long to link 20 MB of driver and check its BTF.
        support.run("modprobe", "amdgpu", timeout=5 * support.PATIENCE)
        support.run("insmod", os.environ["TRACECTL_GPU_MODULE"])
    (TRACING / "trace_clock").write_text("mono")
    for event in FTRACE_EVENTS:
        (TRACING / "events" / event / "enable").write_text("1")


def start():
    """Loads the driver and the GPU if need be, and empties ftrace's buffer."""
    _load()
    (TRACING / "trace").write_text("")


def ftrace(event):
    """{(context, seqno): (nanoseconds, pid, ring)}"""
    matches = map(FTRACE_LINE.search, (TRACING / "trace").read_text().splitlines())
    return {(int(m["context"]), int(m["seqno"])): (float(m["time"]) * 1e9, int(m["pid"]), m["ring"])
            for m in matches if m and m["event"] == event}


def await_rings():
    """Until every job that was submitted has reached its ring."""
    support.wait_for(lambda: set(ftrace("amdgpu_cs_ioctl")) <= set(ftrace("amdgpu_sched_run_job")),
                     "the scheduler")


@contextlib.contextmanager
def until_a_job_is_held():
    """Waits at its end until the scheduler has found a job that a dependency holds up."""
    event = next(TRACING.glob("events/gpu_scheduler/drm_sched_job_[wu]*"))
    (event / "enable").write_text("1")
    yield
    support.wait_for(lambda: event.name in (TRACING / "trace").read_text(), "a job to be held up")
    (event / "enable").write_text("0")


def program():
    return support.workload("gpu_client.c")


class Client:
    """A gpu_client that takes its steps from us, perhaps as the command of a capture."""

    def __init__(self, *command, **options):
        self.process = subprocess.Popen([str(word) for word in command or [program()]], text=True,
                                        stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=1,
                                        **options)
        self.pid = int(self.process.stdout.readline())

    def do(self, *steps):
        for step in steps:
            print(step, file=self.process.stdin)
            self.finish_step()

    def begin_wait(self, *numbers, how="wait"):
        print(how, *numbers, file=self.process.stdin)
        self.await_sleep()

    def await_sleep(self):
        """Until it has left its CPU in a wait. The file has a call only then."""
        call, state = Path(f"/proc/{self.pid}/syscall"), Path(f"/proc/{self.pid}/stat")
        support.wait_for(lambda: ") S " in state.read_text()
                         and call.read_text().split()[0] in (IOCTL, POLL), "the wait to begin")

    def finish_step(self):
        assert self.process.stdout.readline() == "ok\n"

    def end(self):
        """Returns what went to standard error, if that is a pipe."""
        _, errors = self.process.communicate(timeout=support.PATIENCE)
        assert self.process.returncode == 0, errors
        return errors

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()


def recorded(output, *options, command=None, **popen_options):
    return Client(support.TRACECTL, "record", "--mode", "gpu", "-o", output, *options, "--",
                  *(command or [program()]), **popen_options)
