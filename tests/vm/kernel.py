"""Debian's kernels, downloaded and unpacked into the cache. Nothing is installed."""
import re
import shlex
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from harness.debian import Archive, output_of
from harness.paths import CACHE, filling, tool

# Our name for a kernel: its suite, and the suffix of its meta-packages.
KERNELS = {
    "6.1": ("bookworm", "amd64"),
    "6.12": ("bookworm", "6.12-amd64"),
    "backports": ("trixie-backports", "amd64"),
}
BOOT_MODULES = ["virtio_pci", "9pnet_virtio", "9p", "overlay"]
# An emulated CPU takes long to decompress these.
LARGE_MODULES = ["amdgpu"]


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


def _kernel_packages(archive: Archive, package: str) -> set[str]:
    """The package, and the kernel packages that it depends on, however far."""
    return {package}.union(*(
        _kernel_packages(archive, name) for name in archive.dependencies(package)
        if re.match(r"linux-(image|binary|modules|headers|kbuild|base)-", name)))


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
                archive.unpack(_kernel_packages(archive, f"linux-image-{suffix}")
                               | _kernel_packages(archive, f"linux-headers-{suffix}"),
                               kernel.folder)
                _prepare_modules(kernel)
                if suite != "bookworm":
                    _bring_libraries(kernel, archive)
    return kernel
