"""Builds the fakegpu kernel module for a guest's kernel, on the host."""
import hashlib
import json
import lzma
import re
import shutil
import struct
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from harness.debian import output_of
from harness.paths import WORKLOADS, filling, tool
from vm.kernel import Kernel

SOURCES = [Path(__file__).parent / "fakegpu" / "fakegpu.c", WORKLOADS / "fakegpu.h"]
# amdgpu's own headers are not packaged, so the layout of its structs comes from its BTF.
FIELDS: dict[str, list[str]] = {
    "amdgpu_job": ["base", "pasid"],
    "amdgpu_ring": ["sched", "name", "funcs"],
    "amdgpu_bo": ["tbo.base.size", "tbo.ttm"],
    "amdgpu_iv_entry": ["client_id", "src_id", "vmid", "pasid", "src_data", "ih"],
    "amdgpu_device": ["irq.ih", "irq.ih_soft", "ip_versions"],
    "amdgpu_ih_ring": [],
    "amdgpu_usermode_queue": ["doorbell_index"],  # only in new kernels
}
JOB_INIT_VALUES = {"credits": "1", "owner": "NULL", "drm_client_id": "1"}
# Debian 12's compiler, also for a kernel that a newer one built; and no BTF, which needs pahole.
MAKE_SETTINGS = ["CC=gcc", "CONFIG_CC_HAS_MIN_FUNCTION_ALIGNMENT=",
                 "CONFIG_DEBUG_INFO_BTF_MODULES="]

Types = dict[int, dict[str, Any]]


def _vmlinux(kernel: Kernel) -> bytes:
    """The ELF file inside a bzImage; the offsets are those of the x86 boot protocol."""
    image = kernel.image.read_bytes()
    offset, length = struct.unpack_from("<II", image, 0x248)
    start = (image[0x1f1] + 1) * 512 + offset
    # The last four bytes hold the uncompressed size.
    payload = image[start:start + length - 4]
    if payload.startswith(b"\xfd7zXZ"):
        return lzma.decompress(payload)
    return subprocess.run([tool("zstd"), "-dc"], input=payload, capture_output=True,
                          check=True).stdout


def _types(kernel: Kernel) -> Types:
    with tempfile.NamedTemporaryFile() as base:
        base.write(_vmlinux(kernel))
        base.flush()
        dump = [tool("bpftool"), "--json", "btf", "dump", "file"]
        dumps = [output_of(*dump, base.name),
                 output_of(*dump, kernel.module_files("amdgpu")[-1], "--base-btf", base.name)]
    return {item["id"]: item for text in dumps for item in json.loads(text)["types"]}


def _offset(types: Types, outer: dict[str, Any], path: str) -> int:
    bits = 0
    for name in path.split("."):
        member = next(member for member in outer["members"] if member["name"] == name)
        bits += member["bits_offset"]
        outer = types[member["type_id"]]
    return bits // 8


def _amdgpu_layout(kernel: Kernel) -> dict[str, object]:
    types = _types(kernel)
    structs = {item["name"]: item for item in types.values() if item["kind"] == "STRUCT"}
    macros: dict[str, object] = {}
    for name, paths in FIELDS.items():
        if name not in structs:
            continue
        macros[f"SIZE_{name}"] = structs[name]["size"]
        for path in paths:
            macros[f"OFFSET_{name}_{path.replace('.', '_')}"] = _offset(types, structs[name], path)
    versions = next(types[member["type_id"]] for member in structs["amdgpu_device"]["members"]
                    if member["name"] == "ip_versions")
    blocks = next(value["val"] for item in types.values() if item["name"] == "amd_hw_ip_block_type"
                  for value in item["values"] if value["name"] == "MAX_HWIP")
    macros["HWIP_INSTANCES"] = versions["nr_elems"] // blocks
    return macros


def _interfaces(kernel: Kernel) -> dict[str, object]:
    """Stable kernels backport changes to the scheduler, so the headers decide, not the version."""
    scheduler = (kernel.common_headers / "include/drm/gpu_scheduler.h").read_text()
    timers = (kernel.common_headers / "include/linux/hrtimer.h").read_text()
    parameters = re.findall(r"^int drm_sched_job_init\(([^)]*)", scheduler, re.M)[0]
    names = re.findall(r"(\w+)(?:,|$)", parameters)[2:]
    start = re.findall(r"^void drm_sched_start\(([^)]*)", scheduler, re.M)[0]
    is_old = "(*prepare_job)" not in scheduler
    macros: dict[str, object] = {
        "JOB_INIT_ARGUMENTS": ", ".join(JOB_INIT_VALUES[name] for name in names),
        "START_ARGUMENT": ", true" if "bool" in start else ", 0" if "errno" in start else "",
        "PREPARE_JOB": "dependency" if is_old else "prepare_job",
        "RESUBMITS": int(is_old),
        "STAT_RECOVERED": re.findall(r"DRM_GPU_SCHED_STAT_(?:NOMINAL|RESET)", scheduler)[0]}
    if re.search(r"struct drm_sched_init_args \{[^}]*num_rqs", scheduler):
        macros["HAVE_NUM_RQS"] = 1
    if "void hrtimer_setup(" in timers:
        macros["HAVE_HRTIMER_SETUP"] = 1
    return macros


def module(kernel: Kernel) -> Path:
    """The path of fakegpu.ko, which is built once per content."""
    key = hashlib.sha256(b"".join(path.read_bytes() for path in [*SOURCES, Path(__file__)]))
    folder = kernel.folder / "fakegpu" / key.hexdigest()[:16]
    with filling(folder) as needed:
        if needed:
            folder.mkdir()
            for path in SOURCES:
                shutil.copy(path, folder)
            macros = _amdgpu_layout(kernel) | _interfaces(kernel)
            (folder / "layout.h").write_text("".join(f"#define {name} {value}\n"
                                                     for name, value in macros.items()))
            (folder / "Kbuild").write_text("obj-m := fakegpu.o\n")
            output_of("env", "-u", "MAKEFLAGS", "make", "-C", kernel.headers, "-f",
                      kernel.common_headers / "Makefile", f"KBUILD_OUTPUT={kernel.headers}",
                      f"M={folder}", *MAKE_SETTINGS, "modules")
    return folder / "fakegpu.ko"
