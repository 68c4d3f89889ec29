/* What user space has set for the whole capture. */
#pragma once

#include "bpf/abi/maps.h"
#include "vmlinux/core.h"

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct capture_settings);
} settings __weak SEC(".maps");

static __always_inline const struct capture_settings *settings_get(void)
{
	__u32 zero = 0;

	return bpf_map_lookup_elem(&settings, &zero);
}
