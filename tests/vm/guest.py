"""Boots a kernel under QEMU and runs a shell script in it, as root.

The guest sees the host's files read-only, so host-built programs run as they are. /tmp, /var/tmp
and /run are its own, and /run/out is a host folder that it can write. It has no network but its
loopback.
"""
import re
import shlex
import shutil
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from harness import workloads
from harness.paths import BUILD, CACHE, ROOT, tool
from vm import emulator
from vm.kernel import BOOT_MODULES, Kernel

RUN_SCRIPT = """#!/bin/sh
export PATH=/usr/bin:/usr/sbin:/bin:/sbin HOME=/tmp LANG=C.UTF-8
export TRACECTL_GUEST={name} TRACECTL_CACHE={cache} TRACECTL_BUILD={build}
export MODPROBE_OPTIONS={modprobe_options}
cd {checkout}
sh /run/out/script </dev/null >/run/out/output 2>&1
echo $? >/run/out/status
/run/busybox poweroff -f
"""
MODPROBE = """#!/bin/sh
exec /sbin/modprobe --dirname {folder} "$@"
"""
SYSTEMD_UNIT = """[Unit]
Requires=multi-user.target
After=multi-user.target
[Service]
ExecStart=/run/run-script
"""
# On a busy host a CPU of the guest can lose its timer before init runs, and the boot then hangs.
BOOT_SECONDS = 60
BOOT_ATTEMPTS = 3
KERNEL_TROUBLE = re.compile(r"\bBUG: (?!soft lockup|workqueue lockup)|\bOops\b|Kernel panic")


@dataclass(frozen=True)
class Result:
    # None if the script did not end, or the kernel oopsed: the console then says why.
    status: int | None
    output: str
    console: str


def _make_initramfs(kernel: Kernel, scratch: Path, systemd: bool) -> Path:
    tree = scratch / "initramfs"
    (tree / "bin").mkdir(parents=True)
    (tree / "modules").mkdir()
    shutil.copy(tool("busybox"), tree / "bin")
    for index, module in enumerate(kernel.module_files(*BOOT_MODULES)):
        shutil.copy(module, tree / "modules" / f"{index:02}-{module.name}")

    values = {"name": kernel.name, "cache": CACHE, "build": BUILD, "checkout": ROOT,
              "folder": kernel.folder, "modprobe_options": f"--dirname '{kernel.folder}'"}
    quoted = {key: shlex.quote(str(value)) for key, value in values.items()}
    files = {"init": (Path(__file__).parent / "init").read_text(),
             "run-script": RUN_SCRIPT.format(**quoted), "modprobe": MODPROBE.format(**quoted),
             "folders": f"{ROOT}\n{BUILD}\n{CACHE}\n"}
    if systemd:
        files["systemd"] = SYSTEMD_UNIT
    for name, text in files.items():
        (tree / name).write_text(text)
        (tree / name).chmod(0o644 if name == "systemd" else 0o755)

    names = "\n".join(str(path.relative_to(tree)) for path in sorted(tree.rglob("*")))
    subprocess.run(["cpio", "--quiet", "-o", "-H", "newc", "-R", "0:0", "-O", scratch / "initrd"],
                   input=names, text=True, cwd=tree, check=True)
    return scratch / "initrd"


def _qemu_command(kernel: Kernel, initrd: Path, root: Path, out: Path) -> list[str]:
    def share(tag: str, path: Path, options: str) -> list[str]:
        escaped = str(path).replace(",", ",,")
        return ["-virtfs", f"local,path={escaped},mount_tag={tag},security_model=none{options}"]

    read_only = ",readonly=on,multidevs=remap"
    return [*emulator.command(), "-accel", "tcg", "-cpu", "qemu64", "-smp", "2",
            "-m", "2560", "-nic", "none", "-nodefaults", "-display", "none", "-no-reboot",
            "-serial", "stdio", "-kernel", str(kernel.image), "-initrd", str(initrd),
            *share("root", root, read_only), *share("host", Path("/"), read_only),
            *share("out", out, ""),
            # Page-table isolation flushes the emulated TLB at every system call, and the timer
            # check fails when the host is busy.
            "-append", "console=ttyS0 quiet panic=-1 mitigations=off no_timer_check"]


def _wait(qemu: "subprocess.Popen[bytes]", out: Path, timeout: float) -> None:
    """Ends the guest once its script has printed nothing for `timeout` seconds."""
    since, printed = time.monotonic(), 0
    try:
        while qemu.poll() is None and time.monotonic() - since < (
                timeout if (out / "booted").exists() else BOOT_SECONDS):
            if (size := (out / "output").stat().st_size) != printed:
                since, printed = time.monotonic(), size
            workloads.answer_guest(out)
            time.sleep(0.1)
    finally:
        qemu.kill()
        qemu.wait()


def run(kernel: Kernel, script: str, out: Path, *, systemd_root: Path | None = None,
        timeout: float = 1200) -> Result:
    """Runs `script` from the top of the checkout. `out`, an empty folder, becomes /run/out.

    With `systemd_root`, the guest boots that tree's systemd instead of using the host's root. The
    tree is writable there, but the changes stay in the guest's memory.
    """
    out.mkdir(parents=True, exist_ok=True)
    (out / "script").write_text(script)
    (out / "output").touch()
    (out / "booted").unlink(missing_ok=True)
    with tempfile.TemporaryDirectory() as scratch, open(out / "console", "wb") as log:
        initrd = _make_initramfs(kernel, Path(scratch), systemd_root is not None)
        command = _qemu_command(kernel, initrd, systemd_root or Path("/"), out.resolve())
        for _ in range(BOOT_ATTEMPTS):
            _wait(subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log), out,
                  timeout)
            if (out / "booted").exists():
                break
    console = (out / "console").read_text(errors="replace")
    ended = (out / "status").exists() and not KERNEL_TROUBLE.search(console)
    return Result(int((out / "status").read_text()) if ended else None,
                  (out / "output").read_text(errors="replace"), console)
