"""Cgroups of our own."""
import contextlib
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from harness.paths import Unavailable


def hierarchy() -> Path:
    """Where cgroup v2 is mounted."""
    for line in Path("/proc/mounts").read_text().splitlines():
        if line.split()[2] == "cgroup2":
            return Path(line.split()[1])
    raise Unavailable("cgroup v2 is not mounted")


@contextlib.contextmanager
def scratch() -> Iterator[Path]:
    """The folder of a new, empty v2 cgroup. Whatever is in or below it is killed at the end."""
    folder = Path(tempfile.mkdtemp(prefix="tracectl-test-", dir=hierarchy()))
    folder.chmod(0o755)
    try:
        yield folder
    finally:
        (folder / "cgroup.kill").write_text("1")
        deadline = time.monotonic() + 120
        while "populated 1" in (folder / "cgroup.events").read_text():
            assert time.monotonic() < deadline, f"{folder} does not empty"
            time.sleep(0.02)
        for events in sorted(folder.rglob("cgroup.events"), key=lambda path: -len(path.parts)):
            events.parent.rmdir()
