"""-f usdt:..., on a program of ours and on Debian's Python."""
import shutil
import signal
import subprocess

import pytest

import calls
import probed
import readers
import support
from calls import EXACT, MS, patterns
from support import query, record, tracectl
from values import ask, counts_by, refusal, timeline, values_of

pytestmark = pytest.mark.in_turn

START, DONE = "usdt:shop:order__start", "usdt:shop:order__done"


def program(*flags, compiler=None):
    library = support.workload("usdt_library.c", "-shared", "-fPIC", name="libprices.so")
    return support.workload("usdt_user.c", library, *flags, compiler=compiler)


class Shop:
    """A running usdt_user.c."""

    def __init__(self, spawn):
        self.process = calls.start(spawn, program())
        assert self.do("") == 0

    def do(self, command):
        """Returns the semaphore of order__start."""
        self.process.stdin.write(command + "\n")
        self.process.stdin.flush()
        return int(self.process.stdout.readline())


def test_functions_lists_them_with_their_arguments():
    listed = query("functions", program())["usdt"]
    assert [(site["name"], site["object"]) for site in listed if site["name"].endswith("p")] == [
        ("usdt:library:lookup", "libprices.so")]
    kinds = next(site for site in listed if site["name"] == "usdt:shop:kinds")
    assert (kinds["arguments"], kinds["semaphore"]) == (["i8", "u16", "i32", "u64", "i32", "f64"],
                                                        True)
    text = tracectl("functions", program(), "usdt:shop:order-*").stdout
    assert [line.split(None, 2)[2].split() for line in text.splitlines()[1:]] == [
        [START, "u64,", "i32"], [DONE, "i32"], [DONE, "i32"]]


@pytest.mark.parametrize("compiler, flags", [
    pytest.param("gcc", [], marks=pytest.mark.guest), ("gcc", ["-O0"]), ("clang", []),
    ("gcc", ["-fno-pie", "-no-pie"])])
def test_arguments_have_their_types(compiler, flags):
    record("-f", "usdt:shop:*", "--", program(*flags, compiler=compiler), "types")
    assert [(call["name"], list(call["values"].values())) for call in timeline()] == [
        ("usdt:shop:kinds", [-3, 65535, -100000, 2 ** 64 - 1, -42, 2.5]),
        ("usdt:shop:places", [-5, 12, 13, -3])]


@pytest.mark.parametrize("way", [pytest.param("link", marks=pytest.mark.guest), "tracefs"])
def test_probes_are_instants_within_calls(way, monkeypatch):
    monkeypatch.setenv("TRACECTL_ATTACH", way)
    record(*patterns("order", "usdt:shop:order__*", "usdt:libprices:library:lookup"), "--stacks",
           "--threshold", "1h", *ask(item="str(arg0)@order__start", name="str(arg0)@library:*"),
           "--", program(), "orders")
    found = timeline()
    assert calls.outline(found) == [(0, "order"), (1, START), (1, DONE)] * 2 + [
        (0, "usdt:library:lookup")]
    assert [(values["item"], values["arg1"]) for values in values_of(START)] == [
        ("tea", 20), ("cake", 1)]
    assert values_of(DONE) == [{"arg0": 1}, {"arg0": 0}]
    assert found[-1]["values"]["name"] == "price"
    assert found[-1]["stack"][-1] == "library_lookup"
    assert (found[1]["instant"], found[1]["duration_ns"]) == (True, 0)
    assert found[1]["stack"][0] == "_start" and found[1]["stack"][-1] == "order"
    assert found[2]["start_ns"] - found[1]["start_ns"] >= 20 * MS
    # The two sites of one probe are one row.
    rows = calls.functions()
    assert (rows[DONE]["calls"], rows[DONE]["instants"], rows[DONE]["max_ns"]) == (2, 2, 0)


@pytest.mark.parametrize("way, scope", [pytest.param("link", "process", marks=pytest.mark.guest),
                                        ("link", "file"), ("tracefs", "process"),
                                        ("tracefs", "file")])
def test_a_semaphore_is_set_only_while_the_probe_is_in(way, scope, spawn, monkeypatch):
    support.require_root()
    monkeypatch.setenv("TRACECTL_ATTACH", way)
    shop = Shop(spawn)
    for ending in signal.SIGINT, signal.SIGKILL:
        recorder = spawn(support.TRACECTL, "record", "--pid", shop.process.pid, "-f", START,
                         "--probe-scope", scope, "-o", ending.name)
        support.wait_for(lambda: recorder.poll() or probed.is_active(recorder), "the start")
        assert shop.do("orders") == 1
        recorder.send_signal(ending)
        recorder.wait(support.PATIENCE)
        support.wait_for(lambda: shop.do("") == 0, "the semaphore to be cleared")
    assert calls.column("calls", "SIGINT") == {START: 2}
    assert calls.breakpoints(shop.process.pid, program()) == {}
    # This also removes what the killed one has left in tracefs.
    record("-f", START, "--", program(), "orders")


def test_a_child_has_the_semaphore_from_its_start():
    record("-f", START, "--", probed.private_copy(program()), "fork")
    assert calls.column("calls") == {START: 2}


@pytest.mark.parametrize("way", ["link", "tracefs"])
def test_a_function_and_a_probe_can_share_an_instruction(way, monkeypatch):
    monkeypatch.setenv("TRACECTL_ATTACH", way)
    listed = query("functions", program())
    assert next(each["entry"] for each in listed["functions"] if each["name"] == "tick") == next(
        each["offset"] for each in listed["usdt"] if each["name"] == "usdt:shop:tick")
    record(*patterns("tick", "usdt:shop:tick"), *EXACT, "--", program(), "ticks")
    assert calls.outline(timeline()) == [(0, "tick"), (1, "usdt:shop:tick")] * 1000


def test_perfetto_has_them_as_instants():
    record("-f", START, *ask(item="str(arg0)@order-start"), "--", program(), "orders")
    tracectl("export", "--format", "perfetto", "-o", "trace.pftrace")
    assert readers.perfetto("trace.pftrace", """select name, dur,
        extract_arg(arg_set_id, 'debug.item') from slice where category = 'call'
        order by ts""") == [[(START, 0, "tea"), (START, 0, "cake")]]


def test_pythons_own_probes_agree_with_its_audit_hook():
    python = shutil.copy(support.tool("/usr/bin/python3"), "python3")
    script = """if True:
        import collections, sys
        seen = collections.Counter()
        sys.addaudithook(lambda event, arguments: seen.update([event]))
        for i in range(500):
            sys.audit(f"shop.event{i % 7}")
        print(*(seen[f"shop.event{i}"] for i in range(7)))"""
    result = record("-f", "usdt:python:audit", *ask(event="str(arg0)"), "--", f"./{python}", "-c",
                    script, stdin=subprocess.DEVNULL)
    counts = counts_by("event", "usdt:python:audit")
    assert [counts[f"shop.event{i}"] for i in range(7)] == list(map(int, result.stdout.split()))


def test_refusals():
    command = ["--", program(), "orders"]
    assert f"near matches: {START}" in refusal("-f", "usdt:shop:order__strat", *command)
    assert "no USDT probe" in refusal("-f", START, "--", calls.plain())
    assert "PROVIDER:NAME" in refusal("-f", "usdt:order__start", *command, status=2)
    assert "need trace in --mode" in refusal("--mode", "coverage", "-f", START, *command, status=2)
    assert "it has no 'result', only arg0 to arg1" in refusal("-f", START, *ask(x="result"),
                                                              *command)
    assert "str() takes an address" in refusal("-f", START, *ask(x="str(arg1)"), *command)
