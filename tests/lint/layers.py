"""Checks that the sources keep to the layers of docs/architecture.md.

The examples below are its tests: `python3 -m doctest tests/lint/layers.py`.
"""
import re
import sys
from collections.abc import Callable, Iterator
from functools import cache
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
    # An architecture's code implements what binary/ and arch/ declare. Nothing includes it.
    "arch/x86": ["binary"],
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
# These have no layers within them, so instead their modules may form no circle.
PROGRAMS = ("ctl", "daemon")
INCLUDE = re.compile(r'\s*#\s*include\s*(["<][^">]+[">])')
# libbpf, the kernel's BPF interface and the headers that are generated from BPF objects.
BPF_HEADER = re.compile(r'<bpf/.*|<linux/(bpf|btf).*|.*\.skel\.h.|"bpf_type_names\.h"')
COMMENT = re.compile(r"/\*.*?\*/", re.DOTALL)

# The modes by their folders' names, each with how its kinds of record begin after TRACE_.
MODES = {
    "sampling": "SAMPLE|WAIT",
    "calls": "CALL|PROBE_|STATS_",
    "coverage": "COVERAGE",
    "gpu": "GPU",
}
# The files that may name any mode.
MODE_LISTS = re.compile(r"""
      userspace/modes/modes\.c             # the recording side's list
    | ctl/modes/modes\.c                   # the reading side's
    | userspace/base/mode\.[ch]            # their numbers and names
    | userspace/trace/(model|schema)\.[ch] # the trace format
    | userspace/analysis/gaps\.[ch]       # version 1 of it, in which gaps were notes of calls
    | userspace/options/(table|resolve)\.c # the options, and the rules between them
    | userspace/capture/doctor_checks\.c   # what `tracectl doctor` tries
""", re.VERBOSE)
# The files of a mode that do not have its name in their path.
MODE_FILES = {
    "userspace/export/lcov.c": "coverage",
    "ctl/commands/functions.c": "calls",
    "userspace/trace/call_sum.c": "calls",
    "userspace/analysis/source.c": "sampling",  # applies --state, and clips long waits
    "userspace/analysis/activity.c": "sampling",  # lends samples to other modes
    "userspace/analysis/explain/graph.c": "sampling",  # lends waits and samples to explain
    "userspace/analysis/explain/subjects.c": "calls",  # and this lends it calls
    "userspace/export/trace.c": "sampling",  # brings samples to one period
    "daemon/push/profile.c": "sampling",  # only samples are pushed
}

X86_FOLDER = "arch/x86/"
NEUTRAL_HEADER = re.compile(r"(bpf|userspace)/arch/[\w.]+\.h")
X86_KNOWLEDGE = re.compile(r"""
      (?i:x86|amd64) | Zydis | /lib64
    | \b(orig_)?r[abcd]x\b | \br([sb]p|[sd]i|ip|[89]|1[0-5])\b | \b(eflags|[fg]sbase)\b
    | (->|\.)(cs|ss)\b | UNWIND_(REG_)?(AX|BX|BP) | UNWIND_(SP|PLT)\b | \bb[xp]_slot
    | \b0x(cc|0303)\b | \bsyscall\(\d
""", re.VERBOSE)
# STACK_PAGE and UNWIND_PAGE are units of our own, which hold whatever the kernel's pages are.
FIXED_PAGE_SIZE = re.compile(r"define (?!STACK_PAGE|UNWIND_PAGE)\w*PAGE\w* \(?(4096|4)\b")


def reachable(layer: str) -> set[str]:
    return {layer}.union(*map(reachable, BENEATH[layer]))


def layer_of(path: str) -> str:
    path = path.removeprefix("userspace/")
    return X86_FOLDER[:-1] if path.startswith(X86_FOLDER) else path.split("/")[0]


def objection(path: str, include: str) -> str | None:
    """Why that file may not have that include, if so.

    >>> objection("userspace/capture/x.c", '"base/vec.h"')
    >>> objection("userspace/modes/calls/x.c", '"probes/x.h"')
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
    >>> objection("userspace/probes/x.c", '"modes/mode.h"')
    'it is not under probes'
    >>> objection("userspace/arch/x86/x.c", '"binary/code/sites.h"')
    >>> objection("userspace/arch/abi.h", '"arch/x86/abi.h"')
    >>> objection("userspace/arch/x86/x.c", '"probes/prober.h"')
    'it is not under arch/x86'
    >>> objection("userspace/binary/x.c", '"arch/x86/body.h"')
    'go through a neutral header'
    >>> objection("bpf/unwind/x.bpf.h", '"bpf/arch/x86/unwind_step.h"')
    'go through a neutral header'
    """
    layer, name = layer_of(path), include[1:-1]
    in_kernel = layer in ("bpf", "vmlinux")
    if BPF_HEADER.fullmatch(include):
        return None if in_kernel or "bpf" in reachable(layer) else f"{layer} knows nothing of BPF"
    if include.startswith("<"):
        return None
    if "/" not in name or ".." in name.split("/"):
        return 'write it as "layer/file.h"'
    if X86_FOLDER in name and X86_FOLDER not in path:
        return None if NEUTRAL_HEADER.fullmatch(path) else "go through a neutral header"
    if layer_of(name) not in reachable(layer):
        return f"it is not under {layer}"
    if layer_of(name) == "vmlinux" and not in_kernel:
        return "it is for BPF programs only"
    return None


