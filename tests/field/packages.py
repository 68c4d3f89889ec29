"""Private copies of Debian's packages.

Installing a server's package would start it and enable its service, so the packages are only
unpacked. The libraries that they link are installed, by the `field` lines of
packaging/dependencies.txt.
"""
import shutil
from pathlib import Path

from harness.debian import unpacked


def cached(names: tuple[str, ...]) -> Path:
    """The folder in which those packages are unpacked together, on first use."""
    return unpacked("bookworm", *names)


def copy(names: tuple[str, ...], root: Path) -> None:
    """Copies the packages' files to `root`, where a probe on them slows nobody else."""
    unused = shutil.ignore_patterns("bitcode", "doc", "locale", "man")
    shutil.copytree(cached(names) / "usr", root / "usr", symlinks=True, ignore=unused,
                    dirs_exist_ok=True)
