/*
 * For programs that probes/prober.h attaches. Include it after vmlinux/core.h.
 *
 *	static __always_inline void on_entry(struct pt_regs *regs, __u64 cookie) { ... }
 *	PROBE_PROGRAM(on_entry)
 */
#pragma once

#include "bpf/abi/events_probe.h"
#include "vmlinux/uprobe.h"

#include <linux/bpf.h>
#include <stdbool.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, PROBE_EVENT_MAX);
	__type(key, struct probe_key);
	__type(value, __u64);
} probe_cookies SEC(".maps");

/*
 * A tracefs event has no cookie for each probe. The kernel notes in the task which probe it is
 * handling, at returns too, and that gives the offset wherever the file is mapped.
 */
static __always_inline __u64 probe_event_cookie(void)
{
	struct task_struct___probe *task = (void *)bpf_get_current_task();
	struct uprobe_dispatch_data___probe *dispatch = (void *)BPF_CORE_READ(task, utask, vaddr);
	struct trace_uprobe___probe *probe = BPF_CORE_READ(dispatch, tu);
	struct probe_key key = {
		.event = BPF_CORE_READ(probe, tp.event, call.event.type),
		.offset = BPF_CORE_READ(probe, offset),
	};
	__u64 *cookie = bpf_map_lookup_elem(&probe_cookies, &key);

	return cookie ? *cookie : 0;
}

/* The kernel ties a program to one way of attaching, so there is one for each. */
#define PROBE_PROGRAM(handler)                                    \
	SEC("uprobe") int handler##_multi(void *context)          \
	{                                                         \
		handler(context, bpf_get_attach_cookie(context)); \
		return 0;                                         \
	}                                                         \
	SEC("uprobe") int handler##_event(void *context)          \
	{                                                         \
		__u64 cookie = probe_event_cookie();              \
		if (cookie)                                       \
			handler(context, cookie);                 \
		return 0;                                         \
	}
