"""A ROCm launch in GPU mode, beside an empty BPF program at the same place."""
import contextlib
import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from unittest import mock

from bench.measure import Bench, background, measure
from harness import rocm
from harness.daemon import Daemon
from harness.paths import TRACECTL, tool

LAUNCHES = 100_000
Tracer = Callable[[int], contextlib.AbstractContextManager[object]]


@contextlib.contextmanager
def empty_program(pid: int) -> Iterator[None]:
    library = Path.cwd() / rocm.HSA.name
    listing = measure(tool("nm"), "--dynamic", library).stdout
    # In this file an address of code is its offset.
    site = int(re.findall(r"(\w+) T hsa_signal_store_screlease", listing)[0], 16)
    with background(TRACECTL.parent / "bench" / "empty_probes", pid, library, site,
                    "entry") as probes:
        assert probes.stdout and probes.stdout.readline() == "attached\n"
        yield


def gpu_mode(daemon: Daemon) -> Tracer:
    @contextlib.contextmanager
    def capture(pid: int) -> Iterator[None]:
        daemon.ctl("start", "--name", "gpu", "--pid", pid, "--mode", "gpu")
        yield
        assert daemon.status("gpu")["events"]["lost"] == 0
        daemon.ctl("stop", "gpu")

    return capture


def run(bench: Bench) -> None:
    with (mock.patch.dict(os.environ, rocm.environment(Path.cwd()), LD_PRELOAD=str(rocm.kfd())),
          Daemon("") as daemon, background(rocm.launcher()) as target):
        assert target.stdout and target.stdout.readline()

        def time_launches(count: int) -> float:
            assert target.stdin and target.stdout
            print("time", count, file=target.stdin, flush=True)
            each_ns, _ = target.stdout.readline(), target.stdout.readline()
            return float(each_ns)

        def under(tracer: Tracer) -> Callable[[], float]:
            def launch_time() -> float:
                with tracer(target.pid):
                    time_launches(LAUNCHES // 2)
                    return time_launches(LAUNCHES)

            return launch_time

        ns = bench.medians({"alone": under(contextlib.nullcontext), "empty": under(empty_program),
                            "ours": under(gpu_mode(daemon))})
    added = {name: ns[name] - ns["alone"] for name in ns}
    bench.figure("a HIP launch, left alone", ns["alone"], "ns")
    bench.figure("  what an empty BPF program adds", added["empty"], "ns")
    bench.figure("  what GPU mode adds, with the stack", added["ours"], "ns")
    bench.figure("  against the empty program", added["ours"] / added["empty"], "times",
                 at_most=1.5)
