"""The interpreters that tests and benchmarks run, by version."""
from collections.abc import Sequence
from pathlib import Path

from harness import conda, workloads
from harness.debian import RELEASE
from harness.paths import tool

PYTHONS = ("3.10", "3.11", "3.12", "3.13", "3.13t", "3.14", "3.14t", "3.15")
NODES = ("20", "22", "24")
RUBIES = ("3.1", "3.2", "3.3", "3.4", "4.0")
# These are the machine's own, and all others are conda-forge's.
DEBIAN_PYTHON, DEBIAN_JAVA = {12: ("3.11", "17"), 13: ("3.13", "21")}[RELEASE]


def ruby(version: str) -> Path:
    """3.1 is Debian 12's. That of Debian 13 cannot be walked."""
    if version == "3.1" and RELEASE == 12:
        return Path(tool("ruby3.1"))
    return conda.prefix(f"ruby={version}") / "bin" / "ruby"


def python(version: str) -> Path:
    """A version such as 3.14t is the free-threaded build."""
    if version == DEBIAN_PYTHON:
        return Path(tool("python3"))
    build = "=*_cp" + version.replace(".", "") if version in ("3.13t", "3.14", "3.14t") else ""
    return conda.prefix(f"python={version.removesuffix('t')}{build}") / "bin" / "python3"


def node(version: str) -> Path:
    return conda.prefix(f"nodejs={version}") / "bin" / "node"


JAVAS = ("17", "21", "25")


def jdk(version: str) -> Path:
    """The folder of its programs."""
    if version == DEBIAN_JAVA:
        return Path(tool(f"/usr/lib/jvm/java-{version}-openjdk-amd64/bin/javac")).parent
    return conda.prefix(f"openjdk={version}", dependencies=False) / "lib" / "jvm" / "bin"


def java(version: str, *arguments: object, flags: Sequence[str] = ()) -> list[str]:
    """The command that runs JavaStacks.java. It leaves no file of counters in /tmp."""
    classes = workloads.build("JavaStacks.java", "--release", "17", compiler="javac")
    return [str(word) for word in (jdk(version) / "java", "-XX:-UsePerfData", *flags, "-cp",
                                   classes, "JavaStacks", *arguments)]
