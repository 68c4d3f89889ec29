"""Programs that fork, exec and dlopen, and the proof that they came to no harm."""
import signal
import subprocess
import time
from pathlib import Path

from harness import workloads
from harness.daemon import PATIENCE

NAME = "churn"
# As in churn.c.
TERMS, ROOTS, CRASH_EVERY = 1_000_000, 100, 5


def expected_line(round: int) -> str:
    total = round + TERMS * (TERMS + 1) // 2
    roots = sum(range(round, round + ROOTS))
    if round % 3:
        child = (roots + 3 * round) % 200
    else:
        child = total % 200 if round % CRASH_EVERY else -signal.SIGUSR1.value
    return f"{round} {child} {total} {roots}"


class Target:
    """It ends by itself when our end of its standard input closes."""

    def __init__(self, output: Path, pause_ms: int = 400) -> None:
        program = workloads.build("churn.c", f"-DPAUSE_MS={pause_ms}", "-g", "-rdynamic")
        plugin = workloads.build("churn_plugin.cc", "-shared", "-fPIC")
        self.output = output
        with open(output, "w") as file:
            self.process = subprocess.Popen([program, plugin], stdin=subprocess.PIPE, stdout=file,
                                            stderr=file)
        self.pid = self.process.pid
        self.await_round()

    def lines(self) -> list[str]:
        return self.output.read_text().split("\n")[:-1]

    def await_round(self) -> None:
        before, deadline = len(self.lines()), time.monotonic() + PATIENCE
        while len(self.lines()) == before:
            assert self.process.poll() is None, f"the target has ended: {self.lines()[-3:]}"
            assert time.monotonic() < deadline, "the target stands still"
            time.sleep(0.05)

    def check_output(self) -> None:
        for round, line in enumerate(self.lines()):
            assert line == expected_line(round), f"the target printed {line!r} in round {round}"

    def check_code(self) -> None:
        """No breakpoint is left in the code that it keeps mapped."""
        with open(f"/proc/{self.pid}/mem", "rb", buffering=0) as memory:
            for line in Path(f"/proc/{self.pid}/maps").read_text().splitlines():
                span, rights, offset, _, _, *path = line.split(maxsplit=5)
                if "x" not in rights or not path or path[0][0] != "/" or "/libm." in path[0]:
                    continue
                start, end = (int(address, 16) for address in span.split("-"))
                original = Path(path[0]).read_bytes()[int(offset, 16):][:end - start]
                memory.seek(start)
                assert memory.read(len(original)) == original, f"a probe is left in {path[0]}"

    def finish(self) -> int:
        """Returns how many rounds it made."""
        self.process.communicate(timeout=PATIENCE)
        assert self.process.returncode == 0, f"the target has ended with {self.process.returncode}"
        self.check_output()
        return len(self.lines())
