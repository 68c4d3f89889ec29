"""QEMU from Debian 12's backports, downloaded and unpacked into the cache.

Debian 12's own QEMU 7.2 can keep its translation of code that the other CPU has just patched. It
then runs for ever into a breakpoint that is gone, and the guest hangs or oopses. Turning a
tracepoint on and off is enough for that.
"""
import sys
import tempfile
from pathlib import Path

from harness.debian import Archive
from harness.paths import CACHE, filling

# The libraries are those of the qemu-system-x86 that is installed.
PACKAGES = {"qemu-system-x86", "qemu-system-common", "qemu-system-data", "seabios"}


def command() -> list[str]:
    folder = CACHE / "qemu"
    with filling(folder) as needed:
        if needed:
            print(f"Downloading QEMU into {folder}", file=sys.stderr)
            with tempfile.TemporaryDirectory() as scratch:
                Archive("bookworm-backports", Path(scratch)).unpack(PACKAGES, folder)
    return [str(folder / "usr/bin/qemu-system-x86_64"), "-L", str(folder / "usr/share/qemu"),
            "-L", str(folder / "usr/share/seabios")]
