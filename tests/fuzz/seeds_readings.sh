#!/bin/sh
# Fills the folder $1 with an input for each reader of fuzz_readings.c.
set -eu

for version in 1 2; do
	build/tracectl export "tests/fixtures/version$version.trace" --mode sampling --format pprof \
		-o "$1/pprof.gz" 2>/dev/null
	{ printf p && gzip -dc "$1/pprof.gz"; } >"$1/pprof-$version"
	rm "$1/pprof.gz"
done

printf 'k%s\n' '7 1000 -42 @7f(c822) W
8 1600 -42 @7f(c822) M
5 1650 -42 @7f(2) c822->0 0:0 2
6 1700 -42 @7f(2) c822->0 2 -12
9 1800 -42 c822 1
a 1900 -42 c822 R
a 2000 -42 c822
3 1 hang
4 1 hang
1 2a:python3' >"$1/kfd"

/usr/bin/python3 - "$1" <<'PYTHON'
import ctypes
import struct
import sys
from pathlib import Path

WORD = (1 << 64) - 1


def save(name, start, memory):
    Path(sys.argv[1], name).write_bytes(b"m" + struct.pack("<Q", start) + memory)


def bucket(older, size, stack):
    """As in Go's runtime/mprof.go."""
    digest = 0
    for word in *stack, size:
        digest = (digest + word) * 1025 & WORD
        digest ^= digest >> 6
    digest = digest * 9 & WORD
    words = [0, older, 1, digest ^ digest >> 11, size, len(stack), *stack, *range(16)]
    return struct.pack(f"<{len(words)}Q", *words)


START = 0x7f0000000000
first = bucket(0, 64, range(START + 8, START + 48))
second = bucket(START + 32, 4096, [0x401000, START + 16, 0x402000])
save("go", START, struct.pack("<4Q", 512 << 10, START + 32, START + 32 + len(first), 0)
     + first + second)

# This process's own heap, with blocks in use, in the tcache and in a fast bin.
libc = ctypes.CDLL(None)
libc.malloc.restype = ctypes.c_void_p
blocks = [libc.malloc(24) for _ in range(4000)][-32:]
for block in blocks[::2]:
    libc.free(ctypes.c_void_p(block))
save("glibc", blocks[0] - 16, ctypes.string_at(blocks[0] - 16, 1026))
PYTHON
