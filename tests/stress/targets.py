"""Programs that fork, exec and dlopen, and the proof that they came to no harm."""
import abc
import contextlib
import shutil
import signal
import subprocess
import time
from collections.abc import Sequence
from pathlib import Path

from harness import heaps, workloads
from harness.daemon import PATIENCE

NAME = "churn"
# As in churn.c.
TERMS, ROOTS, CRASH_EVERY = 1_000_000, 100, 5


def sum_from(start: int) -> int:
    """What churn_sum() gives."""
    return start + TERMS * (TERMS + 1) // 2


class Target(abc.ABC):
    """It prints a line for each round, and ends when our end of its standard input closes."""

    def __init__(self, output: Path, command: Sequence[object]) -> None:
        self.output = output
        with open(output, "w") as file:
            self.process = subprocess.Popen(list(map(str, command)), stdin=subprocess.PIPE,
                                            stdout=file, stderr=file)
        self.pid = self.process.pid
        self.await_round()

    @abc.abstractmethod
    def expected_line(self, round: int) -> str:
        ...

    def lines(self) -> list[str]:
        return self.output.read_text().split("\n")[:-1]

    def await_round(self, before: int | None = None) -> None:
        """Until it has made more rounds than `before`, or than now."""
        before = len(self.lines()) if before is None else before
        deadline = time.monotonic() + PATIENCE
        while len(self.lines()) <= before:
            assert self.process.poll() is None, f"the target has ended: {self.lines()[-3:]}"
            assert time.monotonic() < deadline, "the target stands still"
            time.sleep(0.05)

    def check_output(self) -> None:
        for round, line in enumerate(self.lines()):
            assert line == self.expected_line(round), \
                f"the target printed {line!r} in round {round}"

    def check_code(self) -> None:
        """No breakpoint is left in the code that it keeps mapped."""
        with open(f"/proc/{self.pid}/mem", "rb", buffering=0) as memory:
            for line in Path(f"/proc/{self.pid}/maps").read_text().splitlines():
                span, rights, offset, _, _, *path = line.split(maxsplit=5)
                if "x" not in rights or not path or path[0][0] != "/" or "/libm." in path[0]:
                    continue
                start, end = (int(address, 16) for address in span.split("-"))
                with open(path[0], "rb") as file:
                    file.seek(int(offset, 16))
                    original = file.read(end - start)
                memory.seek(start)
                assert memory.read(len(original)) == original, f"a probe is left in {path[0]}"

    def finish(self) -> int:
        """Returns how many rounds it made."""
        self.process.communicate(timeout=PATIENCE)
        assert self.process.returncode == 0, f"the target has ended with {self.process.returncode}"
        self.check_output()
        return len(self.lines())


def await_rounds(targets: Sequence[Target]) -> None:
    for target, before in [(each, len(each.lines())) for each in targets]:
        target.await_round(before)


class Churn(Target):
    """It runs on copies of its libraries, so that probes on its allocator reach no stranger."""

    def __init__(self, output: Path, pause_ms: int = 400, busy: bool = False) -> None:
        built = workloads.build("churn.c", *["-DBUSY"] * busy, "-g", "-rdynamic", heaps.BESIDE)
        plugin = workloads.build("churn_plugin.cc", "-shared", "-fPIC")
        folder = output.parent / f"churn-{built.parent.name}"
        if not folder.exists():
            folder.mkdir()
            shutil.copy(built, folder)
            with contextlib.chdir(folder):
                heaps.private("libm.so.6", "libstdc++.so.6", "libgcc_s.so.1")
        super().__init__(output, ["env", f"PAUSE_MS={pause_ms}", folder / NAME, plugin])
        assert str(folder / "libc.so.6") in Path(f"/proc/{self.pid}/maps").read_text()

    def expected_line(self, round: int) -> str:
        total = sum_from(round)
        roots = sum(range(round, round + ROOTS))
        if round % 3:
            child = (roots + 3 * round) % 200
        else:
            child = total % 200 if round % CRASH_EVERY else -signal.SIGUSR1.value
        return f"{round} {child} {total} {roots}"
