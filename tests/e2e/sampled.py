"""Recording samples, and judging their stacks from the frames."""
import contextlib
import functools
import os
import signal
import subprocess
from pathlib import Path

import support

# What a thread's first frames are: a program's start, the loader's, or a new thread's.
FIRST_FRAMES = {"_start", "_dl_start_user", "clone3", "__clone3", "clone", "__clone"}
# In an exec or exit there are only the kernel's frames, and its own walk stops at a BPF program.
KERNEL_ENTRIES = ("entry_SYSCALL", "asm_", "ret_from_fork", "[kernel]")


def shapes(*flags, **options):
    return support.workload("stack_shapes.c", *flags, **options)


def samples(*arguments):
    """Every sample's frames, outermost first, without the process."""
    return [(frames[1:], count) for frames, count in support.folded(*arguments)]


def total(stacks, condition=lambda frames: True):
    return sum(count for frames, count in stacks if condition(frames))


def within(frames, *chain):
    """Whether the names all occur among the frames, in this order."""
    rest = iter(frames)
    return all(name in rest for name in chain)


@functools.cache
def loader_start():
    """The frames of the loader's first instructions, whose symbol has no size to name them by."""
    with open("/lib64/ld-linux-x86-64.so.2", "rb") as loader:
        entry = int.from_bytes(loader.read(32)[24:], "little")
    return {f"ld-linux-x86-64.so.2+{offset:#x}" for offset in range(entry, entry + 64)}


def is_whole(frames):
    """Whether the stack starts where a thread does, or where a task with no user stack does."""
    return bool(frames) and (
        frames[0] in FIRST_FRAMES or frames[0].startswith(KERNEL_ENTRIES)
        or frames[0] in loader_start()
        # A stripped program's first frame has no name, and the loader's has no size.
        or frames[1:2] in (["__libc_start_main"], ["_dl_start"], ["_dl_init"]))


def assert_whole(stacks, share=0.995):
    assert total(stacks), "there are no samples"
    broken = [(frames, count) for frames, count in stacks if not is_whole(frames)]
    assert total(broken) <= total(stacks) * (1 - share), broken


def waiting(spawn, *command, **options):
    """Starts a workload, and returns once it waits to be told to go."""
    process = spawn(*command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, **options)
    assert process.stdout.readline() == "ready\n"
    return process


def go(process):
    process.stdin.write("\n")
    process.stdin.flush()


@contextlib.contextmanager
def recording(*arguments, output="tracectl.trace", interrupt=False, **options):
    """`record` is active within the block. It then ends with its target, or is interrupted."""
    support.require_root()
    command = [str(word) for word in (support.TRACECTL, "record", "-o", output, *arguments)]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, **options) as recorder:
        try:
            # The file gets its name once everything is attached.
            support.wait_for(lambda: Path(output).exists() or recorder.poll() is not None, output)
            assert recorder.poll() is None, recorder.stderr.read()
            yield recorder
            if interrupt:
                recorder.send_signal(signal.SIGINT)
            recorder.messages = recorder.communicate(timeout=support.PATIENCE)[1]
            assert recorder.returncode == 0, recorder.messages
        finally:
            recorder.kill()


def record_work(target, milliseconds, *arguments, **options):
    """Records a busy process until it has had that much CPU time, however loaded the machine."""
    def used():
        fields = Path(f"/proc/{target.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) * 1000 / os.sysconf("SC_CLK_TCK")

    with recording("--pid", target.pid, *arguments, interrupt=True, **options):
        enough = used() + milliseconds
        support.wait_for(lambda: used() >= enough, "the target to work")
