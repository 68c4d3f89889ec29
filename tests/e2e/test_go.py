"""Stripped Go programs have whole stacks, names and lines, from Go's own table."""
import os

import pytest

from naming import hot_lines, marked_line, total, weight
from support import WORKLOADS, conda_prefix, folded, record, run, tool

pytestmark = pytest.mark.together

FIRST_FRAMES = {"runtime.goexit", "runtime.mstart", "runtime.rt0_go", "runtime.mcall",
                "runtime.morestack", "runtime.clone"}


@pytest.fixture(params=["debian", "1.26.3"])
def build(request):
    """Debian 12's Go has the table format of 1.18, and later ones that of 1.20."""
    go = tool("go") if request.param == "debian" else \
        conda_prefix(f"go={request.param}", dependencies=False) / "bin" / "go"

    def build(source, *flags):
        run(go, "build", *flags, "-o", "program", WORKLOADS / source, timeout=600,
            env={**os.environ, "CC": "gcc", "CGO_ENABLED": "1", "GOTOOLCHAIN": "local"})
        return "./program"

    return build


def having(stacks, frame):
    return [(frames, value) for frames, value in stacks if frame in frames]


def test_stacks_are_whole_across_the_runtimes_switches(build):
    record("--frequency", 3000, "--", build("go_stacks.go", "-ldflags=-s -w"), 500)
    stacks = folded()
    whole = [(frames, value) for frames, value in stacks if frames[1] in FIRST_FRAMES]
    assert total(whole) > total(stacks) * 0.97
    assert weight(stacks, "runtime.goexit", "runtime.main", "main.main", "main.repeat",
                  "main.compute", "main.leaf", "main.mix") > 100
    assert weight(having(stacks, "main.readClock"), "__vdso_clock_gettime") > 50
    assert weight(having(stacks, "main.allocate"), "runtime.systemstack") > 5
    assert weight(stacks, "runtime.morestack", "runtime.newstack") > 5
    assert weight(stacks, *["main.descend"] * 20) > 5
    lines = hot_lines("tracectl.trace")
    for function in "mix", "leaf":
        assert lines[f"main.{function}"] == ("go_stacks.go", marked_line("go_stacks.go", function))


def test_stacks_are_whole_into_c_and_back(build):
    record("--", build("go_cgo.go", "-ldflags=-w"), 700)
    stacks = folded()
    from_go = having(stacks, "main.callC")
    for frame in "spin_in_c", "main.spinInGo":
        assert weight(from_go, frame) > total(having(stacks, frame)) * 0.8 > 10
