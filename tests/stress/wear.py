"""Wearing a daemon out with captures."""
import contextlib
import json
import random
import subprocess
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from harness import bus, cgroups
from harness.daemon import PATIENCE, Daemon
from stress import clients, traces
from stress.footprint import Footprint, KernelObjects
from stress.targets import NAME, Target

MODES = [
    "",
    "--frequency 99 --clock wall",
    "-f churn_* --threshold 0",
    "-f churn_* --args --exits safe",
    "--mode sampling,trace -f churn_* -f libm:cbrt --stacks",
    "--mode coverage",
    "--mode sampling,trace,coverage -f churn_* --granularity block",
]
POLICIES = [
    "",
    "--flight --buffer-size 1K --buffer-max 4",
    "--flight --trigger crash",
    "--no-file-flush",
    "--flush size=4K --sync flush",
    "--flush manual",
    "--rotate 3s",
    "--rotate 4K --flush interval=200ms",
]
# These last the whole soak, to show growth inside a capture.
RESIDENTS = """
[capture resident]
cgroup = {cgroup}
frequency = 99
rotate = 30s

[capture resident-calls]
cgroup = {cgroup}
mode = trace,coverage
function = churn_*
stacks = yes
flight = yes
buffer-max = 4

[retention]
max-age = 1d

[metrics]
textfile = {folder}/metrics.prom
"""
# A table of names grows with each process up to its bound, and is then begun anew. At the targets'
# pace that would take hours, and look like a leak meanwhile, so this many children get it there.
AGEING_FORKS = 20_000
# The first footprint can be from anywhere in that cycle.
RESIDENTS_SLACK = Footprint(heap_kib=6144, mappings=32, descriptors=16, threads=2, bpf_objects=8)
# The daemon remembers 32 ended captures, and glibc keeps the stacks of some ended threads.
REST_SLACK = Footprint(heap_kib=2048, mappings=16, descriptors=0, threads=0, bpf_objects=0)
ROUND_SECONDS = 120
SOAK_SLOTS = 4
# Any mode has events after this long, even if the machine is busy.
EVENTFUL_NS = 10_000_000_000