def machine_objection(path: str, code: str) -> str | None:
    """Why that line of code, without its comments, would not hold on another architecture, if so.

    >>> machine_objection("bpf/arch/x86/x.bpf.h", "return regs->rip;")
    >>> machine_objection("bpf/modes/x.bpf.c", "return PT_REGS_IP(regs);")
    >>> machine_objection("bpf/modes/x.bpf.c", "return regs->rip;")
    'rip belongs under arch/x86/'
    >>> machine_objection("bpf/modes/x.bpf.c", "if (context->regs.cs & 3)")
    '.cs belongs under arch/x86/'
    >>> machine_objection("userspace/binary/x.c", "case R_X86_64_RELATIVE:")
    'X86 belongs under arch/x86/'
    >>> machine_objection("userspace/binary/x.c", "#include <Zydis/Zydis.h>")
    'Zydis belongs under arch/x86/'
    >>> machine_objection("userspace/probes/x.c", '"/usr/lib/x86_64-linux-gnu"')
    'x86 belongs under arch/x86/'
    >>> machine_objection("userspace/stacks/x.c", "value[UNWIND_REG_BP]")
    'UNWIND_REG_BP belongs under arch/x86/'
    >>> machine_objection("userspace/base/x.c", "syscall(321, 0)")
    'syscall(3 belongs under arch/x86/'
    >>> machine_objection("userspace/pipeline/x.c", "#define PAGE 4096")
    'ask for the page size with getpagesize()'
    """
    if X86_FOLDER in path or NEUTRAL_HEADER.fullmatch(path):
        return None
    if FIXED_PAGE_SIZE.search(code):
        return "ask for the page size with getpagesize()"
    match = X86_KNOWLEDGE.search(code)
    return f"{match[0]} belongs under {X86_FOLDER}" if match else None


def mode_of(path: str) -> str | None:
    return next((word for word in re.split(r"[/_.]", path) if word in MODES), MODE_FILES.get(path))


def mode_objection(path: str, code: str) -> str | None:
    """Why that line may not name a mode, its records or its headers, if it does.

    >>> mode_objection("ctl/modes/gpu/report.c", "counts[MODE_GPU]")
    >>> mode_objection("userspace/export/perfetto_gpu.c", '#include "analysis/gpu/read.h"')
    >>> mode_objection("ctl/modes/modes.c", "[MODE_GPU] = &gpu_views,")
    >>> mode_objection("ctl/views/top_window.c", "if (mode == MODE_GPU)")
    "only gpu mode's own files may name it"
    >>> mode_objection("userspace/analysis/overview.c", "case TRACE_COVERAGE_HIT:")
    "only coverage mode's own files may name it"
    >>> mode_objection("ctl/input.c", "if (type == &calls_profile)")
    "only calls mode's own files may name it"
    >>> mode_objection("userspace/modes/gpu/x.c", '#include "modes/calls/x.h"')
    "only calls mode's own files may name it"
    """
    if MODE_LISTS.fullmatch(path):
        return None
    include = INCLUDE.match(code)
    for mode, records in MODES.items():
        names = rf"MODE_{mode.upper()}\b|\bTRACE_({records})|\b{mode}_(ops|views|profile)\b"
        named = mode_of(include[1][1:-1]) == mode if include else re.search(names, code)
        if named and mode_of(path) != mode:
            return f"only {mode} mode's own files may name it"
    return None


def code_lines(path: str) -> list[str]:
    """The file's lines, with its comments left out."""
    text = COMMENT.sub(lambda comment: "\n" * comment[0].count("\n"), Path(path).read_text())
    return text.splitlines()


@cache
def modules_used_by(module: str) -> list[str]:
    """A module is a header and the C file of the same name, given without the suffix."""
    files = [module + suffix for suffix in (".h", ".c") if Path(module + suffix).exists()]
    matches = (INCLUDE.match(line) for path in files for line in code_lines(path))
    used = {match[1][1:-3] for match in matches if match}
    return sorted(other for other in used if other != module and layer_of(other) in PROGRAMS)


def circle_through(start: str, uses: Callable[[str], list[str]]) -> list[str]:
    """The shortest chain of includes that leads from a module back to it, or an empty list.

    >>> uses = {"main": ["push"], "push": ["http", "log"], "http": ["spool"], "spool": ["push"],
    ...         "log": []}
    >>> circle_through("push", uses.__getitem__)
    ['push', 'http', 'spool', 'push']
    >>> circle_through("main", uses.__getitem__)
    []
    """
    chains, seen = [[start]], set()
    for chain in chains:
        for module in uses(chain[-1]):
            if module == start:
                return chain + [start]
            if module not in seen:
                seen.add(module)
                chains.append(chain + [module])
    return []


def violations(path: str) -> Iterator[str]:
    if layer_of(path) not in BENEATH:
        yield f"{path}: {layer_of(path)} is not a layer; add it to {__file__}"
        return
    if layer_of(path) in PROGRAMS and (circle := circle_through(path[:-2], modules_used_by)):
        yield f"{path}: modules may not include each other: {' -> '.join(circle)}"
    for number, line in enumerate(code_lines(path), 1):
        match = INCLUDE.match(line)
        if match and (reason := objection(path, match[1])):
            yield f"{path}:{number}: may not include {match[1]}: {reason}"
        elif reason := machine_objection(path, line) or mode_objection(path, line):
            yield f"{path}:{number}: {reason}"


def main() -> int:
    found = [message for path in sys.argv[1:] for message in violations(path)]
    for message in found:
        print(message, file=sys.stderr)
    return bool(found)


if __name__ == "__main__":
    sys.exit(main())
