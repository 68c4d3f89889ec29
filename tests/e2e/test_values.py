"""--arg, --args with DWARF, and the views of values."""
import os
import shutil

import pytest

import calls
import readers
import support
from calls import EXACT, MS, patterns
from support import WORKLOADS, record, run, tool, tracectl
from values import ask, calls_by, counts_by, refusal, timeline, values_of

pytestmark = pytest.mark.in_turn

BUILDS = [("gcc", "-O2"), ("gcc", "-O0"), ("clang", "-O2"), ("clang", "-O0"),
          ("gcc", "-O2 -gdwarf-4 -fcf-protection"), ("gcc", "-O2 -flto")]
SCALARS = {"tiny": -3, "small": 65535, "real": None, "number": -100000, "wide": 2 ** 64 - 1,
           "flag": True, "colour": "GREEN", "seventh": -7, "eighth": 8, "result": 100000}


def program():
    return support.workload("values.c", "-g")


@pytest.mark.parametrize("compiler, flags", [pytest.param(*BUILDS[0], marks=pytest.mark.guest),
                                             *BUILDS[1:]])
def test_parameters_and_fields_of_c(compiler, flags):
    binary = support.workload("values.c", "-g", *flags.split(), compiler=compiler)
    of_request = {"method": "POST", "status": 200, "is_secure": 1, "change": -7, "weight": 2.5,
                  "ratio": 0.25, "colour": "BLUE", "raw": -2}
    result = record(
        *patterns("scalars", "handle", "by_value", "escapes", "fill", "count_first"), *EXACT,
        "--args", *ask(**{name: f"request->{name}@handle" for name in of_request}),
        *ask(uri="str(arg0->uri)@handle", word="request.words[1]@handle",
             parent="result->status@handle", item="request->pairs[2].second@handle",
             hidden="i32(request->opaque->0)@handle"),
        *ask(first="pair.first@by_value", second="pair.second@by_value",
             inside="whole.parent->status@by_value", after_call="str(buffer, result)@fill",
             before="pair->first@count_first"), "--", binary)

    assert "warning" not in result.stderr
    found = {call["name"]: call["values"] for call in timeline()}
    assert found["scalars"] == SCALARS
    assert found["handle"].items() >= {**of_request, "uri": "/index", "word": "one", "parent": 301,
                                       "item": 12, "hidden": 11, "name": "first"}.items()
    assert found["by_value"].items() >= {"first": -1, "second": 1 << 33, "inside": 301,
                                         "after": 9}.items()
    assert found["escapes"] == {"number": 77}
    assert found["fill"] == {"buffer": "stale", "after_call": "filled", "result": 6}
    assert found["count_first"]["before"] == 11


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
@pytest.mark.parametrize("level", ["-O0", "-O2", "-Os"])
def test_a_result_that_may_have_been_dropped_is_not_shown(compiler, level):
    binary = support.workload("values_results.c", "-g", level, compiler=compiler)
    right = {"ignored": 21, "constant": 42, "wanted": 13, "by_pointer": 14, "exported": 15}
    record(*patterns(*right), "--args", *EXACT, "--", binary)
    found = {call["name"].split(".")[0]: call["values"]["result"] for call in timeline()}
    dropped = {name for name in right if found[name] is None}
    assert found == right | dict.fromkeys(dropped)
    assert dropped <= (set() if (compiler, level) == ("gcc", "-O0") else {"ignored", "constant"})
    if level == "-O2":
        assert "the compiler may have dropped" in refusal("-f", "ignored", *ask(r="result"), "--",
                                                          binary)


def test_args_shows_parameters_in_place_of_registers():
    record("-f", "scalars", "--args", *EXACT, "--", program())
    (call,) = timeline()
    assert call["marks"] == {"real": "unreadable"}
    assert call["args"][1] == 65535
    assert tracectl("timeline").stdout.rstrip().endswith(
        "scalars tiny=-3 small=65535 real=[unreadable] number=-100000 "
        "wide=18446744073709551615 flag=true colour=GREEN seventh=-7 eighth=8 result=100000")


def test_without_dwarf_there_are_registers_and_offsets():
    record(*patterns("scalars", "handle"), *EXACT,
           *ask(tiny="i8(arg0)@scalars", seventh="arg6@scalars", eighth="i32(arg7)@scalars",
                back="u32(result)@scalars", method="str(arg0, 4)@handle",
                status="i16(arg0->4)@handle", uri="str(arg0[4], arg0[3])@handle"),
           "--", support.workload("values.c"))
    # The double takes no integer register.
    assert values_of("scalars")[0].items() >= {"tiny": -3, "seventh": -7, "back": 100000}.items()
    assert values_of("scalars")[0]["eighth"] == 8
    assert values_of("handle") == [{"method": "POST", "status": 200, "uri": "/index"}]