class Wear:
    def __init__(self, daemon: Daemon, cgroup: Path, seed: int) -> None:
        self.daemon, self.cgroup, self.chance = daemon, cgroup, random.Random(seed)
        self.targets = [Target(daemon.folder / f"output-{index}") for index in range(3)]
        (cgroup / "cgroup.procs").write_text(str(self.targets[0].pid))
        self.objects = KernelObjects(daemon)
        self.policies: dict[str, str] = {}  # of the captures that run
        self.totals: Counter[str] = Counter()
        # Once through every mode, so that what is loaded for good is in the first footprint.
        daemon.reload("[retention]\nmax-age = 1d\n")
        for mode in MODES:
            self.start("warm-up", mode, "")
            self.targets[0].await_round()
            self.stop("warm-up")
        self.first = self.footprint()
        deadline = time.monotonic() + PATIENCE
        while self.first.threads > 1 or self.first.bpf_objects:
            assert time.monotonic() < deadline, f"the daemon does not come to rest: {self.first}"
            self.first = self.footprint()
        print(f"at first: {self.first}", flush=True)

    def footprint(self) -> Footprint:
        return Footprint.of(self.daemon, self.objects)

    def start(self, name: str, mode: str | None = None, policy: str | None = None,
              target: Target | None = None) -> None:
        mode = self.chance.choice(MODES) if mode is None else mode
        policy = self.chance.choice(POLICIES) if policy is None else policy
        pids = [each.pid for each in ([target] if target else self.targets)]
        whom = self.chance.choice([f"--pid {self.chance.choice(pids)}"] * 3 + [
            f"--pid {self.chance.choice(pids)} --no-children",
            f"--pid {','.join(map(str, pids))}",
            f"--pid {pids[0]}" if target else f"--cgroup {self.cgroup}"])
        self.daemon.ctl("start", "--name", name, *f"{whom} {mode} {policy}".split())
        self.policies[name] = policy
        self.objects.note()

    def stop(self, name: str) -> None:
        self.objects.note()
        status = json.loads(self.daemon.ctl("stop", name, "--json"))
        assert status["state"] == "finalized", status
        assert status["events"]["recorded"] or status["duration_ns"] < EVENTFUL_NS, status
        files = sorted(self.daemon.state.glob(f"{name}.*trace"))
        assert bool(files) == (self.policies.pop(name) != "--no-file-flush"), status
        if files:
            counts = traces.check(files, self.chance)
            if len(files) > 1 and "coverage" in status["modes"]:
                # Each rotated file repeats the hits so far.
                counts["recorded"] = min(counts["recorded"], status["events"]["recorded"])
            assert counts == status["events"], f"the files have {counts}, and not {status}"
        for snapshot in self.daemon.state.glob(f"{name}.trace.*"):
            traces.check([snapshot], self.chance)
            self.totals["snapshots"] += 1
        self.totals.update(status["events"], captures=1, files=len(files))
        for path in self.daemon.state.glob(f"{name}.*"):
            path.unlink()

    def disturb(self, name: str) -> None:
        action = self.chance.choice(["status", "flush", "pause", "resume", "resume", "resume",
                                     "snapshot"])
        if action == "snapshot":
            self.daemon.ctl(action, name, "-o", self.daemon.folder / "snapshot")
            traces.check([self.daemon.folder / "snapshot"], self.chance)
            self.totals["snapshots"] += 1
        elif action != "flush" or self.policies[name] != "--no-file-flush":
            self.daemon.ctl(action, name)
        self.totals["requests"] += 1

    def check_flat(self, first: Footprint, slack: Footprint, after: str) -> None:
        deadline = time.monotonic() + PATIENCE
        while grown := (now := self.footprint()).grown_since(first, slack):
            assert time.monotonic() < deadline, \
                f"{grown} grew after {after}: {now}; {self.daemon.descriptors()}"
            time.sleep(0.5)
        for target in self.targets:
            target.await_round()
            target.check_output()
        print(f"after {after}: {now}", flush=True)

    def check_at_rest(self, after: str) -> None:
        self.check_flat(self.first, REST_SLACK, after)
        for target in self.targets:
            target.check_code()
        drafts = list(self.daemon.state.glob(".tracectl-*"))
        assert not drafts, f"drafts are left: {drafts}"

    def cycle(self, count: int) -> None:
        for index in range(1, count + 1):
            self.start(f"cycle-{index}")
            self.stop(f"cycle-{index}")
            if index % 100 == 0 or index == count:
                self.check_at_rest(f"{index} starts and stops")

    def crowd(self, count: int) -> None:
        names = [f"crowd-{index}" for index in range(count)]
        # Slower ones, since each of their children is probed by several captures.
        shared = [Target(self.daemon.folder / f"output-shared-{index}", pause_ms=2000)
                  for index in range(4)]
        for name in names:
            self.start(name, target=self.chance.choice(shared))
        states = [each["state"] for each in json.loads(self.daemon.ctl("list", "--json"))]
        assert states.count("active") == count, states
        for target in shared:
            target.await_round()
        print(f"with {count} at once: {self.footprint()}", flush=True)
        for name in names:
            self.disturb(name)
        for name in names:
            self.stop(name)
        self.check_at_rest(f"{count} at once")
        for target in shared:
            target.check_code()
            target.finish()

    def mix(self, seconds: float) -> None:
        names = [f"soak-{index}" for index in range(SOAK_SLOTS)]
        end = time.monotonic() + seconds
        while time.monotonic() < end:
            name = self.chance.choice(names)
            if name not in self.policies:
                self.start(name)
            elif self.chance.random() < 0.1:
                self.stop(name)
            else:
                self.disturb(name)
            time.sleep(0.4)
        for name in names:
            if name in self.policies:
                self.stop(name)

    def mix_with_bad_clients(self, seconds: float) -> None:
        done = threading.Event()
        with ThreadPoolExecutor() as pool:
            pests = pool.submit(clients.pester, self.daemon, self.targets[1].pid,
                                self.chance.getrandbits(32), done)
            try:
                self.mix(seconds)
            finally:
                done.set()
        self.totals["bad clients"] += pests.result()

    def age_residents(self) -> None:
        self.daemon.wait_for_log("capture resident: active")
        self.daemon.wait_for_log("capture resident-calls: active")
        # Under the targets' name, since any other in a trace counts as a stranger's.
        subprocess.run(["sh", "-ec", f"printf {NAME} >/proc/$$/comm; all=$(seq {AGEING_FORKS}); "
                        f"echo $$ >{self.cgroup}/cgroup.procs; for i in $all; do (:); done"],
                       check=True)

    def soak(self, seconds: int) -> None:
        """In rounds, so that growth shows when it begins."""
        configuration = RESIDENTS.format(cgroup=self.cgroup, folder=self.daemon.folder)
        residents = {"resident": "--rotate", "resident-calls": "--flight"}
        self.policies.update(residents)
        first = None
        for start in range(0, seconds, ROUND_SECONDS):
            end = min(start + ROUND_SECONDS, seconds)
            self.daemon.reload(configuration)
            if not start:
                self.age_residents()
            self.mix_with_bad_clients(end - start)
            time.sleep(clients.AFTERMATH_SECONDS)
            assert all(self.daemon.status(name)["state"] == "active" for name in residents)
            first = first or self.footprint()
            self.check_flat(first, RESIDENTS_SLACK, f"{end} s, with two captures running")
        for name in residents:
            self.stop(name)
        self.check_at_rest(f"a soak of {seconds} s")

    def prove_checks(self) -> None:
        """Shows each check the fault that it is there to find."""
        def must_fail(check: Callable[[], object], complaint: str) -> None:
            try:
                check()
            except AssertionError as failure:
                assert complaint in str(failure), failure
            else:
                raise AssertionError(f"no check says '{complaint}'")

        with bus.connect(self.daemon.socket):
            assert "descriptors" in self.footprint().grown_since(self.first, REST_SLACK)
        victim = Target(self.daemon.folder / "output-victim")
        self.start("proof", "--mode sampling,trace -f churn_*", "", victim)
        self.daemon.ctl("flush", "proof")
        must_fail(lambda: traces.check([self.daemon.state / "proof.trace"], self.chance),
                  "not complete")
        must_fail(victim.check_code, "a probe is left")
        deadline = time.monotonic() + PATIENCE
        while len(grown := self.footprint().grown_since(self.first, REST_SLACK)) < 5:
            assert time.monotonic() < deadline, f"a running capture shows only in {grown}"
        self.stop("proof")
        victim.process.kill()
        must_fail(victim.finish, "has ended")
        victim.output.write_text("0 0 0 0\n")
        must_fail(victim.check_output, "printed")
        self.check_at_rest("proving that the checks can fail")


@contextlib.contextmanager
def wearing(seed: int) -> Iterator[Wear]:
    with cgroups.scratch() as cgroup, Daemon() as daemon:
        try:
            wear = Wear(daemon, cgroup, seed)
            wear.prove_checks()
            yield wear
            wear.totals["rounds of the targets"] = sum(each.finish() for each in wear.targets)
        except BaseException:
            print(*daemon.log().splitlines()[-40:], sep="\n")
            raise
        print("passed:", ", ".join(f"{count:,} {what}" for what, count in wear.totals.items()))
