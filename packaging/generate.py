"""Makes the manual pages, the completions and docs/options.md from tracectl's own tables.

usage: generate.py TRACECTL TEMPLATE [NAME=VALUE...]

Prints the template with each @NAME@ replaced: by its value, or by one of the PARTS below.
"""
import json
import re
import shlex
import subprocess
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path


@dataclass(frozen=True)
class Flag:
    name: str
    letter: str
    value: str
    help: str
    default: str
    choices: str
    group: str
    of_capture: bool
    repeatable: bool

    @property
    def spellings(self) -> list[str]:
        return [f"-{self.letter}"] * bool(self.letter) + [f"--{self.name}"]

    @property
    def words(self) -> list[str]:
        """The values to offer. A value such as cpu|wall names them itself."""
        named = re.fullmatch(r"[a-z]+(\|[a-z]+)+", self.value)
        return self.value.split("|") if named else self.choices.split()

    @property
    def kind(self) -> str:
        """What else a value can be completed from."""
        if self.name in ("pid", "unit"):
            return self.name
        return {"FILE": "file", "OUT": "file", "PATH": "file", "DIR": "folder"}.get(self.value, "")

    @property
    def meaning(self) -> str:
        return self.help + "." + " May be repeated." * self.repeatable


@dataclass(frozen=True)
class Command:
    name: str
    summary: str
    usage: str
    description: str
    flags: list[Flag]
    examples: list[dict[str, str]]

    @property
    def takes_capture(self) -> bool:
        return self.usage.startswith(("NAME", "[NAME]"))


def read_commands(tracectl: str) -> list[Command]:
    described = json.loads(subprocess.check_output([tracectl, "describe-commands"]))
    for item in described:
        item["flags"] = [Flag(**flag) for flag in item["flags"]]
    return [Command(**item) for item in described]


def capture_groups(commands: list[Command]) -> Iterator[tuple[str, Iterator[Flag]]]:
    record = next(command for command in commands if command.name == "record")
    return groupby((flag for flag in record.flags if flag.of_capture), lambda flag: flag.group)


def roff(text: str) -> str:
    escaped = text.replace("\\", r"\e").replace("-", r"\-").replace("'", r"\(aq")
    return r"\&" + escaped if escaped.startswith(".") else escaped


def man_entry(term: str, flag: Flag) -> Iterator[str]:
    yield from (".TP", term, roff(flag.meaning))
    if flag.default:
        yield roff(f"Default: {flag.default}.")


def man_flag(flag: Flag) -> Iterator[str]:
    names = ", ".join(rf"\fB{roff(spelling)}\fR" for spelling in flag.spellings)
    return man_entry(names + rf" \fI{roff(flag.value)}\fR" * bool(flag.value), flag)


def man_commands(commands: list[Command]) -> Iterator[str]:
    for command in commands:
        yield f'.SS "tracectl {command.name} {roff(command.usage)}"'
        yield "\n.PP\n".join(map(roff, command.description.split("\n")))
        if any(flag.of_capture for flag in command.flags):
            yield from (".PP", "It takes the", ".BR \"CAPTURE OPTIONS\" .")
        for flag in command.flags:
            if not flag.of_capture:
                yield from man_flag(flag)
        for example in command.examples:
            (purpose, line), = example.items()
            yield from (".PP", roff(purpose + ":"), ".RS", ".EX", roff(line), ".EE", ".RE")


def man_options(commands: list[Command]) -> Iterator[str]:
    for group, flags in capture_groups(commands):
        yield f'.SS "{group}"'
        for flag in flags:
            yield from man_flag(flag)


def man_keys(commands: list[Command]) -> Iterator[str]:
    for _, flags in capture_groups(commands):
        for flag in flags:
            value = roff(flag.value or "yes|no")
            yield from man_entry(rf"\fB{roff(flag.name)}\fR = \fI{value}\fR", flag)


def markdown_options(commands: list[Command]) -> Iterator[str]:
    for index, (group, flags) in enumerate(capture_groups(commands)):
        yield "\n" * bool(index) + f"## {group}\n\n| Option | Default | Meaning |\n|---|---|---|"
        for flag in flags:
            term = f"{', '.join(flag.spellings)} {flag.value}".strip()
            cells = (f"`{term}`", flag.default, flag.meaning)
            yield "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"


def bash_cases(commands: list[Command]) -> Iterator[str]:
    for command in commands:
        yield f"\t{command.name})"
        yield f"\t\tflags='{' '.join('--' + flag.name for flag in command.flags)} --help'"
        yield f"\t\tkind={'capture' if command.takes_capture else 'file'}"
        yield "\t\tcase $previous in"
        for flag in command.flags:
            if flag.value:
                yield (f"\t\t{'|'.join(flag.spellings)}) flags='' kind='{flag.kind}' "
                       f"words={shlex.quote(' '.join(flag.words))} ;;")
        yield "\t\tesac\n\t\t;;"


def zsh_flag(flag: Flag) -> Iterator[str]:
    actions = {"file": "_files", "folder": "_files -/", "pid": "_pids", "unit": "_tracectl_units"}
    action = f"({' '.join(flag.words)})" if flag.words else actions.get(flag.kind, " ")
    label = flag.value.replace(":", r"\:")
    description = re.sub(r"([][\\:])", r"\\\1", flag.help)
    for spelling in flag.spellings:
        joiner = ("=" if spelling.startswith("--") else "+") * bool(flag.value)
        yield shlex.quote("*" * flag.repeatable + f"{spelling}{joiner}[{description}]"
                          + f":{label}:{action}" * bool(flag.value))


def zsh_cases(commands: list[Command]) -> Iterator[str]:
    for command in commands:
        operands = "'*:file:_files'"
        if command.takes_capture:
            operands = "':capture:_tracectl_captures'"
        elif "COMMAND" in command.usage:
            operands = "'*:::command:_normal'"
        specs = [spec for flag in command.flags for spec in zsh_flag(flag)]
        yield f"\t{command.name}) _arguments -S \\\n\t\t" + " \\\n\t\t".join([*specs, operands])
        yield "\t\t;;"


PARTS: dict[str, Callable[[list[Command]], Iterator[str]]] = {
    "MAN_COMMANDS": man_commands,
    "MAN_OPTIONS": man_options,
    "MAN_KEYS": man_keys,
    "MARKDOWN_OPTIONS": markdown_options,
    "BASH_CASES": bash_cases,
    "ZSH_CASES": zsh_cases,
    "COMMAND_NAMES": lambda commands: iter([" ".join(command.name for command in commands)]),
    "ZSH_COMMANDS": lambda commands: ("\t\t" + shlex.quote(f"{command.name}:{command.summary}")
                                      for command in commands),
}


def main(tracectl: str, template: str, *assignments: str) -> None:
    commands = read_commands(tracectl)
    values = dict(assignment.split("=", 1) for assignment in assignments)

    def expand(match: re.Match[str]) -> str:
        return values[match[1]] if match[1] in values else "\n".join(PARTS[match[1]](commands))

    sys.stdout.write(re.sub(r"@([A-Z_]+)@", expand, Path(template).read_text()))


if __name__ == "__main__":
    main(*sys.argv[1:])
