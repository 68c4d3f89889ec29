"""A target in each interpreted language: see tests/workloads/rounds."""
from collections.abc import Sequence
from pathlib import Path

from harness import php, runtimes, workloads
from harness.paths import WORKLOADS
from stress.targets import Target

PAUSE_MS = 500


class Script(Target):
    def __init__(self, folder: Path, language: str, command: Sequence[object], depth: int) -> None:
        self.function = f"{language}_fibonacci"
        self.value, following = 0, 1
        for _ in range(depth):
            self.value, following = following, self.value + following
        super().__init__(folder / f"output-{language}", [*command, depth, PAUSE_MS])

    def expected_line(self, round: int) -> str:
        return f"{round} {round + self.value}"


def start_all(folder: Path) -> list[Script]:
    """Each depth makes a round take a few milliseconds."""
    rounds = WORKLOADS / "rounds"
    classes = workloads.build("rounds/Rounds.java", "--release", "17", compiler="javac")
    java = runtimes.jdk(runtimes.DEBIAN_JAVA) / "java"
    return [
        Script(folder, "java", [java, "-XX:-UsePerfData", "-Xmx32m", "-cp", classes, "Rounds"], 29),
        Script(folder, "node", [runtimes.node("22"), rounds / "rounds.js"], 27),
        Script(folder, "python", [runtimes.python(runtimes.DEBIAN_PYTHON), rounds / "rounds.py"],
               22),
        Script(folder, "ruby", [runtimes.ruby("3.1"), rounds / "rounds.rb"], 22),
        Script(folder, "php", [*php.command("8.2"), rounds / "rounds.php"], 24),
    ]
