"""CPython's own parser, unparser and differ on its library, against py-spy on the same run."""
import os
import re

from field import hottest
from field.sandbox import Sandbox
from field.tracing import Trace
from harness import conda, runtimes
from harness.paths import TRACECTL

PROGRAM = """
import ast, difflib, itertools, pathlib, signal, sys
signal.signal(signal.SIGPROF, lambda *_: sys.exit())
signal.setitimer(signal.ITIMER_PROF, 5)
for path in itertools.cycle(sorted(pathlib.Path(ast.__file__).parent.glob("[a-h]*.py"))):
    text = path.read_text()
    list(difflib.unified_diff(text.splitlines(), ast.unparse(ast.parse(text)).splitlines()))
"""


def test_the_hottest_functions_are_py_spys(sandbox: Sandbox) -> None:
    py_spy = conda.prefix("py-spy", dependencies=False) / "bin" / "py-spy"
    trace, program = Trace(sandbox), sandbox.folder / "program.py"
    program.write_text(PROGRAM)
    # If py-spy pauses the program it can fall behind, and then takes many samples of one place. If
    # not, it drops the stacks that change as it reads them, unless the two share a CPU.
    peer = ["taskset", "--cpu-list", min(os.sched_getaffinity(0)), py_spy, "record",
            "--nonblocking", "--format", "raw", "--rate", 250, "--function", "--idle",
            "--output", "peer", "--"]
    # Its exit status tells only of how it noticed the program's end.
    sandbox.run(TRACECTL, "record", "-o", trace.path, "--symbols", "names", "--", "sh", "-c",
                '"$@" || test -s peer', "sh", *peer, runtimes.python("3.14"), "-IS", program,
                as_root=True)

    scripted = hottest.functions_in(trace, ".py")
    ours = hottest.innermost(hottest.our_stacks(trace),
                             lambda name: name.rsplit(".", 1)[-1] if name in scripted else None)
    theirs = hottest.innermost(hottest.parse_folded((sandbox.folder / "peer").read_text()),
                               lambda frame: re.sub(r" \(.*", "", frame))
    # py-spy samples by the wall clock, so it also counts waits for a CPU.
    hottest.assert_agreement(ours, theirs, bias=0.04)
