"""What a daemon holds, in user space and in the kernel."""
import json
import subprocess
from dataclasses import dataclass
from pathlib import Path

from harness import descriptors
from harness.daemon import Daemon
from harness.paths import tool

RING_BUFFER = 27  # BPF_MAP_TYPE_RINGBUF


def count_rings(daemon: Daemon) -> int:
    return sum(fields.get("map_type") == str(RING_BUFFER)
               for fields in descriptors.details(daemon.pid))


def count_perf_events(daemon: Daemon) -> int:
    return sum("perf_event" in link for link in daemon.descriptors())


class KernelObjects:
    """The BPF objects that the daemon was seen to hold. Others' on the host are not counted."""

    def __init__(self, daemon: Daemon) -> None:
        self.daemon = daemon
        self.seen: set[tuple[str, int]] = set()

    def note(self) -> None:
        self.seen |= self.daemon.bpf_objects()

    def alive(self) -> set[tuple[str, int]]:
        """By the kernel's own lists, so one that outlives its descriptor is found too."""
        found: set[tuple[str, int]] = set()
        for kind in "prog", "map", "link":
            listed = subprocess.run([tool("bpftool"), "--json", kind, "show"], capture_output=True)
            found.update((kind, each.get("id")) for each in json.loads(listed.stdout))
        return found & self.seen


@dataclass(frozen=True)
class Footprint:
    heap_kib: int
    mappings: int
    descriptors: int
    threads: int
    bpf_objects: int

    @staticmethod
    def of(daemon: Daemon, objects: KernelObjects) -> "Footprint":
        # First, so that a single thread means that the other figures are final.
        threads = daemon.figure("Threads")
        objects.note()
        mappings = Path(f"/proc/{daemon.pid}/maps").read_text().count("\n")
        return Footprint(daemon.figure("RssAnon"), mappings, len(daemon.descriptors()), threads,
                         len(objects.alive()))

    def grown_since(self, first: "Footprint", slack: "Footprint") -> list[str]:
        return [name for name, figure in vars(self).items()
                if figure > getattr(first, name) + getattr(slack, name)]

    def __str__(self) -> str:
        return (f"heap {self.heap_kib:,} KiB, {self.mappings} mappings, {self.descriptors} "
                f"descriptors, {self.threads} threads, {self.bpf_objects} BPF objects")
