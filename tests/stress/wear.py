"""Wearing a daemon out with captures."""
import contextlib
import json
import os
import random
import subprocess
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from harness import bus, cgroups
from harness.daemon import PATIENCE, Daemon
from stress import clients, plans, scripts, traces
from stress.footprint import Footprint, KernelObjects, count_perf_events, count_rings
from stress.targets import NAME, Churn, Target, await_rounds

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
SCRIPTS_SHARE = 0.2
# While any capture runs, unused tables stay for STORE_IDLE_NS. The interpreters' are large enough
# to hide a leak, so they have to be gone when a round of the soak ends.
TABLES_LINGER_SECONDS = 50
# A capture starts with these: one for events, and one for forks and exits.
COMMON_RINGS = 2
# Long enough for the timers to move to the threads at 99 Hz too.
CALM_MS = 3000
RATE_LIMIT = Path("/proc/sys/kernel/perf_event_max_sample_rate")


def await_truth(condition: Callable[[], object], complaint: str) -> None:
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, complaint
        time.sleep(0.02)


class Wear:
    def __init__(self, daemon: Daemon, cgroup: Path, seed: int) -> None:
        self.daemon, self.cgroup, self.chance = daemon, cgroup, random.Random(seed)
        self.targets = [Churn(daemon.folder / f"output-{index}", pause_ms)
                        for index, pause_ms in enumerate([400, 400, CALM_MS])]
        self.scripts = scripts.start_all(daemon.folder)
        self.everyone: list[Target] = [*self.targets, *self.scripts]
        (cgroup / "cgroup.procs").write_text(str(self.targets[0].pid))
        self.objects = KernelObjects(daemon)
        self.policies: dict[str, str] = {}  # of the captures that run
        self.script_pids: dict[str, list[int]] = {}
        self.totals: Counter[str] = Counter()
        daemon.reload("[retention]\nmax-age = 1d\n")
        self.standby = 0
        self.standby = self.come_to_rest().bpf_objects
        assert self.standby, "nothing is on standby"
        self.warm_up()
        self.first = self.come_to_rest()
        print(f"at first: {self.first}", flush=True)

    def footprint(self) -> Footprint:
        return Footprint.of(self.daemon, self.objects)

    def renew_standby(self) -> set[tuple[str, int]]:
        """A capture takes what is on standby and leaves a new set, unless it fails.

        Returns the objects from before the new set.
        """
        self.start("renewal", "", "--no-file-flush", [self.targets[1]])
        old = self.objects.seen.copy()
        self.stop("renewal")
        await_truth(lambda: len(self.daemon.bpf_objects() - old) >= self.standby,
                    "nothing new is on standby")
        return old

    def come_to_rest(self) -> Footprint:
        """Until it holds one new set on standby, and nothing that any capture has had."""
        old = self.renew_standby()
        await_truth(lambda: self.daemon.figure("Threads") == 1, "threads are left")
        await_truth(lambda: not self.objects.alive() & old, "a capture's BPF objects are left")
        assert not self.daemon.attachments(), f"still attached: {self.daemon.attachments()}"
        now = self.footprint()
        assert self.standby in (0, now.bpf_objects), f"not {self.standby} on standby: {now}"
        return now

    def warm_up(self) -> None:
        """Once through every mode, so that what is loaded for good is in the first footprint.

        A random capture may be too short to hold anything, so this is where each has to.
        """
        snapshot = self.daemon.folder / "snapshot"

        def report() -> Any:
            return json.loads(traces.tracectl("report", snapshot, "--json"))

        def has_every_language() -> bool:
            folded = traces.tracectl("export", snapshot, "--format", "folded").decode()
            return all(each.function in folded for each in self.scripts)

        def warm(mode: str, targets: Sequence[Target], shows: Callable[[], object]) -> None:
            def has_come() -> object:
                await_rounds(targets)
                self.daemon.ctl("snapshot", "warm-up", "-o", snapshot)
                return shows()

            self.start("warm-up", mode, "--flight --buffer-max 1000", targets, together=True)
            await_truth(has_come, f"a capture with '{mode}' lacks what it is for")
            self.stop("warm-up")

        proofs: dict[str, Callable[[], object]] = {
            plans.HEAP: lambda: report()["memory"]["allocations"],
            plans.RESIDENT_GROWTH: lambda: report()["memory"]["processes"],
            plans.EXPLAIN: lambda: traces.check_explanations([snapshot]),
            plans.VALUES: lambda: {"sum", "usdt:churn:summed"} <= traces.check_values([snapshot]),
        }
        for mode in plans.MODES:
            warm(mode, self.targets[:1], proofs.get(mode, report))
        for mode in plans.SCRIPT_MODES:
            warm(mode, self.scripts, report if mode else has_every_language)
        self.move_timers()

    def move_timers(self) -> None:
        """A busy thread gets a timer and its CPU a ring. Each fork sends the timers back."""
        target = Churn(self.daemon.folder / "output-busy", pause_ms=1000, busy=True)
        frequency = min(20_000, int(RATE_LIMIT.read_text()) // 2)
        self.start("moves", f"--frequency {frequency}", "", [target])
        counts = [count_perf_events(self.daemon)]
        # One timer takes the place of one for each CPU. Both are open for a moment.
        saved = len(os.sched_getaffinity(0)) - 1

        def has_moved_twice() -> bool:
            if (count := count_perf_events(self.daemon)) != counts[-1]:
                counts.append(count)
            return counts[1:].count(min(counts)) >= 2 and max(counts) - min(counts) >= saved

        if saved:
            await_truth(has_moved_twice, "the timers do not move")
        await_truth(lambda: count_rings(self.daemon) > COMMON_RINGS, "no CPU gets its own ring")
        self.stop("moves")
        target.finish()

    def draw_targets(self, scripts_share: float, others: Sequence[Target]) -> Sequence[Target]:
        return self.scripts if self.chance.random() < scripts_share else others

    def start(self, name: str, mode: str | None = None, policy: str | None = None,
              targets: Sequence[Target] = (), together: bool = False) -> None:
        """On some of the targets, or on all together. What is not given is drawn."""
        targets = targets or self.draw_targets(SCRIPTS_SHARE, self.targets)
        are_scripts = targets is self.scripts
        if mode is None:
            mode = self.chance.choice(plans.SCRIPT_MODES if are_scripts else plans.MODES)
        policy = self.chance.choice(plans.POLICIES) if policy is None else policy
        pids = [each.pid for each in targets]
        every = f"--pid {','.join(map(str, pids))}"
        whom = every if together else self.chance.choice([
            *[f"--pid {self.chance.choice(pids)}"] * 3,
            f"--pid {self.chance.choice(pids)} --no-children", every,
            f"--cgroup {self.cgroup}" if targets is self.targets else every])
        self.script_pids[name] = pids if are_scripts else []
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
        pids = self.script_pids.pop(name, [])
        if files:
            counts = traces.check(files, self.chance, pids)
            if len(files) > 1 and "coverage" in status["modes"]:
                # Each rotated file repeats the hits so far.
                counts["recorded"] = min(counts["recorded"], status["events"]["recorded"])
            assert counts == status["events"], f"the files have {counts}, and not {status}"
        for snapshot in self.daemon.state.glob(f"{name}.trace.*"):
            traces.check([snapshot], self.chance, pids)
            self.totals["snapshots"] += 1
        self.totals.update(status["events"], captures=1, files=len(files))
        for path in self.daemon.state.glob(f"{name}.*"):
            path.unlink()

    def disturb(self, name: str) -> None:
        action = self.chance.choice(["status", "flush", "pause", "resume", "resume", "resume",
                                     "snapshot"])
        if action == "snapshot":
            self.daemon.ctl(action, name, "-o", self.daemon.folder / "snapshot")
            traces.check([self.daemon.folder / "snapshot"], self.chance, self.script_pids[name])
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
        await_rounds(self.everyone)
        for target in self.everyone:
            target.check_output()
        print(f"after {after}: {now}", flush=True)

    def check_at_rest(self, after: str) -> None:
        self.come_to_rest()
        self.check_flat(self.first, REST_SLACK, after)
        for target in self.everyone:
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
        shared = [Churn(self.daemon.folder / f"output-shared-{index}", pause_ms=2000)
                  for index in range(4)]
        for name in names:
            self.start(name, targets=self.draw_targets(SCRIPTS_SHARE, [self.chance.choice(shared)]))
        states = [each["state"] for each in json.loads(self.daemon.ctl("list", "--json"))]
        assert states.count("active") == count, states
        await_rounds(shared)
        print(f"with {count} at once: {self.footprint()}", flush=True)
        for name in names:
            self.disturb(name)
        for name in names:
            self.stop(name)
        self.check_at_rest(f"{count} at once")
        for target in shared:
            target.check_code()
            target.finish()

    def mix(self, seconds: float, scripts_share: float) -> None:
        names = [f"soak-{index}" for index in range(SOAK_SLOTS)]
        end = time.monotonic() + seconds
        while time.monotonic() < end:
            name = self.chance.choice(names)
            if name not in self.policies:
                self.start(name, targets=self.draw_targets(scripts_share, self.targets))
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
                end = time.monotonic() + seconds
                self.mix(seconds / 2, 2 * SCRIPTS_SHARE)
                self.mix(max(end - time.monotonic(), TABLES_LINGER_SECONDS), 0)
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
            self.renew_standby()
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
        victim = Churn(self.daemon.folder / "output-victim")
        self.start("proof", "--mode sampling,trace -f churn_*", "", [victim])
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
            wear.totals["rounds of the targets"] = sum(each.finish() for each in wear.everyone)
        except BaseException:
            print(*daemon.log().splitlines()[-40:], sep="\n")
            raise
        print("passed:", ", ".join(f"{count:,} {what}" for what, count in wear.totals.items()))
