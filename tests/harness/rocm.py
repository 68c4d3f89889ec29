"""Debian's HIP and HSA runtimes, over a stand-in for the card."""
import shutil
from pathlib import Path

from harness import workloads
from harness.debian import RELEASE
from harness.paths import ROOT, WORKLOADS, Unavailable

HSA = Path("/usr/lib/x86_64-linux-gnu/libhsa-runtime64.so.1")
GPU_ID = 51234
SHARED = "-shared", "-fPIC"


def hipcc(source: str, *flags: str, name: str | None = None) -> Path:
    return workloads.build(source, "--offload-arch=gfx900", *flags, compiler="hipcc", name=name)


def launcher(*flags: str) -> Path:
    return hipcc("hip_launches.hip", *flags)


def module(kernel: str) -> Path:
    """A code object with one kernel of that name."""
    return hipcc("hip_module.hip", "--genco", f"-DNAME={kernel}", name=f"{kernel}.co")


def environment(folder: Path) -> dict[str, str]:
    """For a program to find the card, with a copy of the HSA runtime that may be probed freely."""
    if RELEASE != 12:
        raise Unavailable("the stand-in for the card fits only Debian 12's ROCm")
    stand_in = workloads.build("fake_hsakmt.c", *SHARED, "-Wl,-soname,libhsakmt.so.1",
                               f"-Wl,--version-script={WORKLOADS / 'fake_hsakmt.map'}",
                               name="libhsakmt.so.1")
    for library in HSA, stand_in:
        shutil.copy(library, folder)
    return {"LD_LIBRARY_PATH": str(folder), "FAKE_GPU_LOG": str(folder / "stamps")}


def kfd() -> Path:
    """What to preload into tracectl, for it to find the card's clock in /dev/kfd."""
    return workloads.build("fake_kfd.c", *SHARED, f"-I{ROOT / 'userspace'}")
