"""A new user's first commands, on a bare Debian 12 and 13: `make test-bare` runs this.

It clones the last commit, so what is not committed is not tested. The tests build on each other.
"""
import re
import shutil
from collections.abc import Iterator

import pytest

from harness.debian import output_of
from harness.paths import ROOT
from package import roots

USER = "builder"
# All that the README tells its reader to have.
PREREQUISITES = ["git", "make", "sudo"]


@pytest.fixture(scope="module", params=roots.SUITES, ids=roots.SUITES.get)
def root(request: pytest.FixtureRequest) -> Iterator[roots.Root]:
    with roots.scratch(request.param) as root:
        root.install(*PREREQUISITES)
        output_of("cp", "--recursive", ROOT / ".git", root.folder / "srv/tracectl.git")
        root.run(f"useradd --create-home --shell /bin/bash {USER}; chown -R {USER} /srv/*")
        (root.folder / "etc/sudoers.d" / USER).write_text(f"{USER} ALL=(ALL) NOPASSWD: ALL\n")
        root.run("git clone -q file:///srv/tracectl.git", USER)
        yield root


def in_checkout(root: roots.Root, script: str) -> str:
    """Runs it as the user, who must then still own all that is in their home."""
    output = root.run(f"cd tracectl; export WERROR=1; {script}", USER)
    assert root.run(f"find /home/{USER} ! -user {USER}") == ""
    return output


def test_make_says_what_is_missing(root: roots.Root) -> None:
    said = in_checkout(root, "if make; then exit 1; fi")
    assert "a C compiler" in said and "packaging/install-deps build" in said


def test_make_demo(root: roots.Root) -> None:
    assert "sqlite3VdbeExec" in in_checkout(root, "make demo; test -s build/demo/sqlite3.html")


def test_the_installed_programs_need_no_checkout(root: roots.Root) -> None:
    files = "find /usr/local -type f"
    before = root.run(files)
    # So that there is something to build under sudo.
    in_checkout(root, "rm -r build/tracectld build/obj/daemon; sudo make install")
    root.run("mv tracectl gone", USER)
    try:
        roots.assert_tracectl_works(root)
    finally:
        root.run("mv gone tracectl", USER)
    in_checkout(root, "sudo make uninstall")
    assert root.run(files) == before


def test_make_deb(root: roots.Root) -> None:
    """The package is tried in another root, which has none of what built it."""
    in_checkout(root, "make deb")
    (package,) = root.folder.glob(f"home/{USER}/tracectl/build/*.deb")
    assert package.name.endswith(f"+deb{root.release}_amd64.deb")
    with roots.scratch(root.release) as bare:
        shutil.copy(package, bare.folder / "tmp")
        bare.install(f"/tmp/{package.name}")
        roots.assert_tracectl_works(bare)


def test_make_test(root: roots.Root) -> None:
    output = in_checkout(root, "make test")
    # Only the programs from conda-forge may be missing.
    assert set(re.findall(r"^SKIPPED .*: (\S+) is not installed", output, re.M)) <= {"micromamba"}
