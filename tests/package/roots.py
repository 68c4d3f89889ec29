"""Minimal Debian systems, in which a package that we forgot to ask for is missed."""
import contextlib
import hashlib
import json
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness.debian import MIRROR, RELEASE, output_of
from harness.paths import CACHE, filling, tool

SUITES = {12: "bookworm", 13: "trixie"}
BUSY = "awk 'BEGIN { for (i = 0; i < 2e7; i++) sum += i }'"


def minimal(*packages: str, release: int = RELEASE) -> Path:
    """Debian's essential packages, apt, and these. It is cached, so change only a copy."""
    wanted = ",".join(sorted(set(packages)))
    folder = CACHE / f"debian-{release}-root-{hashlib.sha256(wanted.encode()).hexdigest()[:12]}"
    with filling(folder) as needed:
        if needed:
            include = [f"--include={wanted}"] if wanted else []
            output_of(tool("debootstrap"), "--variant=minbase", *include, SUITES[release],
                      folder, f"{MIRROR}/debian")
    return folder


@dataclass(frozen=True)
class Root:
    folder: Path
    release: int = RELEASE

    def run(self, script: str, user: str = "root") -> str:
        """Runs a script in the user's home; it must succeed. All its output is shown as well."""
        command = ["unshare", "--mount", str(Path(__file__).with_name("enter-root")),
                   str(self.folder), "runuser", "--login", user, "--command", f"set -e\n{script}"]
        lines = []
        with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE,
                              stderr=subprocess.STDOUT, errors="replace") as process:
            for line in process.stdout or ():
                print(line, end="", flush=True)
                lines.append(line)
        assert process.returncode == 0, script
        return "".join(lines)

    def install(self, *packages: str) -> None:
        self.run("apt-get update -qq; DEBIAN_FRONTEND=noninteractive "
                 f"apt-get install -qq --no-install-recommends {' '.join(packages)}")


@contextlib.contextmanager
def scratch(release: int = RELEASE) -> Iterator[Root]:
    """A bare root to change at will. No package can start a service in it."""
    # It takes gigabytes, and /tmp may be in memory.
    with tempfile.TemporaryDirectory(prefix="tracectl-root-", dir="/var/tmp") as parent:
        folder = Path(parent) / "root"
        output_of("cp", "--archive", minimal(release=release), folder)
        for name in "resolv.conf", "hosts":
            shutil.copy(f"/etc/{name}", folder / "etc")
        (folder / "etc/dpkg/dpkg.cfg.d/scratch").write_text("force-unsafe-io\n")
        (folder / "usr/sbin/policy-rc.d").write_text("#!/bin/sh\nexit 101\n")
        (folder / "usr/sbin/policy-rc.d").chmod(0o755)
        yield Root(folder, release)


def assert_tracectl_works(root: Root) -> None:
    """The installed programs sample, time calls and export, alone and through the daemon."""
    def report(trace: str) -> Any:
        root.run(f"tracectl report {trace} --json >report")
        return json.loads((root.folder / "root/report").read_text())

    def assert_sampled(trace: str) -> None:
        functions = report(trace)["sampling"]["functions"]
        assert "__libc_start_main" in [function["name"] for function in functions]

    root.run(f"tracectl record -o alone.trace -- {BUSY}")
    assert_sampled("alone.trace")
    for name in "flamegraph", "perfetto", "pprof", "folded", "jsonl":
        root.run(f"tracectl export alone.trace --format {name} -o {name}; test -s {name}")

    root.run("tracectl record -o calls.trace -f libc:fork -- bash -c '(:); (:); (:)'")
    (row,) = report("calls.trace")["trace"]["functions"]
    assert row["calls"] == 3

    root.run(f"""
        tracectld 2>log &
        daemon=$!
        trap 'kill $daemon; wait $daemon; cat log' EXIT
        until grep -qs 'listens on' log; do kill -0 $daemon; sleep 0.1; done
        tracectl start --pid $$ --name shell
        {BUSY}
        tracectl stop shell""")
    assert_sampled("--capture shell")
