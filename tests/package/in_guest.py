"""The package's life on a machine that runs systemd. It changes that machine: only for the guest.

usage: in_guest.py PACKAGE WORKLOAD
"""
import gzip
import json
import os
import shutil
import subprocess
import sys
import threading
import time
import traceback
from collections.abc import Callable
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from typing import Any

PATIENCE = 180
STATE = Path("/var/lib/tracectl")
DROP_IN = Path("/etc/tracectl/tracectld.conf.d/test.conf")
TEXTFILE = Path("/var/lib/prometheus/node-exporter/tracectl.prom")
WORKLOAD = "/usr/local/bin/steady"
TOKEN = "a-token-for-the-test"
# Slow rates, since an emulated CPU can do little else while it walks stacks.
CONFIGURATION = f"""
[capture host]
all = yes
frequency = 3
rotate = 5s
[capture app]
unit = app
frequency = 11
[push]
url = http://127.0.0.1:4040
token-file = token
[metrics]
textfile = {TEXTFILE}
interval = 5s
[daemon]
metrics-listen = 127.0.0.1:9464
"""
pushed: list[bytes] = []


class Ingest(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["Content-Length"]))
        is_ingest = self.path.startswith("/ingest?")
        if is_ingest and self.headers["Authorization"] == f"Bearer {TOKEN}":
            pushed.append(gzip.decompress(body))
        self.send_response(200 if is_ingest else 404)
        self.end_headers()

    def log_message(self, format: str, *arguments: Any) -> None:
        pass


def run(line: str, status: int = 0) -> str:
    result = subprocess.run(line, shell=True, capture_output=True, text=True, cwd="/tmp")
    assert result.returncode == status, result
    return result.stdout.strip()


def wait_for(condition: Callable[[], object], what: str) -> None:
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(1)


def service(key: str, unit: str = "tracectld") -> str:
    return run(f"systemctl show --value -p {key} {unit}")


def status(name: str) -> Any:
    return json.loads(run(f"tracectl status {name} --json"))


def wait_for_events(name: str, count: int = 10) -> None:
    wait_for(lambda: status(name)["events"]["recorded"] >= count, f"events of {name}")


def tracing_programs() -> list[Any]:
    """All but systemd's own, which filter devices and packets."""
    return [program for program in json.loads(run("bpftool -j prog"))
            if not program["type"].startswith("cgroup") and program["type"] != "lsm"]


def install() -> None:
    TEXTFILE.parent.mkdir(parents=True)
    shutil.copy(sys.argv[2], WORKLOAD)
    run(f"dpkg -i {sys.argv[1]}")
    assert run("stat -c '%a %U %G' /run/tracectl/tracectld.sock") == "660 root tracectl"
    assert run("systemd-analyze verify --man=no tracectld.service 2>&1") == ""
    print(run("systemd-analyze security tracectld").splitlines()[-1])


def a_reload_starts_profiling() -> None:
    """Straight after the installation, as in the recipe."""
    DROP_IN.write_text("[capture first]\nall = yes\nfrequency = 3\nrotate = 1m\n"
                       f"[metrics]\ntextfile = {TEXTFILE}\n")
    run("tracectld --check-config && systemctl reload tracectld")
    wait_for(lambda: list(STATE.glob("first.*.trace")), "the first file")


def a_deleted_state_folder_comes_back() -> None:
    shutil.rmtree(STATE)
    wait_for(lambda: list(STATE.glob("first.*.trace")), "a file in the new folder")


def metrics_tell_of_a_refused_reload_and_a_stop() -> None:
    DROP_IN.write_text("[capture first]\nrotate = often\n")
    run("systemctl reload tracectld", status=1)
    wait_for(lambda: "reload_successful 0" in TEXTFILE.read_text(), "the reload to show")
    run("systemctl stop tracectld.service")
    DROP_IN.unlink()
    assert "tracectl_running 0" in TEXTFILE.read_text()
    assert 'state="active"' not in TEXTFILE.read_text()


def socket_starts_the_daemon() -> None:
    assert service("ActiveState") == "inactive"
    assert json.loads(run("tracectl list --json")) == []
    assert service("ActiveState") == "active"


