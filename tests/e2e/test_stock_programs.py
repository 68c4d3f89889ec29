"""Debian's own programs, optimised and stripped, have whole stacks."""
import random
import signal

import pytest

import support
from harness import workloads
from sampled import assert_whole, samples, total

pytestmark = pytest.mark.together

PERL = 'my %h; for my $i (1..3000000) { $h{$i % 5000} = join ",", sort split //, $i }'
PYTHON = """
import json, re, zlib
for i in range(300):
    text = json.dumps([{"n": n, "s": str(n * i)} for n in range(2000)])
    zlib.compress(re.sub(r"[13]+", "x", text).encode())
"""


def xz():
    numbers = random.Random(1)
    with open("input", "w") as text:
        text.writelines(f"{numbers.randrange(10 ** 6)} bottles\n" for _ in range(300000))
    return [support.tool("xz"), "--threads=2", "--block-size=1M", "input"]


PROGRAMS = {
    "sqlite3": (lambda: workloads.sqlite_query(1_500_000), "sqlite3VdbeExec"),
    "perl": (lambda: [support.tool("perl"), "-e", PERL], "Perl_runops_standard"),
    "xz": (xz, "start_thread"),
    "python3": (lambda: [support.tool("python3"), "-c", PYTHON], "_PyEval_EvalFrameDefault"),
}


def check(landmark):
    stacks = samples("tracectl.trace", "--raw-frames")
    assert total(stacks) >= 300
    assert_whole(stacks)
    assert total(stacks, lambda frames: landmark in frames) > total(stacks) * 0.8


@pytest.mark.parametrize("name", PROGRAMS)
def test_record(name):
    command, landmark = PROGRAMS[name]
    support.record("--symbols", "names", "--", *command())
    check(landmark)


@pytest.mark.parametrize("name", PROGRAMS)
def test_start_on_one_that_is_running(daemon, spawn, name):
    command, landmark = PROGRAMS[name]
    process = spawn(*command())
    # Held in mid-run, so that the start need not win a race with its end.
    support.wait_for(lambda: int(open(f"/proc/{process.pid}/stat").read().split()[13]) >= 5, name)
    process.send_signal(signal.SIGSTOP)
    capture = daemon.ctl("start", "--pid", process.pid, "--symbols", "names",
                         "-o", "tracectl.trace").strip()
    process.send_signal(signal.SIGCONT)
    assert process.wait() == 0
    support.wait_for(lambda: daemon.status(capture)["state"] == "finalized", "the capture's end")
    check(landmark)
