"""Where things are."""
import contextlib
import fcntl
import os
import shutil
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("TRACECTL_BUILD", ROOT / "build")).resolve()
TRACECTL = BUILD / "tracectl"
TRACECTLD = BUILD / "tracectld"
WORKLOADS = ROOT / "tests" / "workloads"
# Downloads, kept outside the checkout so that they outlive `make clean` and serve every clone.
CACHE = Path(os.environ.get("TRACECTL_CACHE")
             or Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "tracectl")


class Unavailable(Exception):
    """This machine lacks something that a test or a benchmark needs."""


def tool(name: str) -> str:
    """The path of a program. Debian's own comes before any other on PATH."""
    path = shutil.which(name, path="/usr/bin:/usr/sbin:" + os.environ["PATH"])
    if not path:
        raise Unavailable(f"{name} is not installed")
    return path


@contextlib.contextmanager
def locked(path: Path) -> Iterator[None]:
    """Keeps out every other thread and process that would make or change `path`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with open(f"{path}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


@contextlib.contextmanager
def filling(folder: Path) -> Iterator[bool]:
    """Locks a folder of the cache, and says whether it is yet to be made; it is absent if so.

    The folder counts as made only once the block has ended without an exception.
    """
    done = folder / ".complete"
    if done.exists():
        yield False
        return
    with locked(folder):
        needed = not done.exists()
        if needed:
            shutil.rmtree(folder, ignore_errors=True)
        yield needed
        done.touch()
