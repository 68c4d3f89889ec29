"""`tracectl record`: its command is left as it would be without us, and signals end it well."""
import os
import pty
import resource
import signal
import subprocess
from pathlib import Path

import pytest

import support
from captures import assert_refused, samples_in, steady

pytestmark = pytest.mark.together

TRACE = Path("tracectl.trace")


@pytest.fixture(autouse=True)
def as_root():
    support.require_root()


def read_until(terminal, text):
    seen = b""
    while text not in seen:
        seen += os.read(terminal, 4096)
    return seen


def test_streams_and_status_are_the_commands():
    result = support.record("--", "sh", "-c", "cat; echo oops >&2; exit 7", input="in\n", status=7)
    assert result.stdout == "in\n"
    assert result.stderr.startswith("oops\n")
    assert "0 lost" in result.stderr and "Next: tracectl report tracectl.trace" in result.stderr
    assert support.query("info", TRACE)["complete"]
    assert TRACE.stat().st_mode & 0o777 == 0o600


def test_the_advice_covers_every_rotated_file(spawn):
    result = support.record("--pid", steady(spawn).pid, "--rotate", "100ms", "--duration", "400ms",
                            output="a b.trace")
    files = result.stderr.partition("Next: tracectl report ")[2]
    named = support.run("sh", "-c", f"printf '%s\\n' {files}").stdout.splitlines()
    assert named == sorted(os.listdir()) and files == "'a b'.*Z.trace\n"


def test_the_summary_says_when_no_file_is_made():
    told = support.record("--no-file-flush", "--", "true").stderr
    assert "nothing written" in told and "Next" not in told and os.listdir() == []


def test_death_by_signal_is_passed_on():
    support.record("--", "sh", "-c", "kill -TERM $$", status=128 + signal.SIGTERM)


def test_command_inherits_nothing_of_ours():
    def unusual_settings():
        resource.setrlimit(resource.RLIMIT_NOFILE,
                           (500, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])

    for command in (["grep", "-hE", "^Sig(Blk|Ign)|^Max", "/proc/self/status", "/proc/self/limits"],
                    ["ls", "/proc/self/fd"], ["env"]):
        alone = support.run(*command, preexec_fn=unusual_settings).stdout
        assert support.record("--", *command, preexec_fn=unusual_settings).stdout == alone


def test_command_outlives_the_duration(spawn):
    record = spawn(support.TRACECTL, "record", "--duration", "50ms", "--", "sh", "-c",
                   "read status; exit $status", stdin=subprocess.PIPE, stderr=subprocess.PIPE)
    assert any(line.startswith(b"Recorded") for line in record.stderr)
    assert support.query("info", TRACE)["complete"]
    record.communicate(b"9\n")
    assert record.returncode == 9


def test_delay_does_not_hold_the_command():
    result = support.record("--delay", "1h", "--", "echo", "ran", status=1)
    assert result.stdout == "ran\n" and "ended before the --delay" in result.stderr


def test_command_never_runs_if_the_capture_cannot_start():
    result = support.record("--", "touch", "ran", output="/proc/x.trace", status=None)
    assert_refused(result, "x.trace")
    assert os.listdir() == []


def test_missing_interpreter_is_named():
    Path("script").write_text("#!/no/such/shell\n")
    Path("script").chmod(0o755)
    assert "interpreter" in support.record("--", "./script", status=1).stderr


def test_terminal_shows_progress_and_ctrl_c_ends_it(spawn):
    target = steady(spawn)
    ours, theirs = pty.openpty()
    record = spawn("setsid", "--ctty", support.TRACECTL, "record", "--pid", target.pid,
                   stdin=theirs, stdout=theirs, stderr=theirs, env={**os.environ, "TERM": "xterm"})
    os.close(theirs)
    read_until(ours, b"of stacks whole")
    os.write(ours, b"\x03")
    read_until(ours, b"tracectl report")
    assert record.wait(support.PATIENCE) == 0
    os.close(ours)
    assert samples_in("steady_work") > 0
    assert target.poll() is None


def test_sigusr2_takes_a_snapshot_and_sigterm_leaves_the_command_running(spawn):
    record = spawn(support.TRACECTL, "record", "--flight", "--", "sh", "-c",
                   "echo started; read word; echo $word", stdin=subprocess.PIPE,
                   stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    assert record.stdout.readline() == b"started\n"
    record.send_signal(signal.SIGUSR2)
    assert any(b"snapshot tracectl.trace.1" in line for line in record.stderr)
    assert support.query("info", "tracectl.trace.1")["complete"]
    record.terminate()
    assert record.wait(support.PATIENCE) == 0
    assert support.query("info", TRACE)["complete"]
    assert record.communicate(b"alive\n")[0] == b"alive\n"


def test_format_exports_and_keeps_no_trace(spawn, tmp_path):
    support.record("--pid", steady(spawn).pid, "--duration", "500ms", "--format", "folded",
                   output="out.folded", env={**os.environ, "TMPDIR": str(tmp_path)})
    assert ";main;steady_work" in Path("out.folded").read_text()
    assert os.listdir() == ["out.folded"]


@pytest.mark.in_turn
@pytest.mark.parametrize("arguments, status, words", [
    ("--pid 1 --freqency 9", 2, "did you mean --frequency?"),
    ("", 2, "no target"),
    ("ls", 2, "put -- before it"),
    ("--", 2, "no command"),
    ("--pid 1 -- true", 2, "one target"),
    ("--duration 5 -- true", 2, "--duration '5': expected a time with its unit"),
    ("--flush often -- true", 2, "expected interval="),
    ("--flight --flush manual -- true", 2, "contradicts"),
    ("--buffer-size 16 -- true", 2, "the least is"),
    ("--format folded --rotate 1m -- true", 2, "no trace is kept"),
    ("-o - -- true", 2, "cannot go to standard output"),
    ("--format lcov -- touch ran", 2, "--mode coverage"),
    ("--format folded --mode coverage -- touch ran", 2, "no stacks"),
    ("--format perfetto --mode coverage -o x -- touch ran", 2, "use --format lcov"),
    ("--flight", 2, "-- COMMAND"),
    ("-- no-such-program", 1, "not on PATH"),
    ("-- /etc/passwd", 1, "Permission denied"),
    ("-o no/such/folder/x -- true", 1, "choose another file"),
    ("--pid 4194304", 1, "4194304"),
])
def test_bad_input(arguments, status, words):
    result = support.tracectl("record", *arguments.split(), status=None)
    assert_refused(result, words, status=status)
    assert os.listdir() == []