def configured_capture_rotates_and_pushes() -> None:
    threading.Thread(target=HTTPServer(("127.0.0.1", 4040), Ingest).serve_forever,
                     daemon=True).start()
    Path("/etc/tracectl/token").write_text(TOKEN + "\n")
    override = Path("/etc/systemd/system/tracectld.service.d/token.conf")
    override.parent.mkdir()
    override.write_text("[Service]\nLoadCredential=token:/etc/tracectl/token\n")
    run("systemctl daemon-reload && systemctl restart tracectld")
    DROP_IN.write_text(CONFIGURATION)
    run("systemctl reload tracectld")
    wait_for(lambda: len(list(STATE.glob("host.*.trace"))) >= 2 and pushed, "rotation and a push")
    wait_for(lambda: TEXTFILE.exists() and '"host"' in TEXTFILE.read_text(), "the metrics")
    scrape = HTTPConnection("127.0.0.1", 9464)
    scrape.request("GET", "/metrics")
    assert b'capture="host"' in scrape.getresponse().read()


def unit_is_waited_for() -> None:
    assert status("app")["state"] == "delayed"
    run(f"systemd-run --unit app {WORKLOAD}")
    wait_for_events("app", 30)
    wait_for(lambda: any(b"steady_work" in body for body in pushed), "the unit's profile")
    run("tracectl flush app")
    functions = json.loads(run("tracectl report --capture app --json"))["sampling"]["functions"]
    assert {"steady_work", "do_syscall_64"} <= {function["name"] for function in functions}


def probes_work_in_the_sandbox() -> None:
    for mode in "trace", "coverage":
        run(f"tracectl start --unit app --name {mode} --mode {mode} -f '*_work' -o /root/{mode}")
        wait_for_events(mode, 1)
        run(f"tracectl stop {mode}")
        assert "steady_work" in run(f"tracectl report /root/{mode} --json")


def the_group_grants_access() -> None:
    stranger = "setpriv --reuid 4242 --regid 4242 --clear-groups"
    member = "setpriv --reuid 4242 --regid 4242 --groups tracectl"
    run(f"systemd-run --unit own {stranger} {WORKLOAD}")
    own = service("MainPID", "own")
    wait_for(lambda: os.readlink(f"/proc/{own}/exe") == WORKLOAD, "the user's program")
    run(f"{stranger} tracectl list", status=1)
    run(f"{member} tracectl start --pid {service('MainPID', 'app')}", status=1)
    run(f"{member} tracectl start --pid {own} --name own --frequency 19")
    wait_for_events("own", 30)
    run(f"{member} tracectl stop own && systemctl stop own")
    assert "steady_work" in run(f"{member} tracectl report {STATE}/user-4242/own.trace")
    for event in "start", "refusal":
        assert "uid 4242" in run(f"journalctl TRACECTL_EVENT={event} TRACECTL_CLIENT_UID=4242")
    assert TOKEN not in run("journalctl -u tracectld")


def killed_daemon_resumes() -> None:
    killed, app = service("MainPID"), service("MainPID", "app")
    run(f"kill -KILL {killed}")
    wait_for(lambda: service("MainPID") not in (killed, "0"), "the restart")
    wait_for_events("app")
    before = len(pushed)
    wait_for(lambda: len(pushed) > before + 1, "more pushes")
    assert (service("NRestarts"), service("MainPID", "app")) == ("1", app)
    assert status("host")["state"] == "active"


def removal_leaves_nothing_loaded() -> None:
    assert tracing_programs()
    run("dpkg --purge tracectl")
    assert service("ActiveState") == "inactive"
    wait_for(lambda: not tracing_programs(), "the kernel to free the programs")
    assert Path("/sys/kernel/tracing/uprobe_events").read_text() == ""
    assert not Path("/run/tracectl/tracectld.sock").exists()
    assert (STATE / "app.trace").exists()


def main() -> None:
    assert "TRACECTL_GUEST" in os.environ, "this is only for the guest"
    failed = False
    try:
        for step in (install, a_reload_starts_profiling, a_deleted_state_folder_comes_back,
                     metrics_tell_of_a_refused_reload_and_a_stop, socket_starts_the_daemon,
                     configured_capture_rotates_and_pushes,
                     unit_is_waited_for, probes_work_in_the_sandbox, the_group_grants_access,
                     killed_daemon_resumes, removal_leaves_nothing_loaded):
            try:
                step()
                print("ok:", step.__name__)
            except AssertionError:
                # A boot is slow, so learn all that this one can tell.
                traceback.print_exc()
                failed = True
    finally:
        print(run("journalctl -o cat -u tracectld | grep -v ': wrote ' | tail -n 60"))
    sys.exit(failed)


if __name__ == "__main__":
    main()
