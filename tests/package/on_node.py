"""Our image as its DaemonSet has it, among real containerd's pods and real Docker's containers.

It changes the machine: only for the guest.

usage: on_node.py IMAGE_ARCHIVE APP_ARCHIVE CNI_PLUGINS
"""
import ctypes
import gzip
import json
import os
import sys
import threading
import time
import traceback
import urllib.parse
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

import yaml  # type: ignore[import]

from package import cri
from package.in_guest import run, wait_for

APP_IMAGE = "localhost/app:1"
WEB_1, WEB_2 = "web-5d9c7b8f6d-x2k4p", "web-5d9c7b8f6d-qq7zn"
CONTAINERD = """version = 2
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{image}"
cni.bin_dir = "{plugins}"
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"
options.SystemdCgroup = true
"""
NETWORK = {"cniVersion": "0.4.0", "name": "pods",
           "plugins": [{"type": "ptp", "ipam": {"type": "host-local", "subnet": "192.0.2.0/24"}}]}
DOCKER = {"data-root": "/srv/engine", "iptables": False, "bridge": "none"}
# An emulated CPU needs slow rates, and a test short waits. A rate in step with the 100 ms of a CPU
# limit could miss a pod every time.
EDITS = {"rotate = 1m": "rotate = 20s\nfrequency = 13", "0.0.0.0": "127.0.0.1", "#[push]": "[push]",
         "#url = http://pyroscope.monitoring": "url = http://127.0.0.1"}
REPLICAS = "[capture web]\ncontainer = shop/web/app\nfrequency = 11\n"
pushed: list[bytes] = []


class Receiver(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["Content-Length"]))
        pushed.append(urllib.parse.unquote_to_bytes(self.path) +
                      (gzip.decompress(body) if self.headers["Content-Encoding"] else body))
        self.send_response(200)
        self.send_header("Content-Type", self.headers["Content-Type"])
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, format: str, *arguments: Any) -> None:
        pass


def write(path: str, text: str) -> None:
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)


def start_app(namespace: str, pod: str) -> cri.Container:
    container = {"name": "app", "image": APP_IMAGE, "command": ["/steady"],
                 "resources": {"limits": {"cpu": "150m"}}, "securityContext": {"runAsUser": 4242}}
    return cri.run_pod(namespace, pod, {"hostNetwork": True, "containers": [container]}, {})


