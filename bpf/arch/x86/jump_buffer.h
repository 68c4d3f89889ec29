/* The buffers of setjmp() on x86-64. Compiles for BPF and as plain C. */
#pragma once

#include "bpf/abi/events.h"

struct builtin_jump_buffer {
	__u64 frame, pc, rest[3];
};

struct glibc_jump_buffer {
	__u64 registers[7], mangled_pc, signal_mask[17];
};

/* Where glibc keeps the process's secret for mangling, from the thread pointer. */
#define GLIBC_POINTER_GUARD 0x30

static inline __u64 glibc_mangle(__u64 pointer, __u64 guard)
{
	pointer ^= guard;
	return pointer << 17 | pointer >> 47;
}
