"""What the tests of names share."""
import re
import shutil

from support import WORKLOADS, exported, folded, run, tool, tracectl, workload


def weight(stacks, *chain):
    """The samples in whole stacks that have these frames next to each other."""
    return sum(value for frames, value in stacks if "[partial]" not in frames and
               any(tuple(frames[i:i + len(chain)]) == chain for i in range(len(frames))))


def total(stacks):
    return sum(value for _, value in stacks)


def assert_mostly(*chain, trace="tracectl.trace"):
    stacks = folded(trace)
    assert weight(stacks, *chain) > total(stacks) / 2 > 10, stacks


def copy_of(source, *flags, name="named"):
    shutil.copy(workload(source, *flags), name)
    return f"./{name}"


def split_debug_file(program, debug_file, *flags):
    run(tool("objcopy"), "--only-keep-debug", program, debug_file)
    run(tool("objcopy"), "--strip-all", *flags, program)


def build_id(program):
    return re.search(r"Build ID: (\w+)", run(tool("readelf"), "-n", program).stdout)[1]


def file_offset(program, function):
    text = run(tool("objdump"), "-F", f"--disassemble={function}", program).stdout
    return int(re.search(rf"<{function}> \(File Offset: (\w+)\):", text)[1], 16)


def marked_line(source, mark):
    lines = (WORKLOADS / source).read_text().splitlines()
    return next(number for number, line in enumerate(lines, 1) if f"line: {mark}" in line)


def hot_lines(trace):
    """For each function that has lines, the file and line in most samples, as pprof reads them."""
    tracectl("export", trace, "--format", "pprof", "-o", "lines.pprof")
    text = run(tool("go"), "tool", "pprof", "-symbolize=none", "-top", "-cum", "-lines",
               "lines.pprof").stdout
    rows = re.findall(r"% +(\S+) \S*?([^/\s]+):(\d+)", text)
    return {function: (file, int(line)) for function, file, line in reversed(rows)}


def events(trace):
    return exported(trace, "--raw-frames")
