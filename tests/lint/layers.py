"""Checks that includes keep to the layers of docs/architecture.md.

The examples below are its tests: `python3 -m doctest tests/lint/layers.py`.
"""
import re
import sys
from collections.abc import Iterator
from pathlib import Path

# What lies directly under each layer. A layer may include anything under it, however far.
BENEATH: dict[str, list[str]] = {
    "ctl": ["capture", "export"],
    "daemon": ["capture", "export"],
    "capture": ["modes"],
    "modes": ["probes"],
    "probes": ["pipeline"],
    "pipeline": ["stacks"],
    "stacks": ["runtimes"],
    "runtimes": ["target"],
    "target": ["objects"],
    "objects": ["binary"],
    "binary": ["arch", "trace", "bpf"],
    "arch": [],
    "export": ["analysis"],
    "analysis": ["trace"],
    "trace": ["options"],
    "options": ["base"],
    "base": [],
    "bpf": ["vmlinux", "base"],
    "vmlinux": [],
}
INCLUDE = re.compile(r'\s*#\s*include\s*(["<][^">]+[">])')
# libbpf, the kernel's BPF interface and the generated skeletons.
BPF_HEADER = re.compile(r'<bpf/.*|<linux/(bpf|btf).*|.*\.skel\.h.')
MODE_FOLDER = re.compile(r"modes/(\w+)/")
# The one folder of modes/ that is no mode, but what they share.
SHARED_BY_MODES = "probes"


def reachable(layer: str) -> set[str]:
    return {layer}.union(*map(reachable, BENEATH[layer]))


def layer_of(path: str) -> str:
    return path.removeprefix("userspace/").split("/")[0]


def objection(path: str, include: str) -> str | None:
    """Why that file may not have that include, if so.

    >>> objection("userspace/capture/x.c", '"base/vec.h"')
    >>> objection("userspace/modes/calls/x.c", '"modes/probes/x.h"')
    >>> objection("userspace/trace/x.c", '"capture/x.h"')
    'it is not under trace'
    >>> objection("userspace/export/x.c", '"userspace/binary/x.h"')
    'it is not under export'
    >>> objection("ctl/x.c", '"daemon/x.h"')
    'it is not under ctl'
    >>> objection("userspace/analysis/x.c", "<bpf/libbpf.h>")
    'analysis knows nothing of BPF'
    >>> objection("userspace/base/x.c", '"calls.skel.h"')
    'base knows nothing of BPF'
    >>> objection("userspace/base/x.c", '"base/../trace/x.h"')
    'write it as "layer/file.h"'
    >>> objection("userspace/base/x.c", '"x.h"')
    'write it as "layer/file.h"'
    >>> objection("userspace/target/x.c", '"vmlinux/core.h"')
    'it is for BPF programs only'
    >>> objection("userspace/modes/gpu/x.c", '"modes/calls/x.h"')
    'one mode may not depend on another'
    >>> objection("userspace/modes/probes/x.c", '"modes/calls/x.h"')
    'one mode may not depend on another'
    >>> objection("userspace/binary/symbols/symbols.c", "<Zydis/Zydis.h>")
    'only a file with x86 in its name decodes instructions'
    """
    layer, name = layer_of(path), include[1:-1]
    in_kernel = layer in ("bpf", "vmlinux")
    if BPF_HEADER.fullmatch(include):
        return None if in_kernel or "bpf" in reachable(layer) else f"{layer} knows nothing of BPF"
    if name.startswith("Zydis/") and "x86" not in Path(path).name:
        return "only a file with x86 in its name decodes instructions"
    if include.startswith("<"):
        return None
    if "/" not in name or ".." in name.split("/"):
        return 'write it as "layer/file.h"'
    if layer_of(name) not in reachable(layer):
        return f"it is not under {layer}"
    if layer_of(name) == "vmlinux" and not in_kernel:
        return "it is for BPF programs only"
    own, other = MODE_FOLDER.search(path), MODE_FOLDER.search(name)
    if own and other and other[1] not in (own[1], SHARED_BY_MODES):
        return "one mode may not depend on another"
    return None


def violations(path: str) -> Iterator[str]:
    if layer_of(path) not in BENEATH:
        yield f"{path}: {layer_of(path)} is not a layer; add it to {__file__}"
        return
    for number, line in enumerate(Path(path).read_text().splitlines(), 1):
        match = INCLUDE.match(line)
        if match and (reason := objection(path, match[1])):
            yield f"{path}:{number}: may not include {match[1]}: {reason}"


def main() -> int:
    found = [message for path in sys.argv[1:] for message in violations(path)]
    for message in found:
        print(message, file=sys.stderr)
    return bool(found)


if __name__ == "__main__":
    sys.exit(main())
