"""Containers of real runtimes, by name and by id."""
import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

import support
from sampled import assert_whole, go, recording, samples, shapes, total, waiting, within

pytestmark = pytest.mark.in_turn

COMMAND = ["/program", "child", "300", "wait"]
IMAGE = "localhost/shapes:1"


@pytest.fixture
def name():
    return f"tracectl-test-{os.getpid()}"


@pytest.fixture
def root():
    """The container's root. Its program is at a path that the host does not have."""
    support.require_root()
    Path("rootfs").mkdir()
    shutil.copy(shapes("-static"), "rootfs/program")
    return Path("rootfs").resolve()


@pytest.fixture
def runc(spawn, root, name):
    support.run(support.tool("runc"), "spec")
    config = json.loads(Path("config.json").read_text())
    config["process"].update(terminal=False, args=COMMAND, rlimits=[])
    config["linux"]["cgroupsPath"] = f"/{name}-cgroup"
    Path("config.json").write_text(json.dumps(config))
    try:
        process = waiting(spawn, support.tool("runc"), "run", name)
        support.wait_for(lambda: name in support.run("runc", "list", "-q").stdout, "its state")
        yield process, name
    finally:
        subprocess.run(["runc", "delete", "--force", name], capture_output=True)


@pytest.fixture
def podman_command(name, tmp_path):
    return [support.tool("podman"), "--runtime=runc", "--storage-driver=vfs",
            "--cgroup-manager=cgroupfs", "--events-backend=none", f"--root={tmp_path}/storage",
            f"--runroot=/run/{name}", f"--tmpdir=/run/{name}/tmp"]


@pytest.fixture
def podman(spawn, root, name, podman_command):
    try:
        support.run(*podman_command, "import", shutil.make_archive("image", "tar", root), IMAGE)
        process = waiting(spawn, *podman_command, "run", "--interactive", "--name", name,
                          "--cidfile=id", f"--cgroup-parent=/{name}", "--network=none",
                          "--ulimit=nofile=1024:1024", "--ulimit=nproc=1024:1024", "--pull=never",
                          IMAGE, *COMMAND)
        yield process, Path("id").read_text()
    finally:
        subprocess.run([*podman_command, "rm", "--force", "--time=0", "--all"], capture_output=True)
        support.wait_for(lambda: remove_cgroups(name), "the container's cgroups to empty")
        shutil.rmtree(f"/run/{name}", ignore_errors=True)


def remove_cgroups(name):
    hierarchies = [Path("/sys/fs/cgroup"), *Path("/sys/fs/cgroup").glob("*")]
    try:
        for hierarchy in hierarchies:
            for folder, _, _ in os.walk(hierarchy / name, topdown=False):
                os.rmdir(folder)
    except OSError:
        return False
    return True


@pytest.mark.parametrize("runtime, by_prefix",
                         [("runc", False), ("podman", False), ("podman", True)])
def test_a_container_and_the_process_that_it_starts_later(request, spawn, name, runtime, by_prefix):
    container, container_id = request.getfixturevalue(runtime)
    outsider = waiting(spawn, shapes(), "a", 300, "wait")
    with recording("--container", container_id[:12] if by_prefix else name):
        go(outsider)
        go(container)
    stacks = samples("tracectl.trace", "--container", name)
    assert total(stacks, lambda frames: within(frames, "_start", "main", "leaf")) > 150
    assert_whole(stacks, 0.99)
    processes = support.query("info", "tracectl.trace")["processes"]
    assert {(each["name"], each["container"], each["container_name"]) for each in processes} == {
        ("program", container_id, name)}
    # The host's pids, not the container's 1 and its child's.
    assert all(each["pid"] > 20 for each in processes)


def test_podman_gives_the_image_and_the_present_name(podman, podman_command, name):
    container, _ = podman
    support.run(*podman_command, "rename", name, f"{name}-new")
    assert "no container" in support.tracectl("record", "--container", name, status=1).stderr
    with recording("--container", f"{name}-new"):
        go(container)
    processes = support.query("info", "tracectl.trace")["processes"]
    assert {(each["container_name"], each["image"]) for each in processes} == {
        (f"{name}-new", IMAGE)}
