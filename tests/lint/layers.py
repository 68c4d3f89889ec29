"""Checks that includes point down the layers of docs/architecture.md."""
import re
import sys
from collections.abc import Iterator
from pathlib import Path

# What lies directly under each layer. A layer may include anything under it, however far.
BENEATH: dict[str, list[str]] = {
    "ctl": ["capture", "export"],
    "daemon": ["capture", "export"],
    "capture": ["modes"],
    "modes": ["pipeline"],
    "pipeline": ["runtimes"],
    "runtimes": ["target"],
    "target": ["binary"],
    "binary": ["trace", "bpf"],
    "export": ["analysis"],
    "analysis": ["trace"],
    "trace": ["options"],
    "options": ["base"],
    "base": [],
    "bpf": ["vmlinux", "base"],
    "vmlinux": [],
}
INCLUDE = re.compile(r'\s*#\s*include\s*"([^"]+)"')


def reachable(layer: str) -> set[str]:
    found = {layer}
    for lower in BENEATH[layer]:
        found |= reachable(lower)
    return found


def layer_of(path: str) -> str:
    return path.removeprefix("userspace/").split("/")[0]


def violations(path: str) -> Iterator[str]:
    layer = layer_of(path)
    if layer not in BENEATH:
        yield f"{path}: {layer} is not a layer; add it to {__file__}"
        return
    for number, line in enumerate(Path(path).read_text().splitlines(), 1):
        match = INCLUDE.match(line)
        # A bare name is a neighbour or a generated header.
        if not match or "/" not in match[1]:
            continue
        if ".." in match[1].split("/") or layer_of(match[1]) not in reachable(layer):
            yield f"{path}:{number}: {layer} may not include {match[1]}, which is not under it"


def main() -> int:
    found = [message for path in sys.argv[1:] for message in violations(path)]
    for message in found:
        print(message, file=sys.stderr)
    return bool(found)


if __name__ == "__main__":
    sys.exit(main())
