"""Pods and Docker's containers, with the cgroups and files of their runtimes reproduced.

tests/package/test_kubernetes.py has the real runtimes.
"""
import json
import os
import uuid
from pathlib import Path

import pytest

import support
from captures import steady, wait_for_events
from sampled import go, recording, shapes, waiting

pytestmark = pytest.mark.in_turn

WEB_1, WEB_2, WEB_3 = (f"web-5d9c7b8f6d-{suffix}" for suffix in ("x2k4p", "qq7zn", "b8wmt"))


class Node:
    def __init__(self, cgroup):
        self.cgroup, self.root, self.uids = cgroup, Path("host").resolve(), {}

    def write(self, path, state):
        path = self.root / path
        path.parent.mkdir(parents=True, exist_ok=True)
        Path("new").write_text(json.dumps(state))
        Path("new").replace(path)

    def enter(self, folder, process):
        (self.cgroup / folder).mkdir(parents=True)
        (self.cgroup / folder / "cgroup.procs").write_text(str(process.pid))
        return process

    def in_pod(self, title, process, layout="pod{uid}/{id}"):
        """As k3s does."""
        namespace, pod, name = title.split("/")
        uid, id = self.uids.setdefault((namespace, pod), uuid.uuid4()), os.urandom(32).hex()
        notes = {"sandbox-namespace": namespace, "sandbox-name": pod, "container-name": name,
                 "image-name": f"{name}:1"}
        self.write(f"run/k3s/containerd/io.containerd.runtime.v2.task/k8s.io/{id}/config.json",
                   {"annotations": {f"io.kubernetes.cri.{key}": notes[key] for key in notes}})
        return self.enter(layout.format(uid=uid, id=id), process)

    def name_in_docker(self, id, name):
        self.write(f"srv/docker/containers/{id}/config.v2.json", {"Name": f"/{name}"})

    def in_docker(self, name, process):
        id = os.urandom(32).hex()
        self.write(f"run/containerd/io.containerd.runtime.v2.task/moby/{id}/config.json",
                   {"mounts": [{"destination": "/etc/hostname",
                                "source": f"/srv/docker/containers/{id}/hostname"}]})
        self.name_in_docker(id, name)
        self.enter(f"docker-{id}.scope", process)
        return id


@pytest.fixture
def node(cgroup, monkeypatch):
    node = Node(cgroup)
    monkeypatch.setenv("TRACECTL_HOST_ROOT", str(node.root))
    monkeypatch.setenv("TRACECTL_HOST_NAME", "node-7")
    return node


def titles(*source):
    return {each["pid"]: "/".join(each[key] or "" for key in ("namespace", "pod", "container_name"))
            for each in support.query("info", *source)["processes"]}


def titles_so_far(daemon, name):
    daemon.ctl("flush", name)
    return titles("--capture", name)


@pytest.mark.parametrize("target, expected", [
    (["--pod", WEB_1], [0, 1]),
    (["--pod", "shop/web"], [0, 1]),
    (["--pod", "test/db-0"], [3]),
    (["--container", f"shop/{WEB_1}/app"], [0]),
    (["--container", "shop/db/app"], [2]),
    (["--container", "proxy"], [1]),
    (["--container", f"k8s_app_db-0_test_{uuid.UUID(int=1)}_0"], [3]),
])
def test_a_pod_or_one_of_its_containers_is_a_target(node, spawn, target, expected):
    names = [f"shop/{WEB_1}/app", f"shop/{WEB_1}/proxy", "shop/db-0/app", "test/db-0/app"]
    processes = [node.in_pod(name, waiting(spawn, shapes(), "leaf", 30, "wait")) for name in names]
    with recording(*target):
        for process in processes:
            go(process)
    assert titles("tracectl.trace") == {processes[i].pid: names[i] for i in expected}
    assert titles("tracectl.trace", *target) == titles("tracectl.trace")
    info = support.query("info", "tracectl.trace")
    assert info["host"] == "node-7"
    assert all(each["image"] == f"{each['container_name']}:1" for each in info["processes"])


