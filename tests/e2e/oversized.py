"""Files at and past the limits, and running tracectl under a cap on memory and time."""
import array
import os
import resource
import shutil
import struct
import zlib
from pathlib import Path

import support

MIB, GIB = 1 << 20, 1 << 30
CPU_SECONDS = 600 if support.IN_GUEST else 60
HEADER, DEFINITIONS, EVENTS, END = 1, 2, 3, 5
NOP, RET = 0x90, 0xc3
SECTION_FLAGS, SECTION_OFFSET, SECTION_SIZE = 8, 24, 32
SHF_COMPRESSED, ELFCOMPRESS_ZSTD, ZSTD_BLOCK = 0x800, 2, 128 << 10
SEGMENT_OFFSET, SEGMENT_SIZES = 8, 32
PT_LOAD, READ_AND_EXECUTE = 1, 5


def capped(*arguments, memory, seconds=CPU_SECONDS, status=0, **options):
    """Past the cap on time it is killed, and past that on memory it ends, so neither passes."""
    def limit():
        resource.setrlimit(resource.RLIMIT_CPU, (seconds, seconds))
        if not sanitized:
            resource.setrlimit(resource.RLIMIT_DATA, (memory, memory))

    sanitized = support.sanitized()
    return support.tracectl(*arguments, status=status, preexec_fn=limit, timeout=10 * seconds,
                            **options)


def chunk(kind, body, claimed_size=None):
    return kind, zlib.compress(body, 1), claimed_size or len(body)


def write_trace(path, *chunks):
    """From docs/trace-format.md alone."""
    data = b"\x89TRACE\r\n" + struct.pack("<II", 1, 0)
    for sequence, (kind, stored, size) in enumerate([chunk(HEADER, b"\1"), *chunks,
                                                     chunk(END, b"\0")]):
        head = struct.pack("<4sBBHIIQIII", b"\xf7CK\x9d", kind, 0, 0, sequence, 1, 0, len(stored),
                           size, zlib.crc32(stored))
        data += head + struct.pack("<I", zlib.crc32(head)) + stored
    Path(path).write_bytes(data)


