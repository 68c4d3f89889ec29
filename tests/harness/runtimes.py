"""The interpreters that tests and benchmarks run, by version."""
from pathlib import Path

from harness import conda
from harness.paths import tool

PYTHONS = ("3.10", "3.11", "3.12", "3.13", "3.13t", "3.14", "3.14t", "3.15")
RUBIES = ("3.1", "3.2", "3.3", "3.4", "4.0")


def ruby(version: str) -> Path:
    """3.1 is Debian's."""
    if version == "3.1":
        return Path(tool("ruby3.1"))
    return conda.prefix(f"ruby={version}") / "bin" / "ruby"


def python(version: str) -> Path:
    """3.11 is Debian's. A version such as 3.14t is the free-threaded build."""
    if version == "3.11":
        return Path(tool("python3"))
    build = "=*_cp" + version.replace(".", "") if version in ("3.13t", "3.14", "3.14t") else ""
    return conda.prefix(f"python={version.removesuffix('t')}{build}") / "bin" / "python3"
