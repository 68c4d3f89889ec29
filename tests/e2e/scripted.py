"""What is asked of every runtime's frames. Its workload prints "ready", and runs until killed."""
import os
import re
from pathlib import Path

import pytest

import readers
import support
from sampled import is_whole, record_work, samples, total, waiting, within

# With this many samples, 3 points of a 3:1 split are over four standard deviations.
ENOUGH = 3400
# A guest is too slow for that rate, and misses many of its ticks.
FREQUENCY, MILLISECONDS = (499, 10_000) if support.IN_GUEST else (4999, 1100)
ROUNDS = 8


def versions(every, usual, guest=None):
    """Parameters of a test: the usual versions, or with TRACECTL_ALL_VERSIONS set every one."""
    return [pytest.param(each, marks=[pytest.mark.guest] if each == guest else [])
            for each in every
            if each in usual or each == guest or os.environ.get("TRACECTL_ALL_VERSIONS")]


def assert_split(stacks, chain, heavy, light):
    """`heavy` has three times the samples of `light`, and both are under the names of `chain`."""
    count = total(stacks)
    assert count >= ENOUGH, count
    partial = [stack for stack in stacks if not is_whole(stack[0])]
    assert total(partial) <= 0.01 * count, partial
    astray = [stack for stack in stacks if not within(stack[0], *chain)]
    assert total(astray) <= 0.02 * count, astray
    more, less = (total(stacks, lambda frames: within(frames, *chain, leaf))
                  for leaf in (heavy, light))
    assert more + less >= 0.9 * count, stacks
    assert more / (more + less) == pytest.approx(0.75, abs=0.03)


def check_split(spawn, command, chain, heavy, light, keep=lambda frames: True, **options):
    """Attaches to a running workload. `keep` may leave out stacks, such as a compiler thread's."""
    target = waiting(spawn, *command, **options)
    stacks = []
    for _ in range(ROUNDS):
        Path("tracectl.trace").unlink(missing_ok=True)
        record_work(target, MILLISECONDS, "--frequency", FREQUENCY, "--symbols", "names")
        stacks += [(frames, count) for frames, count in samples() if keep(frames)]
        if total(stacks) >= ENOUGH:
            break
    target.kill()
    assert_split(stacks, chain, heavy, light)
    return stacks


def is_resting(pid):
    """Whether some thread sleeps or reads a pipe."""
    return any(word in (task / "wchan").read_text() for word in ("sleep", "pipe")
               for task in Path(f"/proc/{pid}/task").iterdir())


def blocked_stacks(target):
    support.wait_for(lambda: is_resting(target.pid), "the workload to rest")
    support.record("--pid", target.pid, "--clock", "wall", "--symbols", "names",
                   "--duration", "200ms")
    return samples()


def check_blocked(spawn, command, chain, **options):
    """A thread that sleeps or reads its input from before the capture does so under `chain`.

    That may end with native frames. Returns the stacks.
    """
    stacks = blocked_stacks(waiting(spawn, *command, **options))
    found = [frames for frames, _ in stacks if within(frames, *chain)]
    assert found and all(map(is_whole, found)), stacks
    return found


def stacks_with_lines(files):
    """Each distinct stack as pprof shows it, outermost first.

    A frame in a file that matches the pattern is (function, file, line), and any other is a name.
    """
    support.tracectl("export", "tracectl.trace", "--format", "pprof", "-o", "profile")
    stacks = []
    for trace in re.split(r"^-+\+-+\n", readers.pprof("profile", "-traces", "-lines"), flags=re.M):
        frames = re.findall(rf"^(?: {{13}}| *[\d.]+\w*   )(\S+)(?: ({files}):(\d+))?", trace, re.M)
        stacks.append([(name, file, int(line)) if file else name
                       for name, file, line in reversed(frames)])
    return stacks
