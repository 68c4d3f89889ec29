"""The daemon on a busy host: 200 processes of 20 programs, one of each runtime, and a churn."""
import contextlib
import json
import os
import random
import shlex
import subprocess
import time
from pathlib import Path

from bench import bench_runtimes, bpf_usage
from bench.measure import Bench, measure
from harness import cgroups, workloads
from harness.daemon import Daemon
from harness.paths import TRACECTL

WARM_UP, SECONDS = 20, 40
PROGRAMS = [
    shlex.join(workloads.sqlite_query(10 ** 12)),
    "/usr/bin/python3 -c 'import json\nwhile True: json.loads(json.dumps(list(range(999))))'",
    "perl -e 'while (1) { $h{$i++ % 999} = join q(,), sort split //, $i }'",
    "bash -c 'while :; do a[i++ % 99]=${i//1/x}; done'",
    "dash -c 'while :; do i=$((i + 1)); done'",
    "awk 'BEGIN { while (1) h[i++ % 999] = sprintf(\"%d\", i) }'",
    "sed -n ':a; s/[0-9]/&/g; ba' text",
    "seq 1e18", "xz -1 </dev/zero", "gzip </dev/urandom", "bzip2 -1 </dev/urandom",
    "od -v /dev/zero", "base64 /dev/zero", "tr a b </dev/zero", "md5sum /dev/zero",
    "sha256sum /dev/zero", "b2sum /dev/zero", "wc /dev/zero", "shuf -r text",
    "grep -aq 'un.*likely text' /dev/urandom",
]
RUNTIMES = ["HotSpot 17", "Node 24", "Ruby 4.0", "PHP 8.2, opcache"]


def run(bench: Bench) -> None:
    Path("text").write_text("".join(f"{random.random()}\n" for _ in range(2000)))
    with contextlib.ExitStack() as stack:
        daemon = stack.enter_context(Daemon())
        cgroup = stack.enter_context(cgroups.scratch())

        def start(command: str) -> "subprocess.Popen[bytes]":
            script = f"echo $$ >{cgroup}/cgroup.procs; exec {command} >/dev/null"
            return subprocess.Popen(["sh", "-c", script], stdin=subprocess.PIPE, bufsize=0)

        def churn(seconds: int) -> None:
            begin = time.monotonic()
            for index in range(seconds * 20):
                time.sleep(max(0, begin + index / 20 - time.monotonic()))
                assert shell.stdin
                shell.stdin.write([b"sort text\n", b"gzip -c text\n", b"ls -l /usr\n"][index % 3])

        def spent() -> tuple[float, float, float]:
            return (bpf_usage.process_seconds(daemon.pid), bpf_usage.program_seconds(daemon.pid),
                    time.monotonic() * (os.cpu_count() or 1))

        def share_of_cpu() -> tuple[float, float]:
            """In percent: all of it, and that of the BPF programs."""
            churn(WARM_UP)
            with bpf_usage.statistics():
                before = spent()
                churn(SECONDS)
                user, kernel, machine = (now - then for now, then in zip(spent(), before))
            return (user + kernel) / machine * 100, kernel / machine * 100

        # Niced, so that the short ones start on time and end.
        started = [start(f"nice -n 15 {program}") for program in PROGRAMS * 10]
        started += [start("nice -n 15 " + shlex.join(map(str, bench_runtimes.ROWS[row][0]())))
                    for row in RUNTIMES]
        shell = start("bash -c 'while read -r short; do $short & done'")
        time.sleep(3)
        # As for --all, which may not be used on a shared machine.
        everything = ["--cgroup", cgroup, "--frequency", 19, "--symbols", "names",
                      "--command-lines", "off"]
        name = daemon.ctl("start", *everything, "-o", "fleet.trace").strip()
        sampling = share_of_cpu()
        memory = bpf_usage.peak_resident_bytes(daemon.pid), bpf_usage.kernel_bytes(daemon.pid)
        daemon.ctl("stop", name)
        name = daemon.ctl("start", *everything, "--mode", "sampling,memory", "--heap", "off",
                          "--page-sampling", 64, "-o", "memory.trace").strip()
        with_memory = share_of_cpu()
        assert all(process.poll() is None for process in started)
        daemon.ctl("stop", name)
    for process in *started, shell:
        process.wait()

    stacks = json.loads(measure(TRACECTL, "info", "--json", "fleet.trace").stdout)["stacks"]
    bench.figure("share of the machine's CPU", sampling[0], "%", at_most=0.15)
    bench.figure("  of which in BPF programs", sampling[1], "%")
    bench.figure("what resident growth adds to that", with_memory[0] - sampling[0], "%",
                 at_most=0.1)
    bench.figure("  of which in BPF programs", with_memory[1] - sampling[1], "%")
    bench.figure("memory, with BPF maps", sum(memory) / 1e6, "MB", at_most=48)
    bench.figure("  of which in the kernel", memory[1] / 1e6, "MB")
    bench.figure("whole stacks", stacks["whole"] / sum(stacks.values()) * 100, "%", at_least=99.5)
