"""What a person sees: top in tmux, and tables and untrusted names on a terminal."""
import fcntl
import json
import os
import re
import shlex
import signal
import struct
import subprocess
import termios

import pytest

from support import PATIENCE, TRACECTL, require_root, run, tool, tracectl, wait_for, workload
from test_exports import AWKWARD, write_awkward_trace
from traces import PROGRAM, Trace

pytestmark = pytest.mark.together

UNPROBED = 8
LONG_NAME = ("std::map<std::basic_string<char>, std::vector<int>>::operator[]"
             "(std::basic_string<char> const&)")


def on_terminal(*arguments, columns=200, status=0, **environment):
    """All that the command writes to a terminal of that width."""
    ours, theirs = os.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 50, columns, 0, 0))
    process = subprocess.Popen([TRACECTL, *arguments], stdout=theirs, stderr=theirs,
                               env={**os.environ, "TERM": "xterm", "NO_COLOR": "", **environment})
    os.close(theirs)
    output = b""
    with open(ours, "rb", buffering=0) as terminal, pytest.raises(OSError):
        while True:
            output += terminal.read(65536)
    assert process.wait(PATIENCE) == status
    return output.decode().replace("\r\n", "\n")


@pytest.mark.parametrize("command", ["info", "report", "report --tree", "report --callers",
                                     "report --mode trace", "timeline", "report --lines",
                                     "report --mode trace --by process,thread --every 1s -n 0",
                                     "diff tracectl.trace tracectl.trace"])
