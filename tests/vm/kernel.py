"""Debian's kernels, downloaded and unpacked into the cache. Nothing is installed."""
import os
import re
import shlex
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from harness.paths import CACHE, filling, tool

MIRROR = os.environ.get("DEBIAN_MIRROR") or "http://deb.debian.org"
SOURCES = {
    "bookworm": ["debian bookworm", "debian-security bookworm-security"],
    "trixie-backports": ["debian trixie-backports", "debian trixie"],
}
# Our name for a kernel: its suite, and the suffix of its meta-packages.
KERNELS = {
    "6.1": ("bookworm", "amd64"),
    "6.12": ("bookworm", "6.12-amd64"),
    "backports": ("trixie-backports", "amd64"),
}
BOOT_MODULES = ["virtio_pci", "9pnet_virtio", "9p", "overlay"]
# An emulated CPU takes long to decompress these.
LARGE_MODULES = ["amdgpu"]


def output_of(*command: object, cwd: Path | None = None) -> str:
    words = [str(word) for word in command]
    result = subprocess.run(words, cwd=cwd, capture_output=True, text=True)
    if result.returncode:
        raise RuntimeError(f"{' '.join(words)} failed:\n{result.stdout}{result.stderr}")
    return result.stdout


class Archive:
    """A Debian suite, seen through an apt state of its own in a scratch folder."""

    def __init__(self, suite: str, scratch: Path) -> None:
        self.scratch = scratch
        (scratch / "lists" / "partial").mkdir(parents=True)
        (scratch / "sources.list").write_text("".join(
            "deb [arch=amd64 signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] "
            f"{MIRROR}/{source} main\n" for source in SOURCES[suite]))
        settings = {"Dir::Etc::SourceList": scratch / "sources.list", "Dir::Etc::SourceParts": "-",
                    "Dir::State::Lists": scratch / "lists", "Dir::State::status": "/dev/null",
                    "Dir::Cache": scratch, "Dir::Cache::pkgcache": "pkgcache.bin",
                    "APT::Default-Release": suite if suite.endswith("backports") else "",
                    "Acquire::Languages": "none", "Acquire::Retries": 3}
        self.options = [f"-o{key}={value}" for key, value in settings.items()]
        output_of("apt-get", *self.options, "update", "--error-on=any")

    def kernel_packages(self, package: str) -> set[str]:
        """The package, and the kernel packages that it depends on, however far."""
        text = output_of("apt-cache", *self.options, "depends", "--important", package)
        names = re.findall(r"Depends: (linux-(?:image|binary|modules|headers|kbuild|base)-\S+)",
                           text)
        return {package}.union(*(self.kernel_packages(name) for name in names))

    def unpack(self, packages: set[str], folder: Path) -> None:
        output_of("apt-get", *self.options, "download", *packages, cwd=self.scratch)
        for file in self.scratch.glob("*.deb"):
            output_of("dpkg-deb", "--extract", file, folder)
            file.unlink()


@dataclass(frozen=True)
class Kernel:
    name: str
    folder: Path

    @property
    def modules(self) -> Path:
        return next((self.folder / "lib" / "modules").iterdir())

    @property
    def release(self) -> str:
        return self.modules.name

    @property
    def image(self) -> Path:
        return next(self.folder.glob("boot/vmlinuz-*"), self.modules / "vmlinuz")

    @property
    def headers(self) -> Path:
        return self.folder / "usr" / "src" / f"linux-headers-{self.release}"

    @property
    def common_headers(self) -> Path:
        return next(self.folder.glob("usr/src/linux-headers-*-common"))

    def module_files(self, *names: str) -> list[Path]:
        """The files of those modules and of the ones that they need, in loading order."""
        text = output_of(tool("modprobe"), "--dirname", self.folder, "--set-version", self.release,
                         "--config", "/dev/null", "--all", "--show-depends", *names)
        return [Path(path) for path in dict.fromkeys(re.findall(r"^insmod (.+?) *$", text, re.M))]


def _prepare_modules(kernel: Kernel) -> None:
    merged = kernel.folder / "usr" / "lib" / "modules"
    if not (kernel.folder / "lib").exists():
        (kernel.folder / "lib").symlink_to(merged.parent.relative_to(kernel.folder))
    depmod = [tool("depmod"), "--basedir", kernel.folder, kernel.release]
    output_of(*depmod)
    packed = [file for file in kernel.module_files(*BOOT_MODULES, *LARGE_MODULES)
              if file.suffix == ".xz"]
    if packed:
        output_of("xz", "--decompress", *packed)
        # Cheaper than a second depmod, which would decompress every module again.
        for file in packed:
            file.symlink_to(file.stem)


def _bring_libraries(kernel: Kernel, archive: Archive) -> None:
    """Makes the build tools of a newer Debian run on its own C library."""
    archive.unpack({"libc6"}, kernel.folder / "libc")
    libraries = kernel.folder / "libc/usr/lib/x86_64-linux-gnu"
    for pattern in ["scripts/mod/modpost.real-lsb-64", "tools/objtool/objtool.real-x86"]:
        wrapper = kernel.headers / pattern
        program = wrapper.rename(wrapper.with_suffix(".program"))
        words = [libraries / "ld-linux-x86-64.so.2", "--library-path", libraries, program]
        wrapper.write_text(f'#!/bin/sh\nexec {shlex.join(map(str, words))} "$@"\n')
        wrapper.chmod(0o755)


def fetch(name: str) -> Kernel:
    """One of KERNELS with its headers. Remove its folder from the cache to get a newer build."""
    suite, suffix = KERNELS[name]
    kernel = Kernel(name, CACHE / "kernels" / name)
    with filling(kernel.folder) as needed:
        if needed:
            print(f"Downloading Debian's {name} kernel into {kernel.folder}", file=sys.stderr)
            with tempfile.TemporaryDirectory() as scratch:
                archive = Archive(suite, Path(scratch))
                archive.unpack(archive.kernel_packages(f"linux-image-{suffix}")
                               | archive.kernel_packages(f"linux-headers-{suffix}"), kernel.folder)
                _prepare_modules(kernel)
                if suite != "bookworm":
                    _bring_libraries(kernel, archive)
    return kernel
