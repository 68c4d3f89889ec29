"""Saves tests/fixtures/walks/NAME.walk for each name that starts with an argument, or for all."""
import contextlib
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from bench.measure import background
from harness import php, runtimes
from harness.daemon import PATIENCE
from harness.paths import BUILD, ROOT, TRACECTL, WORKLOADS

NOT_YET = 2


def hotspot(version: str) -> Callable[[], Sequence[object]]:
    """The frames in java.io are compiled, and the others interpreted."""
    flags = ["-Xcomp", "-XX:TieredStopAtLevel=1", "-XX:CompileCommand=quiet",
             "-XX:CompileCommand=compileonly,java.io.*::read*",
             "-XX:CompileCommand=compileonly,java.io.*::fill"]
    return lambda: runtimes.java(version, "pose", flags=flags)


def python(version: str) -> Callable[[], Sequence[object]]:
    return lambda: [runtimes.python(version), "-IS", "python_stacks.py", "pose"]


def node(version: str) -> Callable[[], Sequence[object]]:
    return lambda: [runtimes.node(version), "--allow-natives-syntax",
                    "--no-lazy-feedback-allocation", "--no-enable-lazy-source-positions",
                    "node_tiers.js"]


def php_pose(version: str) -> Callable[[], Sequence[object]]:
    return lambda: [*php.command(version), "php_stacks.php", "pose"]


def ruby(version: str) -> Callable[[], Sequence[object]]:
    return lambda: [runtimes.ruby(version), "--disable-gems", "ruby_stacks.rb", "pose"]


# Each command runs among copies of the workloads. It prints "ready", and then one of its threads
# sleeps, or reads its standard input, under the frames that tests/unit/test_walkers.c expects.
COMMANDS: dict[str, Callable[[], Sequence[object]]] = {
    **{f"hotspot-{version}": hotspot(version) for version in runtimes.JAVAS},
    **{f"python-{version}": python(version) for version in runtimes.PYTHONS},
    **{f"node-{version}": node(version) for version in runtimes.NODES},
    **{f"php-{version}": php_pose(version) for version in php.VERSIONS},
    **{f"ruby-{version}": ruby(version) for version in runtimes.RUBIES},
}


def resting_thread(pid: int) -> str | None:
    """One that reads a pipe, or else one that sleeps."""
    waits = {task.name: (task / "wchan").read_text()
             for task in Path(f"/proc/{pid}/task").iterdir()}
    return next((tid for word in ("pipe", "sleep") for tid in waits if word in waits[tid]), None)


def save(name: str) -> None:
    with background(*COMMANDS[name]()) as target:
        assert target.stdout and target.stdout.readline() == "ready\n"
        with background(TRACECTL, "record", "--pid", target.pid, "--clock", "wall", "-o",
                        f"{name}.trace", quiet=True) as recorder:
            deadline, status = time.monotonic() + PATIENCE, NOT_YET
            while status == NOT_YET and time.monotonic() < deadline:
                time.sleep(0.2)
                if tid := resting_thread(target.pid):
                    status = subprocess.call([BUILD / "tools/save_walk", str(recorder.pid),
                                              str(target.pid), tid,
                                              ROOT / f"tests/fixtures/walks/{name}.walk"])
            if status:
                sys.exit(f"{name} was not saved")


def main() -> None:
    # A script's path is saved with its frames, and should say nothing of this checkout.
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        shutil.copytree(WORKLOADS, scratch, dirs_exist_ok=True)
        for name in COMMANDS:
            if name.startswith(tuple(sys.argv[1:]) or ""):
                print(f"{name}:", flush=True)
                save(name)


if __name__ == "__main__":
    main()
