"""The longest names of the interpreters' functions."""
from pathlib import Path

import pytest

import support
from harness import php, runtimes
from sampled import samples, waiting

MOST = 1024
SCRIPTS = {
    "python": (lambda: [runtimes.python(runtimes.DEBIAN_PYTHON)], """
import time
def PAST(): print("ready", flush=True); time.sleep(600)
def AT(): PAST()
AT()"""),
    "ruby": (lambda: [runtimes.ruby("3.1")], """
def PAST() puts "ready"; $stdout.flush; sleep 600 end
def AT() PAST() end
AT()"""),
    "php": (lambda: php.command("8.2"), """<?php
function PAST() { echo "ready\\n"; sleep(600); }
function AT() { PAST(); }
AT();"""),
}


@pytest.mark.costly
@pytest.mark.parametrize("language", SCRIPTS)
def test_a_long_name_is_cut(spawn, language):
    command, script = SCRIPTS[language]
    Path("script").write_text(script.replace("PAST", "p" * (MOST + 1)).replace("AT", "a" * MOST))
    target = waiting(spawn, *support.available(command), "script")
    support.record("--pid", target.pid, "--clock", "wall", "--duration", "500ms")
    names = {frame.removeprefix("Object#") for frames, _ in samples() for frame in frames}
    assert {"a" * MOST, "p" * MOST + "..."} <= names
