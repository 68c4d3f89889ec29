"""The released commands and flags are still accepted."""
import json
import re
from typing import Any

from harness.debian import output_of
from release.shapes import changes
from release.versions import PRESENT, Version

# Parsing stops at the first flag that it refuses. With this one last, no command is carried out.
UNKNOWN = "--zzzzzz"
# By the word that the help has for the value.
VALUES = {"TIME": "1s", "SIZE": "64K", "TIME|SIZE": "1m", "KEY=VALUE": "k=v", "LIST": "sampling",
          "POLICY": "manual", "SPEC": "crash", "COUNT": "4"}


def commands(version: Version) -> dict[str, Any]:
    return {each["name"]: each for each in json.loads(version.run("describe-commands"))}


def spellings(flag: dict[str, Any]) -> list[list[str]]:
    names = [f"--{flag['name']}", *([f"-{flag['letter']}"] if flag["letter"] else [])]
    if not flag["value"]:
        return [[name] for name in names]
    values = {*re.findall(r"[a-z][\w-]*", f"{flag['choices']} {flag['value']}"),
              VALUES.get(flag["value"], "1")}
    return [words for value in sorted(values)
            for words in ([f"{names[0]}={value}"], *([name, value] for name in names))]


def accepts(version: Version, *words: str) -> bool:
    result = version.attempt(*words, UNKNOWN)
    return result.returncode == 2 and UNKNOWN in result.stderr


def test_every_flag_is_accepted_in_every_spelling(old: Version) -> None:
    lines = {(name, flag["name"]): [[name, *words] for words in spellings(flag)
                                    if accepts(old, name, *words)]
             for name, command in commands(old).items()
             for flag in command["flags"] if flag["name"] != "help"}
    assert len(lines) > 100 and [flag for flag in lines if not lines[flag]] == []
    assert not accepts(PRESENT, "report", "--absent")
    assert [line for each in lines.values() for line in each if not accepts(PRESENT, *line)] == []


def test_the_help_still_has_every_command_flag_and_choice(old: Version) -> None:
    def offers(version: Version) -> set[tuple[str, ...]]:
        return {(name, flag["name"], choice) for name, command in commands(version).items()
                for flag in command["flags"]
                for choice in ["", *re.findall(r"[\w-]+", flag["choices"])]}

    def flags_in_help(version: Version, name: str) -> set[str]:
        return set(re.findall(r"--[a-z][\w-]+", version.run(name, "--help").split("Examples:")[0]))

    assert len(offers(old)) > 100 and offers(old) <= offers(PRESENT)
    for name in commands(old):
        assert set() < flags_in_help(old, name) <= flags_in_help(PRESENT, name), name


def test_the_daemons_flags(old: Version) -> None:
    before, after = (set(re.findall(r"--[a-z][\w-]+", output_of(version.tracectld, "--help")))
                     for version in (old, PRESENT))
    assert "--check-config" in before and before <= after


def test_the_json_of_commands_that_read_no_trace(old: Version) -> None:
    for command in ["doctor"], ["functions", str(old.tracectl), "*"]:
        assert changes(old.query(*command), PRESENT.query(*command)) == [], command
