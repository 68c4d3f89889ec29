"""The programs that tests and benchmarks trace."""
import hashlib
import json
import os
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

from harness.paths import ROOT, WORKLOADS, locked, tool

# A guest is too slow to compile. It leaves NAME.request here, and the host answers in NAME.reply.
GUEST_MAILBOX = Path("/run/out")
SQLITE_LIBRARY = Path("/usr/lib/x86_64-linux-gnu/libsqlite3.so.0")


class BuildFailed(Exception):
    """The message is the compiler's."""


def build(source: str, *flags: object, compiler: str | None = None,
          name: str | None = None) -> Path:
    """Compiles a file of tests/workloads, optimised, without frame pointers, once per content."""
    path = WORKLOADS / source
    compiler = compiler or ("g++" if path.suffix == ".cc" else "gcc")
    words = [str(flag) for flag in flags]
    sources = [path, *(Path(word) for word in words if word.startswith(f"{WORKLOADS}/"))]
    text = b"".join(file.read_bytes() for file in [*sources, *sorted(path.parent.glob("*.h"))])
    key = hashlib.sha256(repr((compiler, words)).encode() + text).hexdigest()[:16]
    output = ROOT / "build" / "workloads" / key / (name or path.stem)
    if output.exists():
        return output
    if "TRACECTL_GUEST" in os.environ:
        _ask_host(key, {"source": source, "flags": words, "compiler": compiler, "name": name})
        return output
    # A file that is there may be running or probed, so it is never replaced or touched again.
    with locked(output), tempfile.TemporaryDirectory(dir=output.parent) as scratch:
        if output.exists():
            return output
        partial = Path(scratch) / output.name
        classes = Path(scratch) / "classes"
        arguments = (["-encoding", "UTF-8", "-d", str(classes), str(path), *words]
                     if compiler == "javac" else
                     ["-O2", "-fomit-frame-pointer", "-pthread", "-D_GNU_SOURCE", str(path),
                      *words, "-o", str(partial)])
        result = subprocess.run([tool(compiler), *arguments], capture_output=True, text=True)
        if result.returncode:
            raise BuildFailed(result.stderr)
        if compiler == "javac":
            partial = Path(shutil.make_archive(str(partial), "zip", classes))
        partial.rename(output)
    return output


def _post(path: Path, text: str) -> None:
    path.with_suffix(".partial").write_text(text)
    path.with_suffix(".partial").rename(path)


def _ask_host(key: str, request: dict[str, object]) -> None:
    _post(GUEST_MAILBOX / f"{key}.request", json.dumps(request))
    reply = GUEST_MAILBOX / f"{key}.reply"
    while not reply.exists():
        time.sleep(0.1)
    failure = reply.read_text()
    reply.unlink()
    if failure:
        raise BuildFailed(failure)


def answer_guest(mailbox: Path) -> None:
    """Builds what a guest has asked for. `mailbox` is the host's side of GUEST_MAILBOX."""
    for path in mailbox.glob("*.request"):
        request = json.loads(path.read_text())
        path.unlink()
        failure = ""
        try:
            build(request["source"], *request["flags"], compiler=request["compiler"],
                  name=request["name"])
        except Exception as error:
            failure = f"on the host: {error}"
        _post(path.with_suffix(".reply"), failure)


def sqlite_query(rows: int) -> list[str]:
    """A command that keeps Debian's sqlite3 busy, in constant memory, for a number of rows."""
    return [tool("sqlite3"), ":memory:", f".parameter set :rows {rows}",
            f".read '{WORKLOADS / 'query.sql'}'"]