@pytest.mark.parametrize("compiler, flags", [("g++", "-O2"), ("g++", "-O0"),
                                             ("clang++", "-O2 -fstandalone-debug")])
def test_parameters_of_cxx(compiler, flags):
    binary = support.workload("values_classes.cc", "-g", "-std=c++17", *flags.split(),
                              compiler=compiler)
    record("-f", "shop::Order::add", "--args", *EXACT,
           *ask(tag="this->tag", name="this->name", state="arg0->state"), "--", binary)
    (call,) = timeline()
    assert call["values"].items() >= {
        "item": "tea", "amount": -3, "note": "fragile", "copy": "a copy", "result": True, "tag": 7,
        "name": "a name that is too long to be kept in place", "state": "Closed"}.items()


def test_this_is_an_address_even_where_it_is_a_string():
    record("-f", "*basic_string*::_M_construct*", "--args", *EXACT, "--",
           support.workload("values_classes.cc", "-g", "-std=c++17", "-O0", compiler="g++"))
    assert {type(call["values"]["this"]) for call in timeline()} == {int}


@pytest.mark.parametrize("level", [0, 3])
@pytest.mark.parametrize("package", [None, "rust=1.95"], ids=["Debian's", "1.95"])
def test_parameters_of_rust(package, level):
    rustc = support.conda_prefix(package) / "bin/rustc" if package else tool("/usr/bin/rustc")
    run(rustc, "-g", f"-Copt-level={level}", "-Clinker=cc", WORKLOADS / "values.rs")
    record(*patterns("add", "values::tail", "values::ignored"), "--args", *EXACT,
           *ask(id="order.id", owner="order.owner", width="order.size.0", state="order.state"),
           "--", "./values")
    call, tail, ignored = timeline()
    assert (tail["values"]["result"], ignored["values"]["result"]) == ("pot", None)
    assert call["values"].items() >= {"item": "tea", "amount": -30, "urgent": True, "result": -14,
                                      "id": 12, "owner": "ann", "width": -4,
                                      "state": "Closed"}.items()


def build_go(*flags):
    run(tool("go"), "build", *flags, "-o", "values", WORKLOADS / "values.go",
        env={**os.environ, "CGO_ENABLED": "0"})


@pytest.mark.parametrize("flags", [[], ["-gcflags=-N -l"]], ids=["optimised", "unoptimised"])
def test_parameters_of_go(flags):
    build_go(*flags)
    record(*patterns("main.(*order).add", "main.spill"), "--args", *EXACT,
           *ask(owner="o.owner@*.add", own_width="o.size.width@*.add", width="box.width@*.add",
                height="box.height@*.add", note="str(note)@*.add"), "--", "./values")
    added, spilled = (call["values"] for call in timeline())
    assert added.items() >= {"item": "tea", "amount": -30, "weight": None, "result.0": -27,
                             "result.1": 0,
                             "owner": "ann", "own_width": -4, "width": -6, "height": 7,
                             "note": "fragile"}.items()
    assert spilled == {**dict(zip([*"abcdefgh", "ninth", "tenth"], range(1, 11))), "result": 56}


def test_several_results_of_go():
    build_go()
    record(*patterns("main.several", "main.split"), "--args", *EXACT,
           *ask(height="result.box.height@main.several", start="str(result.2, 1)@main.several"),
           "--", "./values")
    several, split = (call["values"] for call in timeline())
    assert several.pop("result.err") > 0
    assert several == {"height": 9, "start": "a", "text": "ann", "result.head": "an",
                       "result.4": True, "result.code": -2,
                       **{f"result.{name}": None for name in ("ratio", "pair", "box", "last")}}
    assert split == {"number": 47, "result.0": 4, "result.1": True, "result.rest": 7}
    assert "it has 3 results; choose one: result.0, result.1, result.rest" in refusal(
        "-f", "main.split", *ask(r="result"), "--", "./values")


@pytest.mark.guest
def test_texts_that_are_long_odd_or_not_there():
    record("-f", "text", *EXACT, *ask(plain="string", long="str(string, 700)",
                                      counted="str(string, length)"), "--", program(), "texts")
    found = timeline()
    assert [call["values"]["plain"] for call in found] == [
        "e" * 256, "l" * 256, '\033[2J<script>"\n\\xff', "a", None, None, "far"]
    assert [call["values"]["counted"] for call in found] == [
        "e" * 256, "l" * 256, "\033[2J", "a\\x00b", None, None, "far"]
    assert found[1]["values"]["long"] == "l" * 700
    names = ["plain", "long", "counted"]
    cut, unreadable = dict.fromkeys(names, "cut"), dict.fromkeys(names, "unreadable")
    assert [call.get("marks") for call in found] == [None, cut, None, None, unreadable, unreadable,
                                                     None]


