"""When many stacks are partial or many samples unnamed, the output names the file and a remedy."""
import re

import pytest

from naming import copy_of
from support import record, run, tool, tracectl, workload
from traces import KERNEL, Trace, frame

pytestmark = pytest.mark.together

LIBRARY = {"path": "/lib/libfast.so", "build_id": "0badf00d"}
JIT = {"path": "[anon]", "kind": 3}
SCRIPT = {"path": "/srv/index.php", "kind": 4}
TOO_DEEP, UNREADABLE, NO_UNWIND_DATA = 1, 2, 3


def advice(*options):
    return tracectl("report", *options).stderr


def test_the_file_in_which_most_walks_end_is_blamed():
    (Trace().samples("main work", 880)
     .samples([frame("assembly", LIBRARY), "callback"], 100, partial=NO_UNWIND_DATA)
     .samples("descend", 20, partial=TOO_DEEP).write())
    for options in [], ["--tree"], ["--json"]:
        assert re.fullmatch(r"tracectl: warning: 12\.0% of stacks are partial, and 10\.0% end in "
                            r"/lib/libfast\.so \(no unwind data\); have its compiler .*-fasync.*\n",
                            advice(*options))
    assert advice("--to", "800ms") == ""


@pytest.mark.parametrize("obj, remedy", [
    (LIBRARY, "tracectl symbolize"), ({"path": "/bin/bare"}, "not stripped"), (JIT, "perf-PID.map"),
])
def test_the_file_with_most_unnamed_samples_is_blamed(obj, remedy):
    (Trace().samples([frame(""), "named"], 70).samples(["main", frame("")], 10)
     .samples(["main", frame("", obj), frame("vfs_read", KERNEL)], 20).write())
    assert f"30.0% of stacks are in functions without a name, 20.0% in {obj['path']};" in advice()
    assert remedy in advice()


def test_a_notice_is_repeated_if_many_stacks_pass_through_its_file():
    (Trace().add("notice", text="no Lua", object=LIBRARY["path"])
     .add("notice", text="no Perl", object="/bin/perl").add("notice", text="paused")
     .samples("main work", 800)
     .samples(["main", frame("pcall", LIBRARY), frame("execute", LIBRARY), "free"], 200).write())
    assert advice() == "tracectl: warning: 20.0% of stacks lack frames: no Lua\n"
    assert advice("--to", "700ms") == ""
    tracectl("export", "tracectl.trace", "--format", "trace", "--from", "900ms", "-o", "end")
    assert advice("end") == "tracectl: warning: 100.0% of stacks lack frames: no Lua\n"


@pytest.mark.parametrize("sound, faulty, warnings", [(950, 50, 0), (949, 51, 2), (1, 9, 0)])
def test_a_small_share_or_a_handful_is_no_cause_for_a_warning(sound, faulty, warnings):
    Trace().samples("main", sound).samples([frame("")], faulty, partial=NO_UNWIND_DATA).write()
    assert advice().count("warning") == warnings


def test_record_blames_a_stripped_program():
    assert "warning" not in record("--", copy_of("named.c"), 200).stderr
    run(tool("strip"), "named")
    for text in record("--", "./named", 200).stderr, advice():
        assert re.search(r"without a name, [\d.]+% in /\S+/named; install its debug", text)


def test_record_blames_code_that_cannot_be_unwound():
    text = record("--", workload("no_cfi.c"), "false_return", 300).stderr
    assert re.search(r"stacks are partial, and [\d.]+% end in /\S+/no_cfi .*\.cfi", text)


def test_record_says_when_it_judges_by_the_start_of_a_long_trace():
    run(tool("strip"), copy_of("named.c"), "-o", "bare")
    text = record("--frequency", 10000, "--", "./bare", 5000).stderr
    assert re.search(r"of the trace's first stacks are in functions without a name.*/bare;", text)


def test_a_script_is_not_blamed_for_the_native_code_that_it_calls():
    Trace().samples([frame("main", SCRIPT), frame("match", JIT)], 20,
                    partial=NO_UNWIND_DATA).write()
    assert "end in [anon] (no unwind data); have the JIT compiler" in advice()


def test_a_stack_that_ends_in_a_runtime_may_have_no_remedy():
    Trace().samples([frame("main", SCRIPT), "work"], 20, partial=UNREADABLE).write()
    assert "end in /srv/index.php (unreadable stack); there is no remedy if" in advice()
