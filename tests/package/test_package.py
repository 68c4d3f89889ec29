"""The Debian package: `make test-package` builds it and runs this."""
import hashlib
import re
import shlex
import subprocess
from pathlib import Path

import pytest

from harness import workloads
from harness.paths import BUILD, CACHE, filling, tool
from vm import guest, kernel

# What in_guest.py needs, beside what the package itself asks for.
TOOLS = ["systemd", "dbus", "python3", "bpftool"]


@pytest.fixture(scope="module")
def package() -> Path:
    (path,) = BUILD.glob("deb/tracectl_*.deb")
    return path


def debian_root(package: Path) -> Path:
    """A minimal Debian, so that a dependency that the package forgot is missed."""
    fields = kernel.output_of("dpkg-deb", "--show", "--showformat=${Depends},${Recommends}",
                              package)
    wanted = ",".join(sorted({*TOOLS, *(item.split()[0] for item in fields.split(","))}))
    folder = CACHE / f"systemd-root-{hashlib.sha256(wanted.encode()).hexdigest()[:12]}"
    with filling(folder) as needed:
        if needed:
            kernel.output_of(tool("debootstrap"), "--variant=minbase", f"--include={wanted}",
                             "bookworm", folder, f"{kernel.MIRROR}/debian")
    return folder


def test_lintian_finds_nothing(package: Path) -> None:
    result = subprocess.run([tool("lintian"), "--allow-root", "--fail-on", "error,warning",
                             package], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.mark.parametrize("name", ["6.1", "6.12"])
def test_life_under_systemd(package: Path, name: str, tmp_path: Path) -> None:
    command = ["python3", "-u", "tests/package/in_guest.py", str(package),
               str(workloads.build("steady.c"))]
    result = guest.run(kernel.fetch(name), shlex.join(command), tmp_path,
                       systemd_root=debian_root(package))
    print(result.output)
    assert result.status == 0, result.console
    documented = (Path(__file__).parents[2] / "docs" / "daemon.md").read_text()
    (score,) = re.findall(r"Overall exposure level for tracectld.service: (\S+)", result.output)
    assert f"exposure {score} of 10" in documented
