"""What the kubelet asks of containerd for a pod, by the messages of cri-api's runtime/v1."""
import struct
import subprocess
import tempfile
import uuid
from dataclasses import dataclass
from pathlib import Path
from typing import Any

SOCKET = "/run/containerd/containerd.sock"
NODE_NAME = "node-7"
PER_CONTAINER, OF_NODE = 1, 2  # NamespaceMode
PROFILES = {"RuntimeDefault": 0, "Unconfined": 1}
# What the kubelet hides from a container that is not privileged.
MASKED = ["/proc/acpi", "/proc/kcore", "/proc/keys", "/proc/latency_stats", "/proc/timer_list",
          "/proc/timer_stats", "/proc/sched_debug", "/proc/scsi", "/sys/firmware"]
READ_ONLY = ["/proc/bus", "/proc/fs", "/proc/irq", "/proc/sys", "/proc/sysrq-trigger"]
CPU_PERIOD_US = 100_000

Message = dict[int, Any]


def varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def encode(message: Message) -> bytes:
    def field(number: int, value: Any) -> bytes:
        if isinstance(value, list):
            return b"".join(field(number, each) for each in value)
        if isinstance(value, int):
            return varint(number << 3) + varint(value)
        content: bytes = value.encode() if isinstance(value, str) else encode(value)
        return varint(number << 3 | 2) + varint(len(content)) + content

    return b"".join(field(*item) for item in message.items())


def decode(data: bytes) -> Message:
    """Numbers, and bytes for all else. Of a repeated field, the last."""
    rest = iter(data)

    def number(first: int) -> int:
        return first if first < 128 else first & 127 | number(next(rest)) << 7

    message = {}
    for first in rest:
        key, value = number(first), number(next(rest))
        message[key >> 3] = bytes(next(rest) for _ in range(value)) if key & 7 == 2 else value
    return message


def call(method: str, request: Message) -> Message:
    body = encode(request)
    result = subprocess.run(
        ["curl", "-sS", "--dump-header", "/dev/stderr", "--http2-prior-knowledge", "--unix-socket",
         SOCKET, "-H", "content-type: application/grpc", "-H", "te: trailers", "--data-binary",
         "@-", f"http://localhost/runtime.v1.RuntimeService/{method}"],
        input=struct.pack(">BI", 0, len(body)) + body, capture_output=True)
    assert b"grpc-status: 0" in result.stderr, (method, result.stderr)
    return decode(result.stdout[5:])


@dataclass(frozen=True)
class Container:
    id: str
    log: Path

    def execute(self, *command: str) -> str:
        """As `kubectl exec`. It must succeed."""
        answer = call("ExecSync", {1: self.id, 2: list(command)})
        assert not answer.get(3), (command, answer)
        return str(answer.get(1, b"").decode())

    def stop(self) -> int:
        """Returns its exit status."""
        call("StopContainer", {1: self.id, 2: 120})
        return int(decode(call("ContainerStatus", {1: self.id})[1]).get(7, 0))


def only(settings: dict[str, Any], *known: str) -> dict[str, Any]:
    """So that nothing in a manifest is passed over in silence."""
    assert set(settings) <= set(known), f"not translated: {set(settings) - set(known)}"
    return settings


def make_volume(volume: dict[str, Any], config_maps: dict[str, dict[str, str]]) -> str:
    only(volume, "name", "hostPath", "configMap", "emptyDir")
    if "hostPath" in volume:
        if volume["hostPath"]["type"] == "DirectoryOrCreate":
            Path(volume["hostPath"]["path"]).mkdir(exist_ok=True)
        return str(volume["hostPath"]["path"])
    folder = Path(tempfile.mkdtemp())
    folder.chmod(0o777)
    if "configMap" in volume:
        (folder / "..data").mkdir()
        for name, text in config_maps[volume["configMap"]["name"]].items():
            (folder / "..data" / name).write_text(text)
            (folder / name).symlink_to(f"..data/{name}")
    return str(folder)


def variable(entry: dict[str, Any]) -> Message:
    if "valueFrom" in entry:
        assert entry["valueFrom"] == {"fieldRef": {"fieldPath": "spec.nodeName"}}
    return {1: entry["name"], 2: entry.get("value", NODE_NAME)}


def resources(limits: dict[str, str]) -> Message:
    only(limits, "cpu", "memory")
    return {1: CPU_PERIOD_US, 2: int(limits.get("cpu", "0").removesuffix("m")) * 100,
            4: int(limits.get("memory", "0").removesuffix("Gi")) << 30}


def security(context: dict[str, Any], namespaces: Message) -> Message:
    only(context, "allowPrivilegeEscalation", "readOnlyRootFilesystem", "seccompProfile",
         "appArmorProfile", "capabilities", "runAsUser")
    capabilities = context.get("capabilities", {})
    return {1: {1: capabilities.get("add", []), 2: capabilities.get("drop", [])}, 3: namespaces,
            5: {1: context.get("runAsUser", 0)}, 7: context.get("readOnlyRootFilesystem", False),
            11: not context.get("allowPrivilegeEscalation", True), 13: MASKED, 14: READ_ONLY,
            15: {1: PROFILES[context.get("seccompProfile", {}).get("type", "Unconfined")]},
            16: {1: PROFILES[context.get("appArmorProfile", {}).get("type", "RuntimeDefault")]}}


def run_pod(namespace: str, name: str, spec: dict[str, Any],
            config_maps: dict[str, dict[str, str]]) -> Container:
    """`spec` is a PodSpec with one container."""
    only(spec, "containers", "volumes", "hostPID", "hostNetwork", "automountServiceAccountToken",
         "nodeSelector", "tolerations")
    (wanted,) = spec["containers"]
    only(wanted, "name", "image", "command", "env", "ports", "resources", "securityContext",
         "volumeMounts")
    uid, logs = str(uuid.uuid4()), tempfile.mkdtemp()
    volumes = {each["name"]: make_volume(each, config_maps) for each in spec.get("volumes", [])}
    namespaces = {1: OF_NODE if spec.get("hostNetwork") else 0,
                  2: OF_NODE if spec.get("hostPID") else PER_CONTAINER}
    sandbox = {1: {1: name, 2: uid, 3: namespace}, 2: "" if spec.get("hostNetwork") else name,
               3: logs,
               8: {1: f"kubepods-burstable-pod{uid.replace('-', '_')}.slice", 2: {1: namespaces}}}
    container = {
        1: {1: wanted["name"]}, 2: {1: wanted["image"]}, 3: wanted.get("command", []),
        6: [variable(each) for each in wanted.get("env", [])],
        7: [{1: each["mountPath"], 2: volumes[each["name"]], 3: each.get("readOnly", False)}
            for each in wanted.get("volumeMounts", [])],
        11: "0.log",
        15: {1: resources(wanted["resources"]["limits"]),
             2: security(wanted["securityContext"], namespaces)}}
    pod = call("RunPodSandbox", {1: sandbox})[1].decode()
    made = call("CreateContainer", {1: pod, 2: container, 3: sandbox})[1].decode()
    call("StartContainer", {1: made})
    return Container(made, Path(logs, "0.log"))
