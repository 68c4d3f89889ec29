"""What the daemon costs while it captures nothing: at first, and after captures have ended."""
import time
from pathlib import Path

from bench.measure import Bench, background
from harness import workloads
from harness.daemon import Daemon

WATCH_SECONDS = 5
TARGET_MB = 8
CAPTURES = ["", "--flight", "-f libsqlite3:sqlite3Btree*", "--mode coverage"]


def wake_ups(daemon: Daemon) -> int:
    return sum(int(line.split()[1]) for status in Path(f"/proc/{daemon.pid}/task").glob("*/status")
               for line in status.read_text().splitlines() if "ctxt_switches" in line)


def watch(bench: Bench, daemon: Daemon, when: str) -> None:
    time.sleep(2)  # for idle threads to end
    before = wake_ups(daemon)
    time.sleep(WATCH_SECONDS)
    # A thread that ends takes its count with it.
    bench.figure(f"wake-ups in {WATCH_SECONDS} s, {when}", abs(wake_ups(daemon) - before),
                 at_most=0)
    bench.figure(f"resident memory, {when}", daemon.figure("VmRSS") * 1024 / 1e6, "MB",
                 at_most=TARGET_MB)
    bench.figure("  of that, not shared with files", daemon.figure("RssAnon") * 1024 / 1e6, "MB")


def run(bench: Bench) -> None:
    with Daemon() as daemon:
        daemon.ctl("list")
        watch(bench, daemon, "before any capture")
        with background(*workloads.sqlite_query(10**10)) as sqlite:
            for options in CAPTURES:
                daemon.ctl("start", "--pid", sqlite.pid, *options.split())
            time.sleep(2)
            daemon.ctl("stop", "--all")
        watch(bench, daemon, "after four captures")
