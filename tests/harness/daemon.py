"""A private tracectld, for tests, benchmarks and the stress program."""
import json
import re
import shutil
import signal
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

from harness import descriptors
from harness.paths import TRACECTL, TRACECTLD

# In seconds: an upper bound for anything to happen, never a measure of speed.
PATIENCE = 120


class Daemon:
    """Its socket, state folder, configuration and log are in a folder of its own."""

    def __init__(self, config: str = "", program: Path = TRACECTLD) -> None:
        # Short, since a socket's path must be, and open to the users whom some tests act as.
        self.folder = Path(tempfile.mkdtemp(prefix="tracectld-"))
        self.folder.chmod(0o755)
        self.socket = self.folder / "socket"
        self.state = self.folder / "state"
        self.config = self.folder / "tracectld.conf"
        self.config.write_text(config)
        self.command = [str(program), "--socket", str(self.socket), "--state-dir",
                        str(self.state), "--config", str(self.config)]
        self.start()

    def start(self) -> None:
        """Also starts it again, on the same folder, after it has ended."""
        with open(self.folder / "log", "a") as log:
            before = self.log().count("listens on")
            self.process = subprocess.Popen(self.command, stdin=subprocess.DEVNULL, stderr=log)
        self.pid = self.process.pid
        self.wait_for_log("listens on", before + 1)

    def log(self) -> str:
        return (self.folder / "log").read_text(errors="replace")

    def wait_for_log(self, text: str, count: int = 1) -> None:
        deadline = time.monotonic() + PATIENCE
        while self.log().count(text) < count:
            assert self.process.poll() is None and time.monotonic() < deadline, self.log()
            time.sleep(0.01)

    def reload(self, config: str) -> None:
        """Returns once the daemon has taken the new text, or has refused it."""
        before = self.log().count("reload")
        self.config.write_text(config)
        self.process.send_signal(signal.SIGHUP)
        self.wait_for_log("reload", before + 1)

    def ctl(self, *arguments: object) -> str:
        """The output of a tracectl command, which must succeed."""
        result = subprocess.run([TRACECTL, *map(str, arguments), "--socket", self.socket],
                                capture_output=True, text=True, timeout=PATIENCE)
        assert result.returncode == 0, result.stderr
        return result.stdout

    def status(self, name: str) -> Any:
        return json.loads(self.ctl("status", name, "--json"))

    def descriptors(self) -> list[str]:
        """What each of its descriptors refers to."""
        return list(descriptors.links(self.pid).values())

    def attachments(self) -> list[str]:
        """The BPF links and the perf events that it holds."""
        return [link for link in self.descriptors() if re.search("bpf.link|perf_event", link)]

    def bpf_objects(self) -> set[tuple[str, int]]:
        """Each "prog", "map" and "link" that it holds, with its id. Some may be on standby."""
        return {(kind, int(fields[f"{kind}_id"])) for fields in descriptors.details(self.pid)
                for kind in ("prog", "map", "link") if f"{kind}_id" in fields}

    def figure(self, name: str) -> int:
        """A number of /proc/PID/status, such as VmRSS (in KiB) or Threads."""
        lines = Path(f"/proc/{self.pid}/status").read_text().splitlines()
        return next(int(line.split()[1]) for line in lines if line.startswith(name + ":"))

    def terminate(self) -> int:
        self.process.terminate()
        return self.process.wait(PATIENCE)

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    def __enter__(self) -> "Daemon":
        return self

    def __exit__(self, *exception: object) -> None:
        """Unless somebody killed it, it must still end well."""
        try:
            assert self.terminate() in (0, -signal.SIGKILL), self.log()
        finally:
            self.kill()
            shutil.rmtree(self.folder)