def test_a_name_that_means_several_or_none_is_refused_with_the_choices(node, spawn):
    def refusal(*target):
        return support.tracectl("record", *target, status=1).stderr

    for name in "shop/db-0/app", "test/db-0/app":
        node.in_pod(name, spawn("sleep", "600"))
    for name in "shop/flat/a", "shop/flat/b":
        node.in_pod(name, spawn("sleep", "600"), layout="kubepods-pod{uid}.slice:cri:{id}")
    assert "shop/db-0/app or test/db-0/app" in refusal("--container", "app")
    assert "shop/db-0 or test/db-0" in refusal("--pod", "db-0")
    assert "--container shop/flat/" in refusal("--pod", "flat")
    for name in "shop/d", "shop/", "other/db-0":
        assert f"no pod {name} is running" in refusal("--pod", name)


@pytest.mark.parametrize("target, others", [
    ("container = app", ["shop/db-0/app"]),
    ("container = shop/web/app", []),
    ("pod = web", [f"shop/{WEB_1}/proxy"]),
])
def test_a_configured_capture_takes_every_replica(node, spawn, start_daemon, target, others):
    def start(*names):
        running.update({name: node.in_pod(name, steady(spawn)) for name in names})

    def wait_until_it_has(*names):
        wanted = {running[name].pid: name for name in (*names, *others)}
        support.wait_for(lambda: titles_so_far(daemon, "x") == wanted, f"samples of {wanted}")

    running = {}
    first, second, late = (f"shop/{pod}/app" for pod in (WEB_1, WEB_2, WEB_3))
    start(first, second, "shop/db-0/app", f"shop/{WEB_1}/proxy")
    daemon = start_daemon(f"[capture x]\n{target}\n")
    wait_for_events(daemon, "x", 1)
    wait_until_it_has(first, second)
    running[first].kill()
    start(late)
    wait_until_it_has(first, second, late)
    assert daemon.status("x")["events"]["lost"] == 0

    for process in running.values():
        process.kill()
    daemon.wait_for_log("waits for its target")


def test_a_replica_that_joins_idle_ones_is_sampled(node, spawn, start_daemon):
    node.in_pod(f"shop/{WEB_1}/app", spawn("sleep", 1000))
    daemon = start_daemon("[capture x]\ncontainer = app\n")
    daemon.wait_for_log("capture x: active")
    # An event on each CPU for the mappings, and one timer: that of the idle thread.
    support.wait_for(lambda: sum("perf_event" in each for each in daemon.attachments())
                     == os.cpu_count() + 1, "the timers to follow the thread")
    late = node.in_pod(f"shop/{WEB_2}/app", steady(spawn))
    wait_for_events(daemon, "x", 100)
    assert late.pid in titles_so_far(daemon, "x")


@pytest.mark.alone
def test_a_later_replica_is_probed_too(node, spawn, start_daemon):
    first = node.in_pod(f"shop/{WEB_1}/app", steady(spawn))
    daemon = start_daemon("[capture x]\ncontainer = app\nfunction = steady_work\n")
    wait_for_events(daemon, "x", 1)
    late = node.in_pod(f"shop/{WEB_2}/app", steady(spawn))
    support.wait_for(lambda: set(titles_so_far(daemon, "x")) == {first.pid, late.pid}, "its calls")


def test_a_running_process_takes_its_containers_new_name(node, spawn, daemon):
    def names():
        daemon.ctl("flush", "x")
        return {each["container_name"]
                for each in support.query("info", "--capture", "x")["processes"]}

    id = node.in_docker("blue", steady(spawn))
    daemon.ctl("start", "--name", "x", "--container", "blue")
    support.wait_for(lambda: names() == {"blue"}, "samples")
    node.name_in_docker(id, "green")
    support.wait_for(lambda: "green" in names(), "the new name")
    daemon.ctl("stop", "x")
    before, after, both = (support.query("info", "--capture", "x", *only)["events"]["recorded"]
                           for only in (["--container", "blue"], ["--container", "green"], []))
    assert before and after and before + after == both
