"""Private copies of Debian's packages.

Installing a server's package would start it and enable its service, so the packages are only
unpacked. The libraries that they link are installed, by the `field` lines of
packaging/dependencies.txt.
"""
import shutil
import sys
import tempfile
from pathlib import Path

from harness.debian import Archive
from harness.paths import CACHE, Unavailable, filling, tool


def cached(names: tuple[str, ...]) -> Path:
    """The folder in which those packages are unpacked together, on first use."""
    folder = CACHE / "field" / "+".join(names)
    with filling(folder) as needed:
        if needed:
            tool("apt-get")
            print(f"Downloading {', '.join(names)} into {folder}", file=sys.stderr)
            try:
                with tempfile.TemporaryDirectory() as scratch:
                    Archive("bookworm", Path(scratch)).unpack(set(names), folder)
            except RuntimeError as error:
                raise Unavailable(f"cannot download {', '.join(names)}: {error}") from error
    return folder


def copy(names: tuple[str, ...], root: Path) -> None:
    """Copies the packages' files to `root`, where a probe on them slows nobody else."""
    unused = shutil.ignore_patterns("bitcode", "doc", "locale", "man")
    shutil.copytree(cached(names) / "usr", root / "usr", symlinks=True, ignore=unused,
                    dirs_exist_ok=True)
