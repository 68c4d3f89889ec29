"""What warnings and reports tell the user to do can be done, and their rows can be told apart."""
import re
import subprocess
from pathlib import Path

import pytest

import calls
import probed
import support

pytestmark = pytest.mark.in_turn


def plugin(*flags):
    return support.workload("on_demand_plugin.c", "-shared", "-fPIC", *flags, name="libplugin.so")


@pytest.mark.parametrize("is_there_at_start", [True, False])
def test_naming_a_file_by_its_path_is_advised_only_where_that_helps(spawn, is_there_at_start):
    built = plugin()
    if is_there_at_start:
        probed.private_copy(built)
    puppet = probed.recorded_puppet(spawn, support.workload("on_demand.c"), "-f",
                                    "libplugin:plugin_work", stderr=subprocess.PIPE)
    library = Path("libplugin.so").resolve() if is_there_at_start else probed.private_copy(built)
    puppet.do(f"load {library}")
    support.wait_for(lambda: calls.breakpoints(puppet.pid, library), "the probes")
    puppet.finish()
    assert probed.gaps() == {(puppet.pid, "libplugin.so", "new file")}
    told = puppet.process.stderr.read() + support.tracectl("report").stdout
    assert bool(re.search("(its|that) path", told)) == is_there_at_start


def test_probe_instead_names_neither_the_function_nor_one_that_jumps_back():
    support.record("-f", "ping", "-f", "pong", "-f", "again", "--exits", "safe", "--",
                   support.workload("calls_circle.c"))
    assert calls.column("probe_instead") == dict.fromkeys(["ping", "pong", "again"], "its caller")


@pytest.mark.parametrize("mode, flags, name", [("trace", [], "step_1"),
                                               ("coverage", ["--missed"], "step_2")])
def test_rows_of_files_and_builds_of_one_name_differ(mode, flags, name):
    for trace, folder, level in (("a", "x", "-O1"), ("b", "x", "-O2"), ("c", "y", "-O0")):
        Path(folder).mkdir(exist_ok=True)
        program = probed.private_copy(support.workload("on_demand.c", level), f"{folder}/p")
        support.record("--mode", mode, "-f", name, "--", program, input="call 1\n", output=trace)

    def objects(*traces):
        text = support.tracectl("report", *flags, *traces).stdout
        return set(re.findall(rf"{name} +(\S+(?: \(build \w+\))?)", text))

    assert objects("a", "c") == {str(Path(folder, "p").resolve()) for folder in "xy"}
    assert [label[:9] for label in objects("a", "b")] == ["p (build "] * 2
    assert len(objects("a", "b", "c")) == 3
