"""The Debian package: `make test-package` builds it and runs this."""
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

from harness import workloads
from harness.debian import output_of
from harness.paths import BUILD, ROOT, tool
from package import roots
from vm import guest, kernel

# What in_guest.py needs, beside what the package itself asks for.
TOOLS = ["systemd", "dbus", "python3", "bpftool"]


@pytest.fixture(scope="module")
def package() -> Path:
    (path,) = BUILD.glob("deb/tracectl_*.deb")
    return path


def systemd_root(package: Path) -> Path:
    fields = output_of("dpkg-deb", "--show", "--showformat=${Depends},${Recommends}", package)
    return roots.minimal(*TOOLS, *(item.split()[0] for item in fields.split(",")))


def test_lintian_finds_nothing(package: Path) -> None:
    result = subprocess.run([tool("lintian"), "--allow-root", "--fail-on", "error,warning",
                             package], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


def test_it_needs_only_what_it_depends_on(package: Path) -> None:
    with roots.scratch() as root:
        shutil.copy(package, root.folder / "tmp")
        root.install(f"/tmp/{package.name}")
        roots.assert_tracectl_works(root)


@pytest.mark.parametrize("name", ["6.1", "6.12"])
def test_life_under_systemd(package: Path, name: str, tmp_path: Path) -> None:
    command = ["python3", "-u", "tests/package/in_guest.py", str(package),
               str(workloads.build("steady.c"))]
    result = guest.run(kernel.fetch(name), shlex.join(command), tmp_path,
                       systemd_root=systemd_root(package))
    print(result.output)
    assert result.status == 0, result.console
    documented = (ROOT / "docs" / "daemon.md").read_text()
    (score,) = re.findall(r"Overall exposure level for tracectld.service: (\S+)", result.output)
    assert f"exposure {score} of 10" in documented