def test_a_text_stays_text_in_every_view():
    record("-f", "text", *EXACT, *ask(string="string"), "--", program(), "texts")
    by = ["--by", "arg:string"]
    for view in (["timeline"], ["timeline", "--json"], ["report", *by], ["report", "--tree", *by],
                 ["export", "--format", "jsonl"], ["export", "--format", "folded", *by]):
        output = tracectl(*view).stdout
        assert "[2J" in output and "\033" not in output, view
    assert 'string="\\x1b[2J<script>\\"\\x0a\\xff"' in tracectl("timeline").stdout
    tracectl("export", "--format", "flamegraph", *by, "-o", "page.html")
    with open("page.html") as page:
        text = page.read()
    assert "[2J" in text and "[2J<script>" not in text


def test_different_texts_never_look_the_same():
    paths = [b"q\xff", b"q\\xff", b"q\\", b'q\\"', b"C:\\x"]
    record("-f", "syscall:access", "--threshold", 0, "--", tool("/usr/bin/python3"), "-c",
           f"import os; [os.access(path, 0) for path in {paths}]")
    assert [values["path"] for values in values_of("syscall:access")[-5:]] == [
        "q\\xff", "q\\x5cxff", "q\\", 'q\\"', "C:\\x"]
    assert [line.split()[-2] for line in tracectl("timeline").stdout.splitlines()[-5:]] == [
        r'path="q\xff"', r'path="q\x5cxff"', r'path="q\x5c"', r'path="q\x5c\""', r'path="C:\x"']


@pytest.mark.guest
def test_short_calls_are_counted_by_value_up_to_a_limit():
    record("-f", "command", "--threshold", "250ms", "--max-overhead", "off", *ask(name="name"),
           "--", program(), "many", 1200)
    rows = calls_by("name", "command")
    expected = {f"value {i}": i % 7 + 1 for i in range(1000)}
    expected["value 0"] += 1
    expected["other"] = sum(i % 7 + 1 for i in range(1000, 1200)) + 1
    assert {value: row["calls"] for value, row in rows.items()} == expected
    assert rows["value 0"]["max_ns"] >= 300 * MS and rows["other"]["max_ns"] >= 300 * MS
    assert 0 < rows["value 6"]["min_ns"] <= rows["value 6"]["median_ns"] < 250 * MS
    # A call that is recorded keeps its own value, whichever row it is counted in.
    assert {"name": "value 1199"} in values_of("command")
    report = tracectl("report", "--by", "arg:name")
    assert "[other values]" in report.stdout and "--threshold 0 keeps all" in report.stderr


def test_there_is_no_such_limit_while_every_call_is_recorded():
    record("-f", "command", *EXACT, *ask(name="name"), "--", program(), "many", 1200)
    counts = counts_by("name", "command")
    assert len(counts) == 1200 and counts["value 1199"] == 1199 % 7 + 2


@pytest.mark.alone
def test_counts_by_value_stay_exact_when_the_kernel_has_no_room_for_them():
    """Five processes with 1,000 values each need more tallies than there are."""
    record("-f", f"{program()}:command", "--probe-scope", "file", "--threshold", "250ms",
           "--max-overhead", "off", "--ring-size", "32M", *ask(name="name"), "--", "sh", "-c",
           f"for i in 1 2 3 4 5; do {program()} many 1000 & done; wait")
    counts = counts_by("name", "command")
    assert counts == {f"value {i}": 5 * (i % 7 + 1 + (i in (0, 999))) for i in range(1000)}


@pytest.fixture
def served():
    record(*patterns("serve", "command"), *EXACT, *ask(user="user@serve", ms="milliseconds@serve"),
           "--", program(), "serve")


def test_the_timeline_sorts_and_filters_by_duration(served):
    longest = timeline("--sort", "duration")
    assert [call["duration_ns"] for call in longest] == sorted(
        (call["duration_ns"] for call in timeline()), reverse=True)
    assert timeline("--sort", "duration", "-n", 2) == longest[:2]
    assert longest[0]["values"] == {"user": "bob", "ms": 200}
    assert timeline("--min-duration", f"{longest[1]['duration_ns']}ns") == longest[:2]
    assert "... and 5 shorter calls" in tracectl("timeline", "--sort", "duration", "-n", 1).stdout
    assert tracectl("timeline", "--min-duration", "1h").stdout.startswith("No recorded call took")
    assert "time or duration" in tracectl("timeline", "--sort", "size", status=2).stderr


def test_groups_are_sorted_by_any_column(served):
    def order(key):
        return list(calls_by("user", "serve", "--sort", key))

    assert (order("max"), order("calls"), order("name")) == (
        ["bob", "ann"], ["ann", "bob"], ["ann", "bob"])


