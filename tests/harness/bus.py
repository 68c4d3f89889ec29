"""Just enough D-Bus to send the daemon what tracectl never would."""
import socket
import struct
from collections.abc import Sequence
from pathlib import Path

SERVICE = "org.tracectl.Daemon1"
OBJECT = "/org/tracectl/Daemon1"
GREETING = b"\0AUTH ANONYMOUS 74657374\r\nNEGOTIATE_UNIX_FD\r\nBEGIN\r\n"
ERROR = 3


class Writer:
    def __init__(self) -> None:
        self.data = bytearray()

    def align(self, size: int) -> None:
        self.data += bytes(-len(self.data) % size)

    def number(self, value: int) -> "Writer":
        self.align(4)
        self.data += struct.pack("<I", value)
        return self

    def text(self, value: str) -> "Writer":
        self.number(len(value.encode())).data += value.encode() + b"\0"
        return self

    def numbers(self, values: Sequence[int]) -> "Writer":
        self.number(4 * len(values)).data += struct.pack(f"<{len(values)}I", *values)
        return self

    def pairs(self, pairs: dict[str, str]) -> "Writer":
        items = Writer()
        for key, value in pairs.items():
            items.align(8)
            items.text(key).text(value)
        self.number(len(items.data)).align(8)
        self.data += items.data
        return self


def message(method: str, signature: str = "", body: bytes = b"", descriptors: int = 0) -> bytes:
    fields = Writer()
    for code, kind, value in ((1, "o", OBJECT), (2, "s", SERVICE), (3, "s", method)):
        fields.align(8)
        fields.data += bytes([code, 1, ord(kind), 0])
        fields.text(value)
    fields.align(8)
    fields.data += bytes([8, 1, ord("g"), 0, len(signature)]) + signature.encode() + b"\0"
    if descriptors:
        fields.align(8)
        fields.data += bytes([9, 1, ord("u"), 0]) + struct.pack("<I", descriptors)
    header = b"l\1\0\1" + struct.pack("<III", len(body), 1, len(fields.data))
    fields.align(8)
    return header + fields.data + body


def start_message(name: str, options: dict[str, str], targets: int, folders: int = 0) -> bytes:
    body = Writer().text(name).pairs(options).numbers(range(targets))
    body.numbers(range(targets, targets + folders))
    return message("Start", "sa(ss)ahah", bytes(body.data), targets + folders)


def connect(path: Path, greet: bool = True) -> socket.socket:
    client = socket.socket(socket.AF_UNIX)
    client.connect(str(path))
    if greet:
        client.sendall(GREETING)
        answer = b""
        while not answer.endswith(b"AGREE_UNIX_FD\r\n"):
            more = client.recv(256)
            assert more, answer
            answer += more
    return client


def call(client: socket.socket, request: bytes, descriptors: Sequence[int] = ()) -> str | None:
    """The text of the error that comes back, or None if the call succeeds."""
    socket.send_fds(client, [request], descriptors)
    header = client.recv(16, socket.MSG_WAITALL)
    body_size, _, fields_size = struct.unpack("<III", header[4:])
    rest = client.recv(fields_size + -fields_size % 8 + body_size, socket.MSG_WAITALL)
    return rest[-body_size + 4:-1].decode() if header[1] == ERROR else None