class Node:
    agent: cri.Container
    # Its one thread is in the network namespace of our pod.
    in_pod_network = ThreadPoolExecutor(1)

    def ask(self, *command: str) -> Any:
        return json.loads(self.agent.execute("tracectl", *command, "--json"))

    def seen(self, capture: str) -> set[tuple[str, ...]]:
        self.agent.execute("tracectl", "flush", capture)
        return {tuple(each[key] or "" for key in ("namespace", "pod", "container_name", "image"))
                for each in self.ask("info", "--capture", capture)["processes"]}

    def containerd_starts(self) -> None:
        write("/etc/containerd/config.toml",
              CONTAINERD.format(image=APP_IMAGE, plugins=sys.argv[3]))
        write("/etc/cni/net.d/pods.conflist", json.dumps(NETWORK))
        write("/etc/docker/daemon.json", json.dumps(DOCKER))
        # Their overlays cannot lie on the guest's own.
        for folder in "/var/lib/containerd", str(DOCKER["data-root"]):
            run(f"mkdir -p {folder} && mount -t tmpfs tmpfs {folder}")
        run("systemctl start containerd")
        for archive in sys.argv[1:3]:
            run(f"ctr --namespace k8s.io images import {archive}")

    def pods_start(self) -> None:
        start_app("shop", WEB_1)
        start_app("test", "db-0")

    def the_daemonset_runs(self) -> None:
        manifest = {each["kind"]: each for each in
                    yaml.safe_load_all(Path("packaging/kubernetes.yaml").read_text())}
        files, own = manifest["ConfigMap"]["data"], manifest["DaemonSet"]["metadata"]
        for old, new in EDITS.items():
            assert old in files["tracectld.conf"]
            files["tracectld.conf"] = files["tracectld.conf"].replace(old, new)
        files["tracectld.conf"] += REPLICAS
        self.agent = cri.run_pod(own["namespace"], f"{own['name']}-b8wmt",
                                 manifest["DaemonSet"]["spec"]["template"]["spec"],
                                 {manifest["ConfigMap"]["metadata"]["name"]: files})
        wait_for(lambda: "listens on" in self.agent.log.read_text(), "the daemon")
        pid = run("cat /run/containerd/*.v2.task/k8s.io/" + self.agent.id + "/init.pid")
        assert "Seccomp:\t2" in Path(f"/proc/{pid}/status").read_text()
        with open(f"/proc/{pid}/ns/net") as network:
            assert self.in_pod_network.submit(ctypes.CDLL(None).setns, network.fileno(),
                                              0).result() == 0
        server = self.in_pod_network.submit(ThreadingHTTPServer, ("127.0.0.1", 4040), Receiver)
        threading.Thread(target=server.result().serve_forever, daemon=True).start()
        wait_for(lambda: all(f"capture {name}: active" in self.agent.log.read_text()
                             for name in ("host", "web")), "the captures")

    def prometheus_is_served(self) -> None:
        connection = HTTPConnection("127.0.0.1", 9464)
        self.in_pod_network.submit(connection.connect).result()
        connection.request("GET", "/metrics")
        assert b'capture="host",state="active"} 1' in connection.getresponse().read()

    def a_later_replica_joins(self) -> None:
        start_app("shop", WEB_2)
        wait_for(lambda: self.seen("web") == {("shop", pod, "app", APP_IMAGE)
                                              for pod in (WEB_1, WEB_2)}, "both replicas")

    def pods_are_told_apart(self) -> None:
        for name in "shop/web/app", "test/db/app", "tracectl/tracectl/tracectld", cri.NODE_NAME:
            wait_for(lambda: any(name.encode() in body for body in pushed), f"a profile of {name}")
        assert ("test", "db-0", "app", APP_IMAGE) in self.seen("host")
        report = self.ask("report", "--capture", "host", "--container", "app", "--top", "0")
        assert {"steady_work", "main", "do_syscall_64"} <= {
            each["name"] for each in report["sampling"]["functions"]}

    def a_pod_is_probed(self) -> None:
        trace = "/var/lib/tracectl/calls.trace"
        self.agent.execute("tracectl", "record", "--pod", "test/db-0", "-f", "steady_work",
                           "--duration", "10s", "-o", trace)
        (row,) = self.ask("report", trace)["trace"]["functions"]
        assert row["name"] == "steady_work" and row["calls"] > 0

    def docker_is_named_and_renamed(self) -> None:
        run(f"systemctl start docker && docker load --input {sys.argv[2]}")
        run(f"docker run --detach --name blue --network none --cpus 0.2 {APP_IMAGE} /steady")
        wait_for(lambda: ("", "", "blue", APP_IMAGE) in self.seen("host"), "its name")
        run("docker rename blue green")
        wait_for(lambda: ("", "", "green", APP_IMAGE) in self.seen("host"), "its new name")

    def a_stop_is_clean(self) -> None:
        assert self.agent.stop() == 0
        assert "capture host: finalized" in self.agent.log.read_text()
        assert list(Path("/var/lib/tracectl").glob("host.*.trace"))


def main() -> None:
    assert "TRACECTL_GUEST" in os.environ, "this is only for the guest"
    node, failed = Node(), False
    needed = [node.containerd_starts, node.pods_start, node.the_daemonset_runs]
    for step in (*needed, node.prometheus_is_served, node.a_later_replica_joins,
                 node.pods_are_told_apart, node.a_pod_is_probed, node.docker_is_named_and_renamed,
                 node.a_stop_is_clean):
        try:
            step()
            print(f"ok at {time.monotonic():.0f} s:", step.__name__)
        except (AssertionError, OSError):
            # A boot is slow, so learn all that this one can tell.
            traceback.print_exc()
            failed = True
            if step in needed:
                break
    if hasattr(node, "agent"):
        print(node.agent.log.read_text())
    if failed:
        print(run("journalctl -o cat -u containerd -u docker | tail -n 20 | cut -c -400"))
    sys.exit(failed)


if __name__ == "__main__":
    main()
