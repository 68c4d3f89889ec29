"""The system calls of tar and of a compiler, against strace -c."""
import pytest

from field.sandbox import Sandbox
from field.tracing import recipe, record_command
from harness.paths import tool


@pytest.mark.parametrize("command", [
    pytest.param(["tar", "--numeric-owner", "-cf", "headers.tar", "/usr/include/linux"], id="tar"),
    pytest.param(["gcc", "-O2", "-S", "-o", "hello.s", "hello.c"], id="gcc and its child")])
def test_counts_and_errors_are_those_of_strace(sandbox: Sandbox, command: list[str]) -> None:
    (sandbox.folder / "hello.c").write_text("#include <stdio.h>\nint main() { puts(\"hello\"); }")
    # Without random addresses, since how a program's heap grows depends on them.
    command = [tool("setarch"), "--addr-no-randomize", *command]
    sandbox.run(*command, as_root=True)
    sandbox.run(tool("strace"), "--follow-forks", "--summary-only", "--output=summary",
                "--summary-columns=name,calls,errors", *command, as_root=True)
    record, report = recipe("Which system calls does it make")
    trace, _ = record_command(sandbox, record, *command)

    rows = [line.split() for line in (sandbox.folder / "summary").read_text().splitlines()[2:-2]]
    theirs = {f"syscall:{name}": (int(calls), sum(map(int, errors)))
              for name, calls, *errors in rows}
    ours = {row["name"]: (row["calls"], sum(row.get("errors", {}).values()))
            for row in trace.query("report", *report)["trace"]["functions"]}
    print(f"strace: {sum(calls for calls, _ in theirs.values())} calls of {len(theirs)} kinds")
    assert len(theirs) > 15 and any(errors for _, errors in theirs.values())
    # strace counts a call as it returns.
    assert ours.pop("syscall:exit_group") == (1 + ("gcc" in command), 0)
    assert ours == theirs
    trace.assert_nothing_is_missing()