def test_awkward_names_never_reach_the_terminal_raw(command):
    write_awkward_trace("sampling,trace")
    text = on_terminal(*command.split(), NO_COLOR="1")
    assert not re.search(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", text)
    assert all(name in text for name in AWKWARD.values())


def test_awkward_names_of_functions_that_coverage_left_out_are_escaped_too():
    trace = Trace("coverage")
    for offset, name in enumerate(AWKWARD):
        trace.add("coverage_site", offset=offset, flags=UNPROBED,
                  function={"name": name, "object": PROGRAM, "offset": offset})
    trace.write()
    text = on_terminal("report", NO_COLOR="1")
    assert "\\x1b[2J" in text and not re.search(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", text)


def test_tables_fit_and_only_a_terminal_gets_colour():
    Trace().samples(["main", LONG_NAME], 9).samples(["main", "\xe6\xbc\xa2" * 40]).write()
    text = on_terminal("report", columns=60, NO_COLOR="1")
    assert "std::map<…>::operator[](…)" in text
    assert max(len(line) + line.count("漢") for line in text.splitlines()) <= 60
    assert "\x1b[31m90.0%" in on_terminal("report")
    piped = tracectl("report").stdout
    assert LONG_NAME in piped and "\x1b" not in piped


def test_binary_formats_are_not_sent_to_a_terminal():
    Trace().samples("main").write()
    for name in "pprof", "perfetto":
        assert "name a file with -o" in on_terminal("export", "--format", name, status=2)


def test_a_long_read_shows_progress_on_a_terminal_only():
    trace = Trace().add("notice", text="x")
    trace.events *= 300_000
    trace.write()
    assert re.search(r"\rReading: \d+%.*\r\x1b\[K", on_terminal("info"))
    assert tracectl("info").stderr == ""


class Tmux:
    """A shell in a terminal of 100 by 20, on a tmux server of its own."""

    def __init__(self, folder):
        self.command = [tool("tmux"), "-u", "-f", "/dev/null", "-S", folder / "tmux"]
        self("new-session", "-d", "-x", 100, "-y", 20, "-e", f"TMPDIR={folder}", "-e", "PS1=$ ",
             "sh", "-i")

    def __call__(self, *arguments):
        return run(*self.command, *arguments).stdout

    def start(self, *arguments):
        words = shlex.join(map(str, [TRACECTL, "top", "--interval", "200ms", *arguments]))
        self("send-keys", f"stty -g >before; {words}", "Enter")

    def shows(self, pattern, *keys):
        if keys:
            self("send-keys", *keys)
        return wait_for(lambda: re.search(pattern, self("capture-pane", "-p"), re.S | re.M),
                        f"the screen to show {pattern}").string

    def assert_restored(self):
        wait_for(lambda: self("display", "-p", "#{alternate_on}#{cursor_flag}#{wrap_flag}")
                 == "011\n", "the screen to be given back")
        self.shows(r"^\$$")
        self.shows("same-0", "stty -g | cmp - before; echo same-$?", "Enter")
        self("send-keys", "clear", "Enter")


@pytest.fixture
def tmux(tmp_path):
    require_root()
    session = Tmux(tmp_path)
    yield session
    session("kill-server")


@pytest.fixture
def server(spawn):
    return spawn(workload("two_callers.c"))


@pytest.mark.alone
def test_top_sorts_pauses_opens_callers_and_survives_resizing(tmux, server, tmp_path):
    tmux.start("--pid", server.pid)
    tmux.shows(r"by self.*^> +\S+% +\S+% +leaf +two_callers.*q quit")
    tmux.shows(r"callers of leaf.*100.0% +- leaf.*- often.*main.*- seldom", "Enter")
    tmux.shows("by self", "Escape")
    tmux.shows("by total", "s")
    tmux.shows(r"by name.*^> [^\n]* _\w+ .* _start ", "s")
    tmux.shows(r"by self.*leaf", "s")

    frozen = tmux.shows("PAUSED.*p resume", "p")
    files = set(tmp_path.glob("tracectl-*/*"))
    wait_for(lambda: len(set(tmp_path.glob("tracectl-*/*")) - files) > 1, "more files")
    assert tmux("capture-pane", "-p") == frozen
    tmux.shows(r"Object\n  [^\n]*\n> ", "Down")
    tmux.shows(r"\Asampling", "p")

    for columns, rows in (12, 2), (44, 8):
        tmux("resize-window", "-x", columns, "-y", rows)
    tmux.shows(r"\Asampling([^\n]*\n){7}q quit[^\n]*\n\Z")
    tmux("resize-window", "-x", 100, "-y", 40)
    tmux.shows(r"\Asampling([^\n]*\n){39}q quit", "Home")
    tmux("send-keys", "q")
    tmux.assert_restored()
    assert not list(tmp_path.glob("tracectl-*")) and server.poll() is None


@pytest.mark.in_turn
def test_top_shows_call_rates_and_gives_the_terminal_back_when_signalled(tmux, server):
    tmux.start("--pid", server.pid, "--mode", "sampling,trace", "-f", "often", "-f", "leaf")
    tmux.shows("sampling: .*leaf")
    tmux.shows(r"by calls.*Calls/s.*p99.*^> [^\n]*leaf\n[^\n]*often", "m", "s", "s")
    tmux("send-keys", "C-z")
    tmux.assert_restored()
    tmux.shows(r"by calls.*q quit", "fg", "Enter")
    tmux("send-keys", "C-c")
    tmux.assert_restored()


@pytest.mark.alone
def test_top_prints_plain_tables_into_a_pipe_until_it_closes(server, spawn, tmp_path):
    require_root()
    top = spawn(TRACECTL, "top", "--pid", server.pid, "--interval", "200ms", "-n", 1, text=True,
                stdout=subprocess.PIPE, stderr=subprocess.PIPE,
                env={**os.environ, "TMPDIR": str(tmp_path)})
    text = ""
    while text.count(" leaf ") < 3:
        text += top.stdout.readline() or pytest.fail(top.stderr.read())
    assert "\x1b" not in text and text.count(" samples in ") >= 3
    assert len(list(tmp_path.glob("tracectl-*/*"))) <= 3
    top.stdout.close()
    assert top.wait(PATIENCE) == 0 and not list(tmp_path.iterdir())


@pytest.mark.in_turn
def test_top_gives_json_lines_whose_calls_add_up(server, spawn):
    require_root()
    top = spawn(TRACECTL, "top", "--pid", server.pid, "--interval", "100ms", "--json", "-f",
                "often", "-f", "leaf", stdout=subprocess.PIPE)
    calls = {"often": 0, "leaf": 0}
    while calls["often"] < 200:
        for function in json.loads(top.stdout.readline())["trace"]["functions"]:
            calls[function["name"]] += function["calls"] - function["unfinished"]
    top.send_signal(signal.SIGTERM)
    top.communicate(timeout=PATIENCE)
    assert top.returncode == 0 and calls["leaf"] / calls["often"] == pytest.approx(3, abs=0.3)


@pytest.mark.in_turn
@pytest.mark.parametrize("options, message", [
    ("--interval 1ms", "at least 100ms"), ("--window 1d", "at most 600"),
    ("--mode coverage", "no live view"), ("-o file", "unknown option")])
def test_top_refuses_what_it_cannot_show(options, message):
    assert message in tracectl("top", *options.split(), "--", "true", status=2).stderr


def test_one_long_name_in_a_pipe_is_whole_and_widens_no_other_row():
    Trace().samples("main short", 2).samples(["main", "f" * 600]).write()
    rows = tracectl("report").stdout.splitlines()
    assert any("f" * 600 in row for row in rows)
    assert max(len(row) for row in rows if " short " in row) < 130
