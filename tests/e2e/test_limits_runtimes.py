"""The limits of the runtimes' names, lines and calls from native code, at and past each."""
from pathlib import Path

import pytest

import scripted
import support
from harness import php, runtimes
from naming import hot_lines
from sampled import is_whole, samples, waiting

pytestmark = pytest.mark.costly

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


@pytest.mark.parametrize("language", SCRIPTS)
def test_a_long_name_is_cut(spawn, language):
    command, script = SCRIPTS[language]
    Path("script").write_text(script.replace("PAST", "p" * (MOST + 1)).replace("AT", "a" * MOST))
    target = waiting(spawn, *support.available(command), "script")
    support.record("--pid", target.pid, "--clock", "wall", "--duration", "500ms")
    names = {frame.removeprefix("Object#") for frames, _ in samples() for frame in frames}
    assert {"a" * MOST, "p" * MOST + "..."} <= names


def java(*flags):
    return [runtimes.jdk(runtimes.JAVAS[0]) / "java", "-XX:-UsePerfData", *flags]


# The command, the file, and the text before and after the lines of a function that then waits.
LONG_FUNCTIONS = {
    "python": (SCRIPTS["python"][0], "long.py", "import time\ndef lengthy(x):\n", "    x = x\n",
               '    print("ready", flush=True); time.sleep(600)\nlengthy(0)\n'),
    "ruby": (SCRIPTS["ruby"][0], "long.rb", "\ndef lengthy(x)\n", "x = 7\n",
             'puts "ready"; $stdout.flush; sleep 600 end\nlengthy(0)\n'),
    "java": (java, "Long.java", "class Lengthy {\nstatic void lengthy(int x) throws Exception {\n",
             "x++;\n", 'System.out.println("ready"); Thread.sleep(600000); }\n'
             "public static void main(String[] words) throws Exception { lengthy(0); } }\n"),
}


@pytest.mark.parametrize("language, lines, is_known", [
    ("python", 6500, True), ("python", 6600, False),
    ("ruby", 5300, True), ("ruby", 5500, False),
    ("java", 1000, True), ("java", 1030, False)])
def test_a_line_past_the_longest_table_is_absent(spawn, language, lines, is_known):
    command, name, head, line, tail = LONG_FUNCTIONS[language]
    Path(name).write_text(head + line * lines + tail)
    target = waiting(spawn, *support.available(command), name)
    support.record("--pid", target.pid, "--clock", "wall", "--duration", "500ms")
    assert any("lengthy" in frame for frames, _ in samples() for frame in frames)
    found = [line for function, (_, line) in hot_lines("tracectl.trace").items()
             if "lengthy" in function]
    assert found == ([lines + 3] if is_known else [])


REFLECTING = """class Reflecting {
    public static void descend(int left) throws Exception {
        if (left > 0)
            Reflecting.class.getMethod("descend", int.class).invoke(null, left - 1);
        System.out.println("ready");
        System.in.read();
    }
    public static void main(String[] words) throws Exception { descend(Integer.valueOf(words[0])); }
}"""


@pytest.mark.parametrize("calls", [31, 32])
def test_calls_from_native_code_into_java(spawn, calls):
    Path("Reflecting.java").write_text(REFLECTING)
    command = support.available(java, "-Dsun.reflect.inflationThreshold=1000")
    support.run(command[0].with_name("javac"), "Reflecting.java")
    # The first is that of main().
    stacks = scripted.blocked_stacks(waiting(spawn, *command, "Reflecting", calls - 1))
    frames, = {tuple(frames) for frames, _ in stacks if "Reflecting.descend" in frames}
    assert is_whole(frames) == (calls == 31)
    assert frames.count("Reflecting.descend") >= 31
