/* What is kept for each thread and goroutine: its innermost open call, and its current hit. */
#pragma once

#include "bpf/lib/target.bpf.h"
#include "bpf/modes/calls/hit.bpf.h"

#define LANES_MAX 65536

struct last_hit {
	__u64 address;
	__u8 generation;
};

struct call_context {
	struct call_link innermost;
	/* The rest is for threads. */
	struct last_hit last_entry, last_instant;
	__u8 reported; /* a bit for each enum call_event_kind */
	struct hit hit;
};

static const struct call_context new_lane;

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, LANES_MAX);
	__type(key, struct call_lane_key);
	__type(value, struct call_context);
} lanes SEC(".maps");

static __always_inline struct call_context *lane_get(__u32 owner, __u64 id, bool create)
{
	struct call_lane_key key = { owner, id };
	struct call_context *lane = bpf_map_lookup_elem(&lanes, &key);

	if (lane || !create)
		return lane;
	bpf_map_update_elem(&lanes, &key, &new_lane, BPF_NOEXIST);
	return bpf_map_lookup_elem(&lanes, &key);
}

static __always_inline bool lane_remove(__u32 owner, __u64 id)
{
	return bpf_map_delete_elem(&lanes, &(struct call_lane_key){ owner, id }) == 0;
}

static __always_inline void hit_fill(struct call_context *thread, __u32 owner, struct task_ids ids,
				     __u64 position, __u32 flags, __u64 now)
{
	struct hit *hit = &thread->hit;

	hit->now = now;
	hit->address = hit->goroutine = 0;
	hit->position = hit->stack_pointer = position;
	hit->innermost = thread->innermost;
	hit->owner = owner;
	hit->pid = ids.pid;
	hit->tid = ids.tid;
	hit->flags = flags;
}

/* The current thread's lane, with its hit filled in; or NULL if the hit is to be ignored. */
static __always_inline struct call_context *hit_begin(struct task_ids ids, __u64 position,
						      __u32 flags, __u64 now)
{
	__u64 kernel_ids = bpf_get_current_pid_tgid();
	struct call_context *thread;

	if (state == CALLS_OFF)
		return NULL;
	thread = lane_get(kernel_ids >> 32, (__u32)kernel_ids, true);
	if (thread)
		hit_fill(thread, kernel_ids >> 32, ids, position, flags, now);
	return thread;
}

/* While a set of probes is being replaced, a hit runs the new set and then the old. */
static __always_inline bool is_echo(struct last_hit *last, __u64 address, __u8 generation)
{
	if (last->address == address && (__s8)(generation - last->generation) < 0)
		return true;
	last->address = address;
	last->generation = generation;
	return false;
}