def test_values_reach_the_exports(served):
    assert [event["values"]["user"] for event in calls.records("call") if "values" in event] == [
        "ann", "bob", "ann"]
    tracectl("export", "--format", "perfetto", "-o", "trace.pftrace")
    assert readers.perfetto("trace.pftrace", """
        select extract_arg(arg_set_id, 'debug.user'), extract_arg(arg_set_id, 'debug.ms')
        from slice where name = 'serve' order by ts""") == [[("ann", 10), ("bob", 200), ("ann", 1)]]
    tracectl("export", "--format", "pprof", "-o", "profile")
    bob = readers.pprof("profile", "-sample_index=calls", "-tagfocus=user=bob", "-traces")
    assert bob.count("user:  bob") == 2 and "command" in bob and "ann" not in bob
    assert {tuple(frames) for frames, _ in support.folded("--by", "arg:user")} == {
        (user, "serve", *inner) for user in ("ann", "bob") for inner in ([], ["command"])}
    tracectl("export", "--format", "trace", "-o", "copy.trace")
    assert timeline("copy.trace") == timeline()


def test_grouping_by_a_value_that_is_not_there_says_which_are(served):
    assert counts_by("ms", "serve") == {1: 1, 10: 1, 200: 1}
    assert "no call has a value named 'usr'; record it with --arg, or choose among: user, ms" in (
        tracectl("report", "--by", "arg:usr").stderr)


def test_an_open_call_has_its_values(daemon, spawn):
    target = calls.start(spawn, program(), "hold")
    calls.expect(target, "ready")
    daemon.ctl("start", "--name", "x", "-o", "x", "--pid", target.pid, "-f", "hold",
               *ask(reason="reason"))
    calls.proceed(target)
    calls.expect(target, "hold")
    daemon.ctl("snapshot", "x", "-o", "snapshot")
    daemon.ctl("stop", "x")
    for path in "snapshot", "x":
        assert [(call["unfinished"], call["values"]) for call in timeline(path)] == [
            (True, {"reason": "hold"})]


@pytest.mark.parametrize("expression, message", [
    ("x=requets", "handle: it has no parameter 'requets'; it has: request, name"),
    ("x=arg2", "it has no parameter 'arg2'"),
    ("x=request->stauts", "request has no field 'stauts'; did you mean status? It has: method, "
                          "status, is_secure, change, weight, ratio, colour, raw, uri"),
    ("x=request->status.code", "short int is no struct"),
    ("x=request->pairs", "it is an array; add an index"),
    ("x=request->pairs[1]", "pair is a struct; add one of its fields: first, second"),
    ("x=request->opaque->next", "no type in which to look up 'next'"),
    ("x=str(request->status)", "str() takes a text, and this is short int"),
    ("x=str(name, request->weight)", "the length is no integer"),
    ("x=request" + "->parent" * 9 + "->status", "more than 8 pointers away"),
    ("x=arg0@hnadle", "'hnadle' matches none of the chosen probes")])
def test_an_expression_that_does_not_fit_is_refused(expression, message):
    assert message in refusal("-f", "handle", "--arg", expression, "--", program(), "hold")


def test_other_refusals():
    hold = ["--", program(), "hold"]
    assert "expected ) at its end" in refusal("-f", "handle", "--arg", "x=str(name", *hold,
                                              status=2)
    assert "no DWARF for it, and so no 'request'" in refusal(
        "-f", "handle", "--arg", "x=request", "--", support.workload("values.c"), "hold")
    assert "floating-point register" in refusal("-f", "scalars", "--arg", "x=real", *hold)
    assert "1280 bytes together" in refusal(
        "-f", "handle", *ask(a="str(name, 1024)", b="str(name, 257)"), *hold)


def test_an_expression_that_fits_only_some_probes_is_read_there_with_a_warning():
    result = record(*patterns("handle", "escapes"), *EXACT, *ask(n="number"), "--", program())
    assert "--arg 'n=number' is not read at 1 of 2 probes, such as handle:" in result.stderr
    assert [call.get("values") for call in timeline()] == [None, {"n": 77}]


@pytest.mark.parametrize("pattern, message", [
    ("kernel:vfs_read", "no probes in the kernel but those on system calls"),
    ("kprobe:vfs_read", "no probes in the kernel"),
    ("app.py:handle_request", "functions of a script"),
    ("handle_request", "not those written in python")])
def test_a_kind_of_probe_that_there_is_not_is_refused_as_that(pattern, message):
    text = refusal("-f", pattern, "--", tool("/usr/bin/python3"), "-c", "print('ran')")
    assert message in text and "stripped" not in text and "waiting" not in text


def test_a_program_may_still_be_named_kernel():
    shutil.copy(program(), "kernel")
    record("-f", "kernel:handle", "--", "./kernel")
    assert calls.column("calls") == {"handle": 1}
