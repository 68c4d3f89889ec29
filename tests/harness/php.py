"""Builds of PHP, each as the start of a command that reads no php.ini."""
import os
import shutil
import tempfile
from pathlib import Path

from harness import conda, debian
from harness.paths import CACHE, filling

VERSIONS = ("8.0", "8.1", "8.2", "8.2-zts", "8.4", "8.5")
JIT_MODES = {"opcache": "disable", "tracing": "tracing", "function": "function"}


def from_debian() -> Path:
    """Unpacked and not installed, which would start php-fpm."""
    return debian.unpacked("bookworm", "php8.2-cli", "php8.2-fpm", "php8.2-opcache",
                           "php8.2-common", "php-excimer")


def _thread_safe() -> Path:
    """Neither Debian nor conda-forge has one, so it is compiled, which takes minutes."""
    folder = CACHE / "php-8.2-zts"
    with filling(folder) as needed, tempfile.TemporaryDirectory() as scratch:
        if needed:
            source = Path(scratch) / "source"
            debian.Archive("bookworm", Path(scratch), "deb-src").unpack_source(
                "php8.2/bookworm", source)
            debian.output_of("./configure", "--enable-zts", "--disable-all", "--disable-cgi",
                             "--disable-phpdbg", "--enable-opcache", "CFLAGS=-O1", cwd=source)
            debian.output_of("make", f"-j{os.cpu_count()}", cwd=source)
            (folder / "bin").mkdir(parents=True)
            shutil.copy(source / "sapi/cli/php", folder / "bin")
            shutil.copy(source / "modules/opcache.so", folder)
    return folder


def _program(version: str) -> tuple[Path, list[object]]:
    if version == "8.2":
        return from_debian(), [from_debian() / "usr/bin/php8.2"]
    if version == "8.4":
        root = debian.unpacked("trixie-backports", "php8.4-cli", "php8.4-opcache", "libc6",
                               "libssl3t64", "libxml2", "libpcre2-8-0", "libargon2-1",
                               "libsodium23")
        libraries = root / "usr/lib/x86_64-linux-gnu"
        return root, [libraries / "ld-linux-x86-64.so.2", "--library-path", libraries,
                      root / "usr/bin/php8.4"]
    root = _thread_safe() if version == "8.2-zts" else conda.prefix(f"php={version}")
    return root, [root / "bin/php"]


def opcache_options(root: Path, mode: str) -> list[str]:
    settings = [*(f"zend_extension={path}" for path in root.rglob("opcache.so")),
                "opcache.enable_cli=1", "opcache.file_update_protection=0",
                f"opcache.jit={JIT_MODES[mode]}", "opcache.jit_buffer_size=16M"]
    return [word for setting in settings for word in ("-d", setting)]


def command(version: str, mode: str = "plain") -> list[object]:
    """`mode` is "plain", "opcache", or opcache with a JIT: "tracing" or "function"."""
    root, program = _program(version)
    return [*program, "-n", *(opcache_options(root, mode) if mode != "plain" else [])]
