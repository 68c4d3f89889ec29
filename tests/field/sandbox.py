"""A folder and a cgroup for the programs of one test, neither of which outlives it."""
import contextlib
import os
import pwd
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from field import packages
from harness import cgroups
from harness.daemon import PATIENCE
from harness.paths import tool

LOOPBACK = "127.0.0.1"
USER = pwd.getpwnam("nobody")


def free_port() -> int:
    with socket.create_server((LOOPBACK, 0)) as listener:
        return int(listener.getsockname()[1])


@dataclass
class Background:
    """A program that runs beside the test, with its children in a cgroup of their own."""
    process: subprocess.Popen[bytes]
    cgroup: Path
    log_file: Path

    def log(self) -> str:
        """What it has written to its standard output and error."""
        return self.log_file.read_text(errors="replace")

    def wait_until(self, condition: Callable[[], object], what: str) -> None:
        deadline = time.monotonic() + PATIENCE
        while not condition():
            assert self.process.poll() is None, f"it ended before {what}:\n{self.log()}"
            assert time.monotonic() < deadline, f"gave up waiting for {what}:\n{self.log()}"
            time.sleep(0.02)

    def stop(self) -> None:
        """Sends SIGTERM. The program must still be running, and must then end without an error."""
        assert self.process.poll() is None, f"it has ended by itself:\n{self.log()}"
        self.process.terminate()
        assert self.process.wait(PATIENCE) == 0, self.log()


class Sandbox:
    """Programs run in `folder`, as nobody, with `environment` and nothing of the test's own."""

    def __init__(self, folder: Path, cgroup: Path, cleanup: contextlib.ExitStack) -> None:
        self.folder = folder
        self.environment = {"PATH": "/usr/bin:/bin", "LC_ALL": "C", "HOME": str(folder),
                            "TMPDIR": str(folder)}
        self._cgroup = cgroup
        self._cleanup = cleanup

    def unpack(self, *names: str) -> Path:
        """Returns the folder that stands for / to the files of these Debian packages."""
        packages.copy(names, self.folder / "root")
        return self.folder / "root"

    def run(self, *command: object, as_root: bool = False) -> str:
        """Runs a command, which must succeed, and returns its standard output."""
        result = subprocess.run(self._wrap(command, self._new_cgroup(command), as_root),
                                cwd=self.folder, env=self.environment, stdin=subprocess.DEVNULL,
                                capture_output=True, text=True, timeout=PATIENCE)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    def start(self, *command: object, as_root: bool = False) -> Background:
        """Starts a program that stays in the foreground and ends on SIGTERM, as servers can."""
        cgroup = self._new_cgroup(command)
        log_file = self.folder / f"{cgroup.name}.log"
        with log_file.open("ab") as log:
            process = subprocess.Popen(self._wrap(command, cgroup, as_root), cwd=self.folder,
                                       env=self.environment, stdin=subprocess.DEVNULL, stdout=log,
                                       stderr=log)
        self._cleanup.callback(_end, process)
        return Background(process, cgroup, log_file)

    def _new_cgroup(self, command: tuple[object, ...]) -> Path:
        cgroup = Path(tempfile.mkdtemp(prefix=f"{Path(str(command[0])).name}-", dir=self._cgroup))
        cgroup.chmod(0o755)
        return cgroup

    @staticmethod
    def _wrap(command: tuple[object, ...], cgroup: Path, as_root: bool) -> list[str]:
        """With the parent-death signal, a program ends even if the tests are killed outright."""
        user = [] if as_root else [f"--reuid={USER.pw_uid}", f"--regid={USER.pw_gid}",
                                   "--clear-groups"]
        return ["sh", "-c", 'echo $$ >"$0/cgroup.procs" && exec "$@"', str(cgroup),
                tool("setpriv"), "--pdeathsig=TERM", *user, *map(str, command)]


def _end(process: subprocess.Popen[bytes]) -> None:
    """Asks first, since a server that is killed can leave shared memory behind."""
    process.terminate()
    with contextlib.suppress(subprocess.TimeoutExpired):
        process.wait(10)
    process.kill()
    process.wait()


@contextlib.contextmanager
def scratch() -> Iterator[Sandbox]:
    with contextlib.ExitStack() as cleanup:
        # Not in TMPDIR, which may be closed to other users or mounted noexec.
        folder = cleanup.enter_context(
            tempfile.TemporaryDirectory(prefix="tracectl-field-", dir="/var/tmp"))
        os.chown(folder, USER.pw_uid, USER.pw_gid)
        yield Sandbox(Path(folder), cleanup.enter_context(cgroups.scratch()), cleanup)
