/* The processes that run an interpreter, as user space has found them. */
#pragma once

#include "bpf/abi/events_runtime.h"
#include "bpf/abi/maps.h"
#include "vmlinux/core.h"

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, UNWIND_SPACES_MAX);
	__type(key, __u32);
	__type(value, struct runtime_process);
} runtime_processes SEC(".maps");

static __always_inline void runtime_inherit(__u32 pid, __u32 parent)
{
	const struct runtime_process *process = bpf_map_lookup_elem(&runtime_processes, &parent);

	if (process)
		bpf_map_update_elem(&runtime_processes, &pid, process, BPF_ANY);
}
