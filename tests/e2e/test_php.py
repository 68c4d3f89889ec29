"""PHP's frames among the native ones."""
import shutil
import signal
import socket
import struct
from pathlib import Path

import pytest

import scripted
import support
from captures import wait_for_state
from harness import php
from sampled import go, is_whole, record_work, recording, samples, total, waiting, within

pytestmark = pytest.mark.together

SCRIPT = support.WORKLOADS / "php_stacks.php"
EVALUATOR = "execute_ex"
POSE = ("pose", "Generator::current", EVALUATOR, "readers", "Reader::__construct", "array_map",
        "zend_call_function", EVALUATOR, "Reader::待つ", "fgets", "read")
VERSIONS = scripted.versions(php.VERSIONS, ("8.0", "8.5"), guest="8.2")


def command(version, mode="plain"):
    return support.available(php.command, version, mode)


@pytest.mark.parametrize("version", scripted.versions(php.VERSIONS, ("8.0", "8.5")))
@pytest.mark.parametrize("mode", ["plain", "tracing"])
def test_a_known_split(spawn, version, mode):
    scripted.check_split(spawn, [*command(version, mode), SCRIPT, "split"],
                         (EVALUATOR, "{main}", "split", "Scale::middle"), "heavy", "light")


@pytest.mark.parametrize("version", VERSIONS)
def test_blocked_time(spawn, version):
    scripted.check_blocked(spawn, [*command(version), SCRIPT, "pose"], (EVALUATOR, "{main}", *POSE))


@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize("mode", ["function", "tracing"])
def test_generated_code_on_both_sides_of_c(spawn, version, mode):
    record_work(waiting(spawn, *command(version, mode), SCRIPT, "sorts"),
                2000 if support.IN_GUEST else 500)
    stacks = [(frames, count) for frames, count in samples() if "spin" in frames]
    chain = (EVALUATOR, "sorts", "usort", "zend_call_function", EVALUATOR, "compare", "spin")
    right = total(stacks, lambda frames: is_whole(frames) and within(frames, *chain))
    assert right >= 0.99 * total(stacks) >= 100, stacks


def assert_brief(stacks):
    stacks = [(frames, count) for frames, count in stacks if "spin" in frames]
    chain = ("{main}", "brief", "busy", "Scale::middle", "spin")
    right = total(stacks, lambda frames: is_whole(frames) and within(frames, *chain))
    assert right >= 0.99 * total(stacks) >= 200, stacks


def test_a_command_in_other_namespaces():
    support.require_root()
    Path("hidden").mkdir()
    script = ("mount -t tmpfs none hidden && cp $0 hidden/server && "
              "exec hidden/server -n $1 brief 0.6")
    support.record("--", support.tool("unshare"), "--mount", "--pid", "--fork", "sh", "-c", script,
                   command("8.2")[0], SCRIPT)
    assert_brief(samples())


@pytest.mark.parametrize("version", VERSIONS)
def test_generators_that_wait_in_yield_from(spawn, version):
    frames = scripted.blocked_stacks(waiting(spawn, *command(version), SCRIPT, "delegate", 2))[0][0]
    assert is_whole(frames) and within(frames, "{main}", "delegate", *POSE[1:])
    start = frames.index("readers") - 4
    assert frames[start:start + 4] == [EVALUATOR, "first_relay", "relay", "relay"]


def test_too_many_waiting_generators_are_marked(spawn):
    frames = scripted.blocked_stacks(waiting(spawn, *command("8.2"), SCRIPT, "delegate", 300))[0][0]
    assert frames[:2] == ["[partial]", "readers"] and within(frames, *POSE[3:])


@pytest.mark.parametrize("version", ["8.2"] if support.IN_GUEST else ["8.2", "8.5"])
def test_a_fiber_has_its_own_frames(spawn, version):
    target = waiting(spawn, *command(version), SCRIPT, "in_fiber")
    frames = scripted.blocked_stacks(target)[0][0]
    assert within(frames, EVALUATOR, *POSE) and "in_fiber" not in frames
    assert frames[0] == "make_fcontext"  # and not "[partial]"


@pytest.mark.parametrize("depth, kept", [(900, 901), (3000, 1014)])
def test_deep_stacks_are_whole_or_marked(spawn, depth, kept):
    (frames, _), = scripted.blocked_stacks(
        waiting(spawn, *command("8.2"), SCRIPT, "descend", depth))
    assert within(frames, "descend", *POSE) and frames.count("descend") == kept
    assert is_whole(frames) if kept > depth else frames[:2] == ["[partial]", "descend"]


def test_lines():
    support.record("--", *command("8.2"), SCRIPT, "churn", 0.6)
    lines = SCRIPT.read_text().splitlines()
    loop = next(number for number, text in enumerate(lines, 1) if "the line of spin" in text)
    seen, spinning = set(), []
    for stack in scripted.stacks_with_lines(r".*\.php.*"):
        frames = [frame for frame in stack if isinstance(frame, tuple)]
        if frames and frames[-1][0] == "spin":
            (_, _, line), (callee, _, _), (_, _, own) = frames[-3:]
            assert callee == ("light" if line % 2 else "heavy"), frames
            seen.add(line)
            spinning.append(own)
    assert len(seen) > 25
    assert spinning.count(loop) >= 20 and spinning.count(loop - 1) >= 5


