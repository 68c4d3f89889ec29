"""The limits of docs/values.md, at and past each, under a cap on memory and time."""
import json
import subprocess
from pathlib import Path

import pytest

import calls
import sampled
import support
from captures import assert_refused
from oversized import MIB, capped
from values import ask, timeline

costly = pytest.mark.costly
USER = 61001


def excess():
    return support.workload("excess.c")


def record(*arguments, memory=256 * MIB, **options):
    support.require_root()
    return capped("record", *calls.EXACT, "--ring-size", "32M", *arguments, memory=memory,
                  **options)


def build(source, *flags):
    Path("made.c").write_text(source)
    support.run(support.tool("gcc"), "-O1", *flags, "made.c", "-o", "made")
    return Path("made").resolve()


@pytest.mark.parametrize("most, make, words", [
    (32, lambda count: [f"--arg=a{i}=arg0" for i in range(count)], "32 values"),
    (16, lambda count: [f"--span=s{i}=f..g" for i in range(count)], "16 spans"),
    (40, lambda size: [f"--arg={'a' * size}=arg0"], "40 bytes"),
    (40, lambda size: [f"--span={'s' * size}=f..g"], "40 bytes"),
    (16, lambda count: ["--arg=a=b" + ".c" * count], "16 fields"),
])
def test_counts_of_options(most, make, words):
    def start(count):
        return capped("start", "--socket", "absent", "--pid=1", "-f", "f", *make(count),
                      memory=16 * MIB, status=None)

    assert_refused(start(most), "no daemon answers")
    assert_refused(start(most + 1), words, status=2)


def test_the_most_values_texts_and_pointers_of_a_probe():
    program = build("""
        #include <string.h>
        struct link { struct link *next; long number; char *text; };
        __attribute__((noipa)) long take(struct link *link) { return link->number; }
        int main(void) {
            static char text[2000];
            struct link link = { &link, 7, memset(text, 'x', sizeof(text) - 1) };
            return take(&link) - 7;
        }""", "-g")
    most = {"long": "str(link->text, 1024)", "short": "str(link->text, 256)",
            "far": "link" + "->next" * 7 + "->number",
            **{f"n{i}": "link->number" for i in range(13)}}
    record("-f", "take", *ask(**most), "--", program)
    call, = timeline()
    assert call["values"] == {**dict.fromkeys(most, 7), "long": "x" * 1024, "short": "x" * 256}
    for more, words in [({"n13": "link->number"}, "16 values"),
                        ({"short": "str(link->text, 257)"}, "1280 bytes"),
                        ({"far": "link" + "->next" * 8 + "->number"}, "8 pointers")]:
        assert_refused(record("-f", "take", *ask(**most | more), "--", program, status=None), words)


@pytest.mark.parametrize("depth", [3000, 6000])
def test_values_of_calls_past_the_most_that_are_open_are_unreadable(depth):
    record("-f", "nest", *ask(left="arg0"), "--", excess(), "calls", depth)
    # Their timeline would be nested too deeply for a JSON parser.
    found = [call for call in support.exported() if call.get("kind") == "call"]
    readable = [call for call in found if call["values"]["left"] is not None]
    assert len(found) == depth and min(depth, 3900) <= len(readable) <= 4096
    assert len({call["values"]["left"] for call in readable}) == len(readable)
    assert {call["values"]["left"] + call["depth"] for call in readable} == {depth}
    assert all(call["marks"] == {"left": "unreadable"}
               for call in found if call["values"]["left"] is None)


WORK = ["--span", "work=begin..finish", *ask(key="arg0")]


def assert_spans(count, most, *files):
    """A span takes a second place in the table as it ends, so the last place is of no use."""
    work = calls.functions(*files)["work"]
    assert (work["calls"], work["untimed"]) == (count, count - most)


@costly
@pytest.mark.parametrize("count", [65535, 65536, 70000])
def test_spans_past_the_most_that_are_open_are_untimed(count):
    record(*WORK, "--", excess(), "spans", count, stdin=subprocess.DEVNULL)
    assert_spans(count, 65535)


@pytest.mark.parametrize("count", [pytest.param(4095, marks=costly), 5000])
def test_a_user_has_fewer_open_spans(daemon, spawn, count):
    daemon.socket.chmod(0o666)
    identity = {"user": USER, "group": USER, "extra_groups": [], "cwd": "/"}
    for program in support.TRACECTL, excess():
        support.run("install", program, daemon.folder)
    target = sampled.waiting(spawn, daemon.folder / "excess", "spans", count, **identity)

    def ctl(*arguments):
        return support.run(daemon.folder / "tracectl", *arguments, "--socket", daemon.socket,
                           **identity).stdout

    ctl("start", "--name", "x", "--pid", target.pid, *WORK, "--threshold", "1h")
    sampled.go(target)
    assert calls.finish(target) == f"{count}\n"
    support.wait_for(lambda: json.loads(ctl("status", "x", "--json"))["state"] == "finalized",
                     "the capture to end")
    assert_spans(count, 4095, *daemon.state.rglob("x.trace"))


def with_usdt_sites(count, arguments):
    operands = " ".join(f"-4@${number}" for number in range(arguments))
    Path("sites.s").write_text(f"""
        .globl sites
        .type sites, @function
        sites: .rept {count}
        1: nop
        .pushsection .note.stapsdt, "", @note
        .balign 4
        .long 8, 3f - 2f, 3
        .asciz "stapsdt"
        2: .quad 1b, 0, 0
        .asciz "many", "site", "{operands}"
        3: .balign 4
        .popsection
        .endr
        ret
        .size sites, . - sites
        .section .note.GNU-stack, "", @progbits
        """)
    return build("void sites(void); int main(void) { sites(); }", "sites.s")


@pytest.mark.parametrize("arguments", [12, 13])
def test_arguments_of_a_usdt_site(arguments):
    record("-f", "usdt:many:site", "--", with_usdt_sites(1, arguments))
    call, = timeline()
    assert call["values"] == {f"arg{number}": number for number in range(12)}


@costly
def test_usdt_sites_in_a_file():
    def listed(count, status):
        return capped("functions", with_usdt_sites(count, 1), "usdt:many:site", "--json",
                      memory=512 * MIB, status=status)

    assert len(json.loads(listed(100_000, 0).stdout)["usdt"]) == 100_000
    assert_refused(listed(100_001, None), "limit of 100000 USDT sites")


@costly
@pytest.mark.parametrize("values, most", [(1, 65536), (16, 16384)])
def test_probes_past_the_most_that_have_values_are_skipped(values, most):
    count = most + 10
    Path("many.s").write_text("".join(
        f".type f{i}, @function\nf{i}: push %rbx; pop %rbx; ret\n.size f{i}, 3\n"
        for i in range(count)) + ".globl all\nall:\n" + "".join(
        f"mov ${i}, %edi; call f{i}\n" for i in range(count))
        + 'ret\n.section .note.GNU-stack, "", @progbits\n')
    program = build("void all(void); int main(void) { all(); }", "many.s")
    record("-f", "made:f[0-9]*", *ask(**{f"v{i}": "arg0" for i in range(values)}), "--", program,
           memory=1024 * MIB, seconds=300)
    found = timeline()
    assert len(found) == most and len(support.query("report")["trace"]["skipped"]) == 10
    assert all([*call["values"].values()] == [int(call["name"][1:])] * values for call in found)
