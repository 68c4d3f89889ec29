"""Debian's packages, downloaded and unpacked without being installed."""
import os
import platform
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from harness.paths import CACHE, Unavailable, filling, tool

MIRROR = os.environ.get("DEBIAN_MIRROR") or "http://deb.debian.org"
# That of this machine, or the nearest; packaging/install-deps judges alike.
RELEASE = 12 if platform.freedesktop_os_release().get("VERSION_CODENAME") == "bookworm" else 13
SOURCES = {
    "bookworm": ["debian bookworm", "debian-security bookworm-security"],
    "bookworm-backports": ["debian bookworm-backports", "debian bookworm"],
    "trixie": ["debian trixie", "debian-security trixie-security"],
    "trixie-backports": ["debian trixie-backports", "debian trixie"],
}


def output_of(*command: object, cwd: Path | None = None) -> str:
    words = [str(word) for word in command]
    result = subprocess.run(words, cwd=cwd, capture_output=True, text=True)
    if result.returncode:
        raise RuntimeError(f"{' '.join(words)} failed:\n{result.stdout}{result.stderr}")
    return result.stdout


class Archive:
    """A Debian suite, seen through an apt state of its own in a scratch folder."""

    def __init__(self, suite: str, scratch: Path, kind: str = "deb") -> None:
        self.scratch = scratch
        (scratch / "lists" / "partial").mkdir(parents=True)
        (scratch / "sources.list").write_text("".join(
            f"{kind} [arch=amd64 signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] "
            f"{MIRROR}/{source} main\n" for source in SOURCES[suite]))
        settings = {"Dir::Etc::SourceList": scratch / "sources.list", "Dir::Etc::SourceParts": "-",
                    "Dir::State::Lists": scratch / "lists", "Dir::State::status": "/dev/null",
                    "Dir::Cache": scratch, "Dir::Cache::pkgcache": "pkgcache.bin",
                    "APT::Default-Release": suite if suite.endswith("backports") else "",
                    "Acquire::Languages": "none", "Acquire::Retries": 3}
        self.options = [f"-o{key}={value}" for key, value in settings.items()]
        output_of("apt-get", *self.options, "update", "--error-on=any")

    def dependencies(self, package: str) -> list[str]:
        text = output_of("apt-cache", *self.options, "depends", "--important", package)
        return re.findall(r"Depends: (\S+)", text)

    def unpack(self, packages: set[str], folder: Path) -> None:
        output_of("apt-get", *self.options, "download", *packages, cwd=self.scratch)
        for file in self.scratch.glob("*.deb"):
            output_of("dpkg-deb", "--extract", file, folder)
            file.unlink()

    def unpack_source(self, package: str, folder: Path) -> None:
        """As its makers released it. For an archive of the kind "deb-src"."""
        output_of("apt-get", *self.options, "source", "--download-only", package, cwd=self.scratch)
        original, = self.scratch.glob("*.orig.tar.?z")
        folder.mkdir()
        output_of("tar", "--extract", "--strip-components=1", "--file", original, cwd=folder)


def unpacked(suite: str, *names: str) -> Path:
    """The folder in which those packages are unpacked together, on first use."""
    folder = CACHE / ("field" if suite == "bookworm" else suite) / "+".join(names)
    with filling(folder) as needed:
        if needed:
            tool("apt-get")
            print(f"Downloading {', '.join(names)} into {folder}", file=sys.stderr)
            try:
                with tempfile.TemporaryDirectory() as scratch:
                    Archive(suite, Path(scratch)).unpack(set(names), folder)
            except RuntimeError as error:
                raise Unavailable(f"cannot download {', '.join(names)}: {error}") from error
    return folder
