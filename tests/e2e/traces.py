"""Traces made to order, for tests that need to know every right answer."""
import functools
import json
import subprocess
from pathlib import Path

import support

START = 1_000_000_000
WALL = 1_700_000_000_000_000_000  # 2023-11-14 22:13:20 UTC
MS = 1_000_000
MODES = ["sampling", "trace", "coverage", "gpu"]
STATES = ["running", "sleeping", "io-wait", "runnable"]
PROGRAM = {"path": "/usr/bin/app", "build_id": "00c0ffee"}
KERNEL = {"path": "[kernel]", "kind": 1}


def thread(name="app", pid=100, tid=None, thread_name=None, **process):
    return {"tid": tid or pid, "name": thread_name or name,
            "process": {"pid": pid, "name": name, **process}}


def function(name, obj=PROGRAM, **fields):
    return {"name": name, "object": obj, **fields}


def frame(name, obj=PROGRAM, *, file="", line=0, inline=False, offset=0x1000):
    return {"function": function(name, obj, file=file), "file": file, "line": line,
            "flags": int(inline), "offset": offset}


def stack(frames, partial=0):
    """From "outer inner", or a list of names and frames."""
    frames = frames.split() if isinstance(frames, str) else frames
    return {"frames": [frame(f) if isinstance(f, str) else f for f in frames], "partial": partial}


@functools.cache
def _maker():
    path = support.ROOT / "build" / "tools" / "make_trace"
    support.require(path.exists(), f"{path} is missing; run make test-e2e")
    return path


class Trace:
    """Times are given in milliseconds after its start. Samples are a period apart by default."""

    def __init__(self, modes="sampling", period=MS, wall=WALL, host="testhost", name="",
                 labels={}):
        self.header = {"modes": sum(1 << MODES.index(mode) for mode in modes.split(",")),
                       "start_ns": START, "wall_ns": wall, "sample_period_ns": period, "host": host,
                       "name": name, "labels": [text for pair in labels.items() for text in pair]}
        self.events = []
        self.now = START

    def add(self, kind, at=None, **fields):
        time_ns = self.now if at is None else START + round(at * MS)
        self.events.append({"kind": kind, "time_ns": time_ns, **fields})
        self.now = max(self.now, time_ns)
        return self

    def samples(self, frames, count=1, on=thread(), partial=0, state="running", **fields):
        for _ in range(count):
            self.now += self.header["sample_period_ns"] * (1 + fields.get("extra_periods", 0))
            self.add("sample", thread=on, stack=stack(frames, partial), state=STATES.index(state),
                     **fields)
        return self

    def call(self, name, start, end, depth=0, on=thread(), **fields):
        duration = round((end - start) * MS)
        return self.add("call", end, thread=on, function=function(name), depth=depth,
                        **{"duration_ns": duration, "self_ns": duration, **fields})

    def write(self, path="tracectl.trace", end=None):
        end_ns = self.now if end is None else START + end * MS
        lines = [{**self.header, "end_ns": end_ns}, *self.events]
        with open(path, "wb") as file:
            subprocess.run([_maker()], input="\n".join(map(json.dumps, lines)).encode(),
                           stdout=file, check=True, timeout=support.PATIENCE)
        return Path(path)
