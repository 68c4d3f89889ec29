/* The unwind tables that user space has put in the kernel. maps.h has their layout. */
#pragma once

#include "bpf/abi/maps.h"
#include "vmlinux/core.h"

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, UNWIND_SPACES_MAX);
	__type(key, __u32);
	__type(value, struct unwind_space);
} unwind_spaces SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, UNWIND_BLOCKS_MAX);
	__type(key, struct unwind_block_key);
	__type(value, struct unwind_block);
} unwind_blocks SEC(".maps");
