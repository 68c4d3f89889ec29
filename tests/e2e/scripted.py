"""What is asked of every runtime's frames. Its workload prints "ready", and runs until killed."""
import os
from pathlib import Path

import pytest

import support
from sampled import is_whole, record_work, samples, total, waiting, within

# With this many samples, 3 points of a 3:1 split are over four standard deviations.
ENOUGH = 3400
# A guest is too slow for that rate, and misses many of its ticks.
FREQUENCY, MILLISECONDS = (499, 20_000) if support.IN_GUEST else (4999, 1100)


def versions(every, usual, guest=None):
    """Parameters of a test: the usual versions, or with TRACECTL_ALL_VERSIONS set every one."""
    return [pytest.param(each, marks=[pytest.mark.guest] if each == guest else [])
            for each in every
            if each in usual or each == guest or os.environ.get("TRACECTL_ALL_VERSIONS")]


def assert_split(stacks, chain, heavy, light):
    """`heavy` has three times the samples of `light`, and both are under the names of `chain`."""
    count = total(stacks)
    assert count >= ENOUGH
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
    record_work(target, MILLISECONDS, "--frequency", FREQUENCY, "--symbols", "names")
    target.kill()
    stacks = [(frames, count) for frames, count in samples() if keep(frames)]
    assert_split(stacks, chain, heavy, light)
    return stacks


def is_resting(pid):
    """Whether some thread sleeps or reads a pipe."""
    return any(word in (task / "wchan").read_text() for word in ("sleep", "pipe")
               for task in Path(f"/proc/{pid}/task").iterdir())


def check_blocked(spawn, command, chain, **options):
    """A thread that sleeps or reads its input from before the capture does so under `chain`.

    That may end with native frames. Returns the stacks.
    """
    target = waiting(spawn, *command, **options)
    support.wait_for(lambda: is_resting(target.pid), "the workload to rest")
    support.record("--pid", target.pid, "--clock", "wall", "--symbols", "names",
                   "--duration", "200ms")
    stacks = samples()
    found = [frames for frames, _ in stacks if within(frames, *chain)]
    assert found and all(map(is_whole, found)), stacks
    return found
