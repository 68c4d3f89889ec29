"""Naming a trace afterwards, from folders and from debuginfod."""
import functools
import http.server
import os
import shutil
import threading
from pathlib import Path

import pytest

from naming import (assert_mostly, build_id, copy_of, events, hot_lines, marked_line,
                    split_debug_file, weight)
from support import folded, query, record, run, tool, tracectl, workload

pytestmark = pytest.mark.together

CHAIN = ("main", "outer", "inner", "mix")


@pytest.fixture(autouse=True)
def no_servers(monkeypatch):
    monkeypatch.delenv("DEBUGINFOD_URLS", raising=False)
    Path("debug/deep").mkdir(parents=True)


def record_stripped(*flags, options=()):
    """Leaves a trace without names, and the program's debug file; the program itself is gone."""
    split_debug_file(copy_of("named.c", "-g", *flags), "kept.debug")
    record(*options, "--", "./named", 100)
    os.remove("named")
    assert folded() and not weight(folded(), "inner")


def symbolize(*arguments, **options):
    return tracectl("symbolize", "tracectl.trace", "-o", "named.trace", *arguments, **options)


def facts(trace):
    info = query("info", trace)
    return {key: value for key, value in info.items() if key != "bytes"}


@pytest.mark.parametrize("flags", [[], ["-fuse-ld=lld"], ["-no-pie"], ["-static"]],
                         ids=["ld", "lld", "non-pie", "static"])
def test_a_debug_file_alone_gives_names_and_lines(flags):
    record_stripped(*flags)
    os.rename("kept.debug", "debug/deep/any-name")
    symbolize("--debug-dir", "debug")
    assert_mostly(*CHAIN, trace="named.trace")
    assert facts("named.trace") == facts("tracectl.trace")
    assert os.stat("named.trace").st_mode & 0o777 == 0o600


def test_an_unstripped_binary_gives_the_same_lines_as_a_capture_would():
    record_stripped()
    shutil.copy(workload("named.c", "-g"), "debug")
    report = query("symbolize", "tracectl.trace", "-o", "named.trace", "--debug-dir", "debug")
    program, = [row for row in report["objects"] if row["path"].endswith("/named")]
    assert program["found"] and program["named"] >= 3 and program["lines"] >= 3
    lines = hot_lines("named.trace")
    for function in "mix", "inner", "outer":
        assert lines[function] == ("named.c", marked_line("named.c", function))


def test_lines_are_added_in_place_and_only_once():
    record("--symbols", "names", "--", workload("named.c", "-g"), 100)
    before = Path("tracectl.trace").read_bytes()
    tracectl("symbolize", "-o", "tracectl.trace")
    assert Path("tracectl.trace.old").read_bytes() == before
    assert_mostly(*CHAIN)
    symbolize()
    assert events("named.trace") == events("tracectl.trace")


def test_another_build_is_never_used():
    record_stripped()
    copy_of("named.c", "-g", "-Dinner=other")
    shutil.copy("named", "debug/named.debug")
    result = symbolize("--debug-dir", "debug")
    assert f"/named, build id {build_id('kept.debug')}; name its folder" in result.stderr
    assert folded("named.trace") == folded()


def test_overwritten_events_stay_counted():
    record_stripped(options=["--flight", "--buffer-size", "1K", "--buffer-max", 2,
                             "--frequency", 20000])
    symbolize("--debug-dir", ".")
    assert facts("tracectl.trace")["events"]["overwritten"] > 0
    assert facts("named.trace") == facts("tracectl.trace")


def test_a_torn_trace_stays_incomplete():
    record_stripped()
    os.truncate("tracectl.trace", os.path.getsize("tracectl.trace") - 5)
    symbolize("--debug-dir", ".")
    assert not facts("named.trace")["complete"]
    assert facts("named.trace")["events"] == facts("tracectl.trace")["events"]
    assert_mostly(*CHAIN, trace="named.trace")


@pytest.fixture
def server(monkeypatch):
    """A debuginfod server on the loopback, which serves the folder `served` and lists requests."""
    requests = []

    class Handler(http.server.SimpleHTTPRequestHandler):
        def log_request(self, *_):
            requests.append(self.path)

    handler = functools.partial(Handler, directory=Path("served").resolve())
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as httpd:
        threading.Thread(target=httpd.serve_forever, args=[0.02]).start()
        monkeypatch.setenv("DEBUGINFOD_URLS", f"http://127.0.0.1:{httpd.server_port}")
        monkeypatch.setenv("DEBUGINFOD_CACHE_PATH", str(Path("cache").resolve()))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield requests
        httpd.shutdown()


def serve(path, as_build):
    folder = Path("served/buildid") / as_build
    folder.mkdir(parents=True)
    os.rename(path, folder / "debuginfo")


def test_debuginfod_serves_symbolize_but_never_a_capture(server):
    record_stripped()
    assert server == []
    shutil.copy("kept.debug", "twin")
    run(tool("dwz"), "-m", "shared", "kept.debug", "twin")
    for path in "kept.debug", "shared":
        serve(path, build_id(path))
    symbolize()
    assert_mostly(*CHAIN, trace="named.trace")


def test_a_wrong_answer_from_debuginfod_is_refused(server):
    record_stripped()
    serve(copy_of("named.c", "-g", "-Dinner=other", name="wrong"), build_id("kept.debug"))
    assert "it is not of build" in symbolize().stderr
    assert folded("named.trace") == folded()


def test_bad_input_is_told_and_leaves_no_file():
    Path("tracectl.trace").write_text("not a trace, though long enough to have been one")
    assert "tracectl.trace" in symbolize(status=1).stderr
    record_stripped()
    assert "debug folder nowhere" in symbolize("--debug-dir", "nowhere", status=1).stderr
    assert "with -o" in tracectl("symbolize", "tracectl.trace", status=2).stderr
    assert "cannot write no/out" in tracectl("symbolize", "-o", "no/out", status=1).stderr
    assert "No space" in tracectl("symbolize", "-o", "/dev/full", status=1).stderr
    assert not Path("named.trace").exists()


def test_functions_that_share_a_tail_get_their_own_names():
    """Stripped, the two look like one function, since the first only jumps into the second."""
    Path("tail.s").write_text(
        ".globl unused, spin\n"
        ".type unused, @function\nunused: mov $1, %ecx; jmp 1f\n.size unused, . - unused\n"
        ".type spin, @function\nspin: mov $100000, %ecx; 1: dec %ecx; jnz 1b; ret\n"
        ".size spin, . - spin\n")
    Path("main.c").write_text(
        "#include <time.h>\nvoid unused(void), spin(void), (*volatile chosen)(void) = spin;\n"
        "int main(void) { unused(); while (clock() < CLOCKS_PER_SEC / 5) chosen(); }\n")
    run(tool("gcc"), "-O2", "-Wl,-z,noexecstack", "main.c", "tail.s", "-o", "debug/whole")
    run(tool("strip"), "debug/whole", "-o", "bare")
    record("--", "./bare")
    symbolize("--debug-dir", "debug")
    stacks = folded("named.trace")
    assert weight(stacks, "main", "spin") > 10 * (weight(stacks, "main", "unused") + 1)