class Program:
    """A copy of tests/workloads/named.c, which still runs when its tables are moved and grown."""

    def __init__(self, room=0, filler=RET, flags=()):
        """`room` is the size of a run of `filler`, with a `ret` at its end and a label `room`."""
        self.path = Path("named").resolve()
        if room:
            Path("room.s").write_text(f".text\nroom: .fill {room - 1}, 1, {filler}\nret\n")
            support.run(support.tool("gcc"), "-O2", support.WORKLOADS / "named.c", "room.s",
                        "-Wl,-z,noexecstack", "-o", self.path)
            listed = support.run(support.tool("nm"), self.path).stdout.split()
            # Both its address and its offset.
            self.room = int(listed[listed.index("room") - 2], 16)
        else:
            shutil.copy(support.workload("named.c", *flags), self.path)
        self.data = self.path.read_bytes()

    def patch(self, at, layout, *values):
        with open(self.path, "r+b") as file:
            file.seek(at)
            file.write(struct.pack(layout, *values))

    def append(self, data, size=0):
        """Returns its offset. What it lacks of `size` is a hole."""
        at = -(-self.path.stat().st_size // 8) * 8
        self.patch(at, f"{len(data)}s", data)
        os.truncate(self.path, at + max(size, len(data)))
        return at

    def headers(self):
        start, count = struct.unpack_from("<Q12xH", self.data, 40)
        return [start + 64 * index for index in range(count)]

    def content(self, header):
        offset, size = struct.unpack_from("<QQ", self.data, header + SECTION_OFFSET)
        return self.data[offset:offset + size]

    def header(self, name):
        names = self.content(self.headers()[struct.unpack_from("<H", self.data, 62)[0]])
        return next(at for at in self.headers() if names.startswith(
            name.encode() + b"\0", struct.unpack_from("<I", self.data, at)[0]))

    def grow(self, section, more=b"", size=0):
        header = self.header(section)
        data = self.content(header) + more
        self.patch(header + SECTION_OFFSET, "<QQ", self.append(data, size), max(size, len(data)))
        return self

    def compress(self, section, size, stored_size):
        """With zstd, once zeros have made it that large. A skippable frame fills the rest."""
        def block(kind, length, data, is_last=False):
            return (length << 3 | kind << 1 | is_last).to_bytes(3, "little") + data

        header = self.header(section)
        content = self.content(header)
        runs, rest = divmod(size - len(content), ZSTD_BLOCK)
        data = (struct.pack("<QQQIH", ELFCOMPRESS_ZSTD, size, 1, 0xfd2fb528, 0x3800)
                + block(0, len(content), content) + block(1, ZSTD_BLOCK, b"\0") * runs
                + block(1, rest, b"\0", is_last=True))
        data += struct.pack("<II", 0x184d2a50, stored_size - len(data) - 8)
        self.patch(header + SECTION_FLAGS, "<Q", SHF_COMPRESSED)
        self.patch(header + SECTION_OFFSET, "<QQ", self.append(data, stored_size), stored_size)
        return self

    def add_functions(self, count, size=1):
        """Named f0000000 and so on, one after another in the room."""
        start = self.room
        first_name = len(self.content(self.header(".strtab")))
        kind = (0x12 | self.headers().index(self.header(".text")) << 16) << 32
        table = array.array("Q", [size]) * (3 * count)
        table[0::3] = array.array("Q", range(kind + first_name, kind + first_name + 9 * count, 9))
        table[1::3] = array.array("Q", range(start, start + size * count, size))
        self.grow(".strtab", b"".join(b"f%07d\0" % index for index in range(count)))
        return self.grow(".symtab", table.tobytes())

    def fill_room(self, code):
        self.patch(self.room, f"{len(code)}s", code)

    def add_unwind_entries(self, count):
        """All are of the room's first byte."""
        header = self.header(".eh_frame")
        # Without an augmentation, so that addresses are absolute.
        common = struct.pack("<II8s", 12, 0, b"\1\0\1\x78\x10\x0c\7\x08")
        entries = array.array("I", [20, 0, self.room, 0, 1, 0]) * count
        entries[1::6] = array.array("I", range(20, 20 + 24 * count, 24))
        data = self.content(header)[:-4] + common + entries.tobytes() + bytes(4)
        self.patch(header + SECTION_OFFSET, "<QQ", self.append(data), len(data))
        return self

    def code_segment(self):
        start, count = struct.unpack_from("<Q16xH", self.data, 32)
        return next(at for at in range(start, start + 56 * count, 56)
                    if struct.unpack_from("<II", self.data, at) == (PT_LOAD, READ_AND_EXECUTE))

    def move_code(self, offset):
        segment = self.code_segment()
        start, size = struct.unpack_from("<Q16xQ", self.data, segment + SEGMENT_OFFSET)
        self.patch(offset, f"{size}s", self.data[start:start + size])
        self.patch(segment + SEGMENT_OFFSET, "<Q", offset)
        return self

    def grow_code(self, size, *sections):
        """It can no longer run."""
        self.patch(self.code_segment() + SEGMENT_SIZES, "<QQ", size + MIB, size + MIB)
        for section in sections:
            self.patch(self.header(section) + SECTION_SIZE, "<Q", size)
        self.append(b"", size + MIB)
        return self

    def set_section_count(self, count):
        table = bytearray(self.data[self.headers()[0]:self.headers()[-1] + 64])
        struct.pack_into("<Q", table, SECTION_SIZE, count)
        self.patch(40, "<Q", self.append(bytes(table), 64 * count))
        self.patch(60, "<H", 0)
        return self

    def set_segment_count(self, count):
        start, before = struct.unpack_from("<Q16xH", self.data, 32)
        self.patch(32, "<Q", self.append(self.data[start:start + 56 * before], 56 * count))
        self.patch(56, "<H", count)
        return self
