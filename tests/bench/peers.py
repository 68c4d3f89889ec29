"""The newest builds of the tools that we compare with."""
import tempfile
from pathlib import Path

from harness import conda
from harness.debian import Archive, output_of
from harness.paths import CACHE, Unavailable, filling


def _root() -> Path:
    """Debian 13's perf and bpftrace with all that they need, unpacked on first use."""
    folder = CACHE / "trixie" / "peers"
    with filling(folder) as needed:
        if needed:
            try:
                with tempfile.TemporaryDirectory() as scratch:
                    archive = Archive("trixie", Path(scratch))
                    plan = output_of("apt-get", *archive.options, "install", "--simulate",
                                     "--no-install-recommends", "linux-perf", "bpftrace")
                    archive.unpack({line.split()[1] for line in plan.splitlines()
                                    if line.startswith("Inst ")}, folder)
            except RuntimeError as error:
                raise Unavailable(f"cannot download Debian 13's tools: {error}") from error
    return folder


def from_debian(program: str) -> list[object]:
    """Run by its root's own loader, it has that root's libraries and still sees our files."""
    libraries = _root() / "usr/lib/x86_64-linux-gnu"
    return [libraries / "ld-linux-x86-64.so.2", "--library-path", libraries,
            _root() / "usr/bin" / program]


def from_conda(program: str) -> Path:
    return conda.prefix(program, dependencies=False) / "bin" / program
