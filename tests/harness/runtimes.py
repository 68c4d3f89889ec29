"""The interpreters that tests and benchmarks run, by version."""
import shlex
from collections.abc import Sequence
from pathlib import Path

from harness import conda, debian, workloads
from harness.debian import RELEASE
from harness.paths import CACHE, filling, tool

PYTHONS = ("3.10", "3.11", "3.12", "3.13", "3.13t", "3.14", "3.14t", "3.15")
NODES = ("20", "22", "24")
RUBIES = ("3.1", "3.2", "3.3", "3.3-cet", "3.4", "4.0")
# These are the machine's own, and all others are conda-forge's.
DEBIAN_PYTHON, DEBIAN_JAVA = {12: ("3.11", "17"), 13: ("3.13", "21")}[RELEASE]


def _ruby_of_debian_13() -> Path:
    """A script that runs it with its own C library."""
    root = debian.unpacked("trixie-backports", "ruby3.3", "libruby3.3", "libc6", "libcrypt1",
                           "libgmp10", "zlib1g")
    libraries, folder = root / "usr/lib/x86_64-linux-gnu", CACHE / "ruby-3.3-cet"
    with filling(folder) as needed:
        if needed:
            folder.mkdir()
            (folder / "ruby").write_text("#!/bin/sh\nexec " + shlex.join(map(str, [
                libraries / "ld-linux-x86-64.so.2", "--library-path", libraries,
                root / "usr/bin/ruby3.3", "-I", root / "usr/lib/ruby/3.3.0",
                "-I", libraries / "ruby/3.3.0", "--disable-gems"])) + ' "$@"\n')
            (folder / "ruby").chmod(0o755)
    return folder / "ruby"


def ruby(version: str) -> Path:
    """3.1 is Debian 12's. 3.3-cet is Debian 13's, which uses the C library's setjmp()."""
    if version == "3.3-cet":
        return _ruby_of_debian_13()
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
