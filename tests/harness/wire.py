"""The wire format of protocol buffers, for messages of numbers and byte strings."""
import collections
from collections.abc import Iterator
from typing import Any


def varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(number: int, value: int | bytes) -> bytes:
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    return varint(number << 3 | 2) + varint(len(value)) + value


def read_varint(data: bytes, at: int) -> tuple[int, int]:
    number = shift = 0
    while True:
        number |= (data[at] & 127) << shift
        at, shift = at + 1, shift + 7
        if data[at - 1] < 128:
            return number, at


def signed_varints(data: bytes) -> Iterator[int]:
    at = 0
    while at < len(data):
        number, at = read_varint(data, at)
        yield number - (number >> 63 << 64)


def decode_message(data: bytes) -> dict[int, list[Any]]:
    """Lists of values by field number."""
    fields: dict[int, list[Any]] = collections.defaultdict(list)
    at = 0
    while at < len(data):
        tag, at = read_varint(data, at)
        value, at = read_varint(data, at)
        if tag & 7 == 2:
            fields[tag >> 3].append(data[at:at + value])
            at += value
        else:
            fields[tag >> 3].append(value)
    return fields
