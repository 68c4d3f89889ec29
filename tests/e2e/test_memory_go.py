"""Go's own heap profile, read from outside, against the program's pprof endpoint."""
import os
import re
import urllib.request
from pathlib import Path

import pytest

import readers
import support
from memory import MODE, Driven, by_name, recording, report
from support import WORKLOADS, conda_prefix, run, tool, tracectl

pytestmark = pytest.mark.in_turn

TYPES = {"inuse_space": "live_bytes", "alloc_space": "allocated_bytes",
         "alloc_objects": "allocations"}


def build(version, source, *flags):
    go = tool("go") if version == "debian" else \
        conda_prefix(f"go={version}", dependencies=False) / "bin" / "go"
    run(go, "build", *flags, "-o", "program", WORKLOADS / source, timeout=600,
        env={**os.environ, "CGO_ENABLED": "0", "GOTOOLCHAIN": "local"})
    return "./program"


def flat(path, kind):
    text = readers.pprof(path, "-top", "-symbolize=none", f"-sample_index={kind}",
                         "-nodefraction=0", *(["-unit=B"] if "space" in kind else []))
    return {name: int(value) for value, name in
            re.findall(r"^ *(\d+)B? .* (main\.\w+)(?: \(inline\))?$", text, re.MULTILINE)}


def live_now(daemon):
    daemon.ctl("snapshot", "x", "-o", "early")
    return report("early")["live_bytes"]


@pytest.mark.parametrize("version, flags, arguments", [
    ("debian", [], []), ("debian", ["-ldflags=-s -w"], ["own-rate"]),
    ("1.26.3", ["-ldflags=-s -w"], [])])
def test_the_profile_is_that_of_the_programs_own_endpoint(daemon, spawn, version, flags, arguments):
    target = Driven(spawn, build(version, "go_heap.go", *flags), *arguments)
    address = target.answer()
    target.do("before")
    with recording(daemon, target, *MODE):
        support.wait_for(lambda: live_now(daemon), "the first reading")
        target.do("during", "during")
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    Path("own.pb.gz").write_bytes(opener.open(f"http://{address}/debug/pprof/heap").read())
    tracectl("export", "--format", "pprof", "-o", "ours.pb.gz")
    found = report()
    functions = by_name(found)
    for kind, key in TYPES.items():
        own, exported = flat("own.pb.gz", kind), flat("ours.pb.gz", kind)
        for name in "main.inlined", *(["main.scratch"] if kind != "inuse_space" else []):
            assert functions[name][key] == exported[name] == pytest.approx(own[name], abs=5)
    leak = found["functions"][0]
    assert leak["stack"][:5] == ["runtime.goexit", "runtime.main", "main.main", "main.remember",
                                 "main.inlined"]
    assert 0 < leak["grown_bytes"] < leak["live_bytes"] and leak["live_error_bytes"] > 0
    assert found["heap_estimated"] and found["processes"][0]["allocator"] == "Go"


def test_a_program_that_keeps_no_profile_gets_a_notice():
    result = support.record(*MODE, "--", build("debian", "go_stacks.go"), 300)
    assert "import runtime/pprof" in result.stderr
    assert "import runtime/pprof" in report()["processes"][0]["no_heap"]
