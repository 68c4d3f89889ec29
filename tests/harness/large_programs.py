"""Stock programs with thousands of functions, as copies in the current folder.

Probes on the installed ones would slow everybody else who runs them. Run them with that folder as
LD_LIBRARY_PATH.
"""
import re
import shutil
import subprocess
from typing import NamedTuple

from harness import workloads
from harness.paths import WORKLOADS, tool


class Program(NamedTuple):
    command: list[str]
    options: list[str]  # that choose all of its functions


def cc1plus() -> Program:
    """Compiles for some seconds, and prints the assembly."""
    compiler = tool("g++")
    path = subprocess.check_output([compiler, "-print-prog-name=cc1plus"], text=True).strip()
    shutil.copy(path, "cc1plus")
    subprocess.check_call([compiler, "-E", WORKLOADS / "regex_user.cc", "-o", "regex_user.ii"])
    return Program(["./cc1plus", "-quiet", "-fpreprocessed", "-O2", "regex_user.ii", "-o", "-"],
                   ["-f", "*"])


def node() -> Program:
    """Runs a short script. Debian's build has nearly all of its code in a library."""
    program = Program(["./node", str(WORKLOADS / "short_script.js")], ["-f", "*"])
    shutil.copy(tool("node"), "node")
    libraries = subprocess.check_output(["ldd", tool("node")], text=True)
    for name, path in re.findall(r"(libnode\S*) => (/\S+)", libraries):
        shutil.copy(path, name)
        program.options.extend(["-f", "libnode:*"])
    return program


def sqlite(command: list[str]) -> Program:
    """A command of Debian's sqlite3, whose work is done in a library."""
    shutil.copy(workloads.SQLITE_LIBRARY, ".")
    return Program(command, ["-f", "libsqlite3:*"])
