"""Makes the container image from the built programs and this Debian system's libraries.

usage: image.py ARCHIVE NAME:TAG TRACECTL TRACECTLD

The archive is an OCI layout that also has Docker's manifest, so that containerd, podman, skopeo and
Docker all read it. The same files always give the same archive.
"""
import hashlib
import io
import json
import re
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path, PurePosixPath
from typing import Any

OCI = "application/vnd.oci.image"
# What is loaded only on demand, and so is not in ldd's list. glibc needs libgcc_s to end a thread.
OPENED_LATER = ["libcurl.so.4", "libmicrohttpd.so.12", "libdebuginfod.so.1", "libgcc_s.so.1"]
# Not the system's bundle, which also has the authorities that its owner added.
AUTHORITIES = Path("/usr/share/ca-certificates/mozilla")
FOLDERS = ["etc/tracectl", "run/tracectl", "var/lib/tracectl", "tmp"]

Files = dict[str, bytes]


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def pack(files: Files, folders: list[str]) -> bytes:
    parents = {str(parent) for name in (*files, *folders) for parent in PurePosixPath(name).parents}
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for name in sorted({*files, *folders, *parents} - {"."}):
            entry, content = tarfile.TarInfo(name), files.get(name, b"")
            entry.type = tarfile.REGTYPE if name in files else tarfile.DIRTYPE
            entry.mode = 0o755 if entry.isdir() or content.startswith(b"\x7fELF") else 0o644
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    return buffer.getvalue()


def image_archive(name: str, layer: bytes, settings: dict[str, Any]) -> bytes:
    """`settings` is the `config` of an OCI image's configuration."""
    files: Files = {}

    def blob(kind: str, content: bytes) -> dict[str, Any]:
        digest = hashlib.sha256(content).hexdigest()
        files[f"blobs/sha256/{digest}"] = content
        return {"mediaType": f"{OCI}.{kind}", "digest": f"sha256:{digest}", "size": len(content)}

    def path(descriptor: dict[str, Any]) -> str:
        return f"blobs/{descriptor['digest'].replace(':', '/')}"

    def encode(value: Any) -> bytes:
        return json.dumps(value).encode()

    layers = [blob("layer.v1.tar", layer)]
    config = blob("config.v1+json", encode({
        "architecture": "amd64", "os": "linux", "config": settings,
        "rootfs": {"type": "layers", "diff_ids": [layers[0]["digest"]]}}))
    manifest = blob("manifest.v1+json", encode({
        "schemaVersion": 2, "mediaType": f"{OCI}.manifest.v1+json", "config": config,
        "layers": layers}))
    manifest["annotations"] = {"io.containerd.image.name": name,
                               "org.opencontainers.image.ref.name": name}
    files["oci-layout"] = encode({"imageLayoutVersion": "1.0.0"})
    files["index.json"] = encode({"schemaVersion": 2, "manifests": [manifest]})
    files["manifest.json"] = encode([{"Config": path(config), "RepoTags": [name],
                                      "Layers": [path(layers[0])]}])
    return pack(files, [])


def libraries_of(programs: list[Path]) -> set[Path]:
    known = dict(re.findall(r"(\S+) \(libc6,x86-64\) => (\S+)", output_of("/sbin/ldconfig", "-p")))
    missing = [name for name in OPENED_LATER if name not in known]
    if missing:
        sys.exit(f"the image needs {', '.join(missing)}; run `packaging/install-deps build`")
    later = [Path(known[name]) for name in OPENED_LATER]
    linked = re.findall(r"(/\S+) \(0x", output_of("ldd", *programs, *later))
    return {*later, *map(Path, linked)}


def provenance(libraries: set[Path]) -> Files:
    """Each library's licence, and its package's version where vulnerability scanners look."""
    owners = output_of("dpkg-query", "--search",
                       *(f"*/x86_64-linux-gnu/{each.resolve().name}" for each in libraries))
    packages = {line.split(": ")[0] for line in owners.splitlines()} | {"ca-certificates"}
    files = {"etc/os-release": Path("/etc/os-release").read_bytes()}
    for status in output_of("dpkg-query", "--status", *packages).strip().split("\n\n"):
        name = status.split()[1]
        licence = f"usr/share/doc/{name}/copyright"
        files[f"var/lib/dpkg/status.d/{name}"] = f"{status}\n".encode()
        files[licence] = Path("/", licence).read_bytes()
    for text in Path("/usr/share/common-licenses").iterdir():
        files[str(text.relative_to("/"))] = text.read_bytes()
    return files


def without_debug_information(program: Path) -> bytes:
    with tempfile.NamedTemporaryFile() as copy:
        output_of("objcopy", "--strip-debug", program, copy.name)
        return Path(copy.name).read_bytes()


def main() -> None:
    archive, name, client, daemon = sys.argv[1:]
    libraries = libraries_of([Path(client), Path(daemon)])
    files = {
        "usr/bin/tracectl": without_debug_information(Path(client)),
        "usr/sbin/tracectld": without_debug_information(Path(daemon)),
        "usr/share/doc/tracectl/copyright": (Path(__file__).parents[1] / "LICENSE").read_bytes(),
        "etc/passwd": b"root:x:0:0:root:/:/sbin/nologin\n",
        "etc/group": b"root:x:0:\n",
        "etc/ssl/certs/ca-certificates.crt":
            b"\n".join(each.read_bytes() for each in sorted(AUTHORITIES.iterdir())),
        **{str(each.relative_to("/")): each.read_bytes() for each in libraries},
        **provenance(libraries),
    }
    settings = {"Cmd": ["tracectld"], "Env": ["PATH=/usr/sbin:/usr/bin", "LANG=C.UTF-8"]}
    Path(archive).write_bytes(image_archive(name, pack(files, FOLDERS), settings))


if __name__ == "__main__":
    main()
