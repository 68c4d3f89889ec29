"""The container image and its DaemonSet: `make test-package` builds the image and runs this."""
import runpy
import shlex
from pathlib import Path

import pytest

from harness import debian, workloads
from harness.paths import BUILD, ROOT, tool
from package import roots
from vm import guest, kernel

NODE = ["systemd", "dbus", "kmod", "apparmor", "docker.io", "containerd",
        "curl", "python3", "python3-yaml"]


def node_root() -> Path:
    """Its runtimes do not start before they are configured."""
    root = roots.minimal(*NODE, release=12)
    for unit in "containerd.service", "docker.service":
        (root / "etc/systemd/system/multi-user.target.wants" / unit).unlink(missing_ok=True)
    return root


def make_app_image(archive: Path) -> None:
    """Its own command idles, as a pod's sandbox does."""
    image = runpy.run_path(str(ROOT / "packaging" / "image.py"))
    layer = image["pack"]({"steady": workloads.build("steady.c", "-static").read_bytes(),
                           "busybox": Path(tool("busybox")).read_bytes()}, [])
    archive.write_bytes(image["image_archive"]("localhost/app:1", layer,
                                               {"Cmd": ["/busybox", "sleep", "1d"]}))


@pytest.mark.parametrize("name", ["6.1", "6.12"])
def test_the_daemonset_on_a_node(name: str, tmp_path: Path) -> None:
    make_app_image(tmp_path / "app.tar")
    plugins = debian.unpacked("bookworm", "containernetworking-plugins") / "usr/lib/cni"
    command = ["env", "PYTHONPATH=tests", "python3", "-u", "-m", "package.on_node",
               str(BUILD / "tracectl-image.tar"), "/run/out/app.tar", str(plugins)]
    result = guest.run(kernel.fetch(name), shlex.join(command), tmp_path,
                       systemd_root=node_root())
    print(result.output)
    assert result.status == 0, result.console
