"""What the tests of memory mode share."""
import contextlib
import shutil
import signal
import subprocess
from pathlib import Path

import support
from harness import heaps

MIB = 1 << 20
MODE = ("--mode", "memory")
EXACT = (*MODE, "--max-overhead", "off")


def program(source, *flags, libraries=(), compiler=None):
    """The workload, in the current folder and with private copies of its libraries."""
    support.available(heaps.private, *libraries)
    built = support.workload(source, heaps.BESIDE, *flags, compiler=compiler)
    return Path(shutil.copy(built, built.name)).resolve()


def report(*arguments):
    return support.query("report", *arguments)["memory"]


def by_name(found):
    return {function["name"]: function for function in found["functions"]}


class Driven:
    """A workload that answers each line with one."""

    def __init__(self, spawn, *command, **options):
        self.process = spawn(*command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True,
                             **options)
        self.pid = self.process.pid

    def tell(self, line=""):
        self.process.stdin.write(line + "\n")
        self.process.stdin.flush()

    def answer(self):
        return self.process.stdout.readline().strip()

    def do(self, *lines):
        for line in lines:
            self.tell(line)
            assert self.answer() == "done"


@contextlib.contextmanager
def recording(daemon, target, *options):
    """A capture of the block, in tracectl.trace."""
    daemon.ctl("start", "--name", "x", "-o", "tracectl.trace", "--pid", target.pid, *options)
    yield
    daemon.ctl("stop", "x")


def killed(process):
    return process.wait(support.PATIENCE) == -signal.SIGKILL
