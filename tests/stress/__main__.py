"""Wears a daemon out, and fails if it grows, leaks, or harms a target. Run by `make stress`."""
import argparse
import json
import random
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from harness import workloads
from harness.daemon import PATIENCE, Daemon
from harness.paths import TRACECTL
from stress import clients

# The daemon remembers 32 ended captures, and its heap is never quite as it was.
MEMORY_SLACK_KIB = 2048
MODES = ["", "--frequency 99 --clock wall", "-f churn_* --threshold 0",
         "--mode sampling,trace -f churn_* -f libm:cbrt --stacks", "--mode coverage"]
POLICIES = ["", "--flight", "--flush size=16K", "--flush manual", "--rotate 1s"]


@dataclass(frozen=True)
class Footprint:
    memory_kib: int
    descriptors: int
    threads: int
    bpf_objects: int

    @staticmethod
    def of(daemon: Daemon) -> "Footprint":
        """The kernel keeps a BPF object that is not pinned only while it is open or mapped."""
        mapped = Path(f"/proc/{daemon.pid}/maps").read_text().count("anon_inode:")
        return Footprint(daemon.figure("RssAnon"), len(daemon.descriptors()),
                         daemon.figure("Threads"), len(daemon.attachments()) + mapped)

    def is_like(self, first: "Footprint") -> bool:
        return (self.memory_kib <= first.memory_kib + MEMORY_SLACK_KIB and not self.bpf_objects
                and (self.descriptors, self.threads) == (first.descriptors, first.threads))


class Stress:
    def __init__(self, daemon: Daemon, targets: list["subprocess.Popen[bytes]"], seed: int) -> None:
        self.daemon, self.targets, self.chance = daemon, targets, random.Random(seed)
        self.events = self.lost = self.captures = 0
        # Once through every mode, so that what is loaded for good is in the first footprint.
        for mode in MODES:
            self.start("warm-up", mode)
            self.stop("warm-up")
        time.sleep(0.5)
        self.first = Footprint.of(daemon)
        print(f"at first: {self.first}", flush=True)

    def start(self, name: str, mode: str | None = None) -> None:
        options = self.chance.choice(MODES) if mode is None else mode
        self.daemon.ctl("start", "--name", name, "--pid", self.chance.choice(self.targets).pid,
                        *options.split(), *self.chance.choice(POLICIES).split())

    def stop(self, name: str) -> None:
        status = json.loads(self.daemon.ctl("stop", name, "--json"))
        assert status["state"] == "finalized", status
        self.read(status["last_file"])
        self.captures += 1
        self.events += status["events"]["recorded"]
        self.lost += status["events"]["lost"]
        for path in self.daemon.state.glob(f"{name}.*"):
            path.unlink()

    @staticmethod
    def read(path: object) -> None:
        info = json.loads(subprocess.check_output([TRACECTL, "info", str(path), "--json"]))
        assert info["complete"], info

    def disturb(self, name: str) -> None:
        action = self.chance.choice(["status", "flush", "pause", "resume", "resume", "snapshot"])
        if action == "snapshot":
            self.daemon.ctl(action, name, "-o", self.daemon.folder / "snapshot")
            self.read(self.daemon.folder / "snapshot")
        else:
            self.daemon.ctl(action, name)

    def check_at_rest(self, after: str) -> None:
        self.daemon.ctl("stop", "--all")
        deadline = time.monotonic() + 10
        while not (now := Footprint.of(self.daemon)).is_like(self.first):
            assert time.monotonic() < deadline, f"after {after}: {now}, at first {self.first}"
            time.sleep(0.1)
        assert all(target.poll() is None for target in self.targets), "a target has ended"
        print(f"after {after}: {now}", flush=True)

    def cycle(self, count: int) -> None:
        for index in range(count):
            self.start(f"cycle-{index}")
            self.stop(f"cycle-{index}")
        self.check_at_rest(f"{count} starts and stops")

    def crowd(self, count: int) -> None:
        names = [f"crowd-{index}" for index in range(count)]
        for name in names:
            self.start(name)
        states = [each["state"] for each in json.loads(self.daemon.ctl("list", "--json"))]
        assert states.count("active") == count, states
        print(f"with {count} at once: {Footprint.of(self.daemon)}", flush=True)
        for name in names:
            self.disturb(name)
        for name in names:
            self.stop(name)
        self.check_at_rest(f"{count} at once")

    def mix(self, seconds: float) -> None:
        live: set[str] = set()
        end = time.monotonic() + seconds
        while time.monotonic() < end:
            name = f"soak-{self.chance.randrange(4)}"
            if name not in live:
                self.start(name)
                live.add(name)
            elif self.chance.random() < 0.1:
                self.stop(name)
                live.remove(name)
            else:
                self.disturb(name)
            time.sleep(0.1)
        for name in live:
            self.stop(name)

    def soak(self, seconds: int) -> None:
        """In rounds of at most two minutes, so that growth shows when it begins."""
        for start in range(0, seconds, 120):
            done = threading.Event()
            with ThreadPoolExecutor() as pool:
                pests = pool.submit(clients.pester, self.daemon, self.targets[0].pid,
                                    self.chance.getrandbits(32), done)
                try:
                    self.mix(min(120, seconds - start))
                finally:
                    done.set()
            self.check_at_rest(f"{min(start + 120, seconds)} s and {pests.result()} bad clients")


def main() -> None:
    parser = argparse.ArgumentParser(prog="stress", description=__doc__)
    parser.add_argument("--cycles", type=int, default=1000, help="starts and stops")
    parser.add_argument("--at-once", type=int, default=32, help="captures at the same time")
    parser.add_argument("--soak", type=int, default=1800, help="seconds of mixed captures")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()

    program = workloads.build("churn.c")
    # They end by themselves when our end of their standard input closes.
    targets = [subprocess.Popen([program], stdin=subprocess.PIPE) for _ in range(3)]
    with Daemon() as daemon:
        try:
            stress = Stress(daemon, targets, options.seed)
            phases: list[tuple[Callable[[int], None], int]] = [
                (stress.cycle, options.cycles), (stress.crowd, options.at_once),
                (stress.soak, options.soak)]
            for phase, size in phases:
                if size:
                    phase(size)
        except BaseException:
            print(*daemon.log().splitlines()[-30:], sep="\n", file=sys.stderr)
            raise
    for target in targets:
        target.communicate(timeout=PATIENCE)
        assert target.returncode == 0, "a target was harmed"
    print(f"passed: {stress.captures} captures, {stress.events} events, {stress.lost} lost")


main()