def test_the_line_of_an_instruction_that_is_only_in_a_register():
    Path("loop.php").write_text("<?php function loop() {\n"
                                "for ($i = 0; $i < 50000000; ++$i)\n"
                                "    if ($i < 0) return;\n"
                                "} loop();")
    support.record("--", *command("8.2"), "loop.php")
    assert {stack[-1][2] for stack in scripted.stacks_with_lines(r"\S+\.php")
            if stack and stack[-1][0] == "loop"} >= {2, 3}


@pytest.mark.in_turn
def test_stacks_of_traced_calls(spawn):
    program = shutil.copy(command("8.2")[0], Path.cwd())
    target = waiting(spawn, program, "-n", SCRIPT, "patient")
    with recording("--pid", target.pid, "-f", "php_output_write", "--threshold", 0, "--stacks"):
        go(target)
    calls = [event for event in support.exported("tracectl.trace") if event["kind"] == "call"]
    assert any(within(call["stack"], "{main}", "patient", "printf") for call in calls), calls


def test_the_stack_of_a_crash(daemon, spawn):
    target = waiting(spawn, *command("8.2"), SCRIPT, "pose")
    support.wait_for(lambda: scripted.is_resting(target.pid), "the workload to rest")
    daemon.ctl("start", "--name", "x", "--pid", target.pid, "-o", "x", "--no-file-flush",
               "--trigger", "crash")
    target.send_signal(signal.SIGSEGV)
    wait_for_state(daemon, "x", "finalized")
    crash, = (event for event in support.exported("x.1") if event["kind"] == "crash")
    assert within(crash["stack"], "{main}", *POSE)


def test_an_unknown_version_gets_native_frames_and_one_notice():
    program = Path(shutil.copy(command("8.2")[0], "."))
    program.write_bytes(program.read_bytes().replace(b"API20220829", b"API20990101"))
    result = support.record("--", "sh", "-c", '"$@"; "$@"', "sh", program.resolve(), "-nr",
                            "function own() { for ($i = 0; $i < 2e7; $i++); } own();")
    assert result.stderr.count("is an unknown version of PHP") == 1
    assert total(samples(), lambda frames: EVALUATOR in frames and "own" not in frames) > 20


def request(script, query=""):
    """Has php-fpm run a script, and waits for its end."""
    def record(kind, body=b""):
        return struct.pack(">BBHHxx", 1, kind, 1, len(body)) + body

    begin, parameters, standard_input, responder = 1, 4, 5, b"\0\1" + bytes(6)
    pairs = {"SCRIPT_FILENAME": str(script), "REQUEST_METHOD": "GET", "QUERY_STRING": query}
    body = b"".join(struct.pack(">BI", len(name), len(value.encode()) | 1 << 31)
                    + (name + value).encode() for name, value in pairs.items())
    with socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(support.PATIENCE)
        connection.connect("fpm.sock")
        connection.sendall(record(begin, responder) + record(parameters, body) + record(parameters)
                           + record(standard_input))
        answer = connection.makefile("rb").read()
    assert b"Status:" not in answer and b"Fatal" not in answer, answer


@pytest.fixture
def start_fpm(spawn):
    """Its worker is replaced after every few requests."""
    started = []

    def start(mode):
        support.require_root()
        root, here = support.available(php.from_debian), Path.cwd()
        Path("fpm.conf").write_text(f"error_log = {here}/fpm.log\n[www]\nlisten = fpm.sock\n"
                                    "pm = static\npm.max_children = 1\npm.max_requests = 8\n"
                                    "user = root\n")
        started.append(spawn(root / "usr/sbin/php-fpm8.2", "-nFR", "-p", here, "-y", "fpm.conf",
                             *(php.opcache_options(root, mode) if mode != "plain" else [])))
        support.wait_for(lambda: Path("fpm.log").exists()
                         and "ready to handle" in Path("fpm.log").read_text(), "php-fpm")
        return started[-1]

    yield start
    for master in started:
        master.send_signal(signal.SIGTERM)  # which ends its workers too
        master.wait(support.PATIENCE)


@pytest.mark.alone
@pytest.mark.parametrize("mode", ["opcache", "tracing"])
def test_workers_of_php_fpm(daemon, start_fpm, mode):
    daemon.ctl("start", "--name", "x", "--pid", start_fpm(mode).pid, "-o", "tracectl.trace")
    for _ in range(20):
        request(SCRIPT, "scene=brief&seconds=0.025")
    daemon.ctl("stop", "x")
    assert_brief(samples())


@pytest.mark.alone
def test_requests_that_use_the_same_memory_for_other_functions(start_fpm):
    """The scripts differ only in names, which tell what each calls."""
    script = Path("page.php").resolve()
    with recording("--pid", start_fpm("plain").pid, interrupt=True):
        for number in range(24):
            callee = ("crc32", "sha1")[number % 2]
            owner, method = (callee, "any") if number % 4 < 2 else ("any", callee)
            script.write_text(f"<?php class on_{owner} {{ static function on_{method}($call) {{"
                              "for ($i = 0; $i < 200; $i++) $call(str_repeat('x', 50000)); }}"
                              f"on_{owner}::on_{method}('{callee}');")
            request(script)
    pairs = {(method, callee) for frames, _ in samples() for method in frames if "::on_" in method
             for callee in ("crc32", "sha1") if callee in frames}
    assert len(pairs) == 4 and all(callee in method for method, callee in pairs), pairs
