"""`make install`, and what is generated from the tables of commands and options."""
import json
import os
import shutil
import sys

import pytest

import support

pytestmark = pytest.mark.in_turn


def make(target, root):
    """Takes the programs as they are, also under sudo."""
    support.run("make", "-C", support.ROOT, "--old-file=all", target, f"B={support.BUILD}",
                f"DESTDIR={root}", "PREFIX=/opt/t", "SUDO_UID=",
                env={**os.environ, "MAKEFLAGS": ""})


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    root = tmp_path_factory.mktemp("dest dir")
    make("install", root)
    return root / "opt" / "t"


def test_uninstall_removes_our_files_and_no_others(prefix, tmp_path):
    copy = shutil.copytree(prefix, tmp_path / "a root/opt/t")
    (copy / "bin/other").touch()
    make("uninstall", tmp_path / "a root")
    assert [path.name for path in copy.rglob("*") if path.is_file()] == ["other"]
    assert not list(copy.rglob("tracectl"))


def test_make_names_every_missing_library(tmp_path):
    """The compiler is made to find two headers that it cannot use."""
    for header in "pb_encode.h", "lzma.h":
        (tmp_path / header).write_text("#error absent\n")
    result = support.run("make", "-C", support.ROOT, f"B={tmp_path}/b", f"GEN={tmp_path}/gen",
                         f"CPPFLAGS=-I{tmp_path}", "BPFTOOL=no-bpftool",
                         env={**os.environ, "MAKEFLAGS": ""}, status=2)
    rows = [line.split() for line in result.stderr.splitlines() if line.startswith("  ")][1:]
    assert rows == [["bpftool", "no-bpftool", "bpftool"], ["liblzma", "lzma.h", "liblzma-dev"],
                    ["nanopb", "pb_encode.h", "libnanopb-dev"]]
    assert not list(tmp_path.rglob("*.o"))


def test_programs_and_unit_agree_on_the_prefix(prefix):
    assert support.run(prefix / "bin/tracectl", "--version").stdout.startswith("tracectl ")
    assert support.run(prefix / "sbin/tracectld", "--version").stdout.startswith("tracectld ")
    unit = (prefix / "lib/systemd/system/tracectld.service").read_text()
    assert "\nExecStart=/opt/t/sbin/tracectld\n" in unit


def test_manual_has_every_command_and_flag(prefix):
    pages = {}
    for page in prefix.glob("share/man/*/*"):
        result = support.run(support.tool("groff"), "-man", "-ww", "-Tascii", "-P-cbou",
                             "-rLL=200n", "-rHY=0", page)
        assert result.stderr == ""
        pages[page.name] = result.stdout
    assert sorted(pages) == ["tracectl.1", "tracectld.8", "tracectld.conf.5"]
    commands = json.loads(support.tracectl("describe-commands").stdout)
    assert any(flag["of_capture"] for command in commands for flag in command["flags"])
    for command in commands:
        assert f"tracectl {command['name']}" in pages["tracectl.1"]
        for flag in command["flags"]:
            assert f"--{flag['name']}" in pages["tracectl.1"]
            assert not flag["of_capture"] or f"{flag['name']} = " in pages["tracectld.conf.5"]


@pytest.mark.parametrize("line, offers", [
    ("sn", ["snapshot"]),
    ("record --buffer-", ["--buffer-size", "--buffer-max"]),
    ("start --clock ", ["cpu", "wall"]),
    ("export --format fl", ["flamegraph"]),
])
def test_bash_completes(prefix, line, offers):
    script = ('. "$1"; shift; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1));'
              '_tracectl; echo ${COMPREPLY[*]}')
    result = support.run("bash", "-c", script, "bash",
                         prefix / "share/bash-completion/completions/tracectl", "tracectl",
                         *line.split(" "))
    assert result.stdout.split() == offers


def test_zsh_completes(prefix):
    script = r'''
        zmodload zsh/zpty
        zpty shell zsh -f
        zpty -w shell "fpath=(${(q)1} \$fpath); autoload compinit; compinit -uD"
        zpty -w shell "tracectl() { print -r ran \$* end }"
        zpty -w shell $'tracectl reco\t--gran\tbl\t--exits s\t'
        zpty -r shell seen '*ran record*end*'
        print -r $seen'''
    result = support.run(support.tool("zsh"), "-fc", script, "zsh",
                         prefix / "share/zsh/site-functions", env={**os.environ, "TERM": "dumb"})
    assert "ran record --granularity=block --exits safe end" in result.stdout


def test_the_page_of_options_is_current():
    packaging = support.ROOT / "packaging"
    expected = support.run(sys.executable, packaging / "generate.py", support.TRACECTL,
                           packaging / "options.md.in").stdout
    assert (support.ROOT / "docs" / "options.md").read_text() == expected, "run `make docs`"
