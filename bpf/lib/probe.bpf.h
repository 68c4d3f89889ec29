/*
 * For programs that probes/prober.h attaches. Include it after vmlinux/core.h.
 *
 *	static __always_inline void on_entry(struct pt_regs *regs, __u64 cookie) { ... }
 *	PROBE_PROGRAM(on_entry)
 */
#pragma once

#include "bpf/abi/events_probe.h"
#include "bpf/lib/target.bpf.h"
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

/* Its one value counts the hits of processes that are no targets. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, __u64);
} stranger_hits SEC(".maps");

/* File-wide probes run for every process that maps the file, so each handler asks this first. */
static __always_inline bool probe_hit_is_target(struct task_ids *ids)
{
	__u64 *hits;

	if (current_is_target(ids))
		return true;
	hits = bpf_map_lookup_elem(&stranger_hits, &(__u32){ 0 });
	if (hits)
		__sync_fetch_and_add(hits, 1);
	return false;
}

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
