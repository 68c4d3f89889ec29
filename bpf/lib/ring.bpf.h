/* Writing events to this CPU's ring. What does not fit is counted, by mode. */
#pragma once

#include "bpf/lib/settings.bpf.h"

#define SMALLEST_RING 4096

struct ring {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, SMALLEST_RING); /* only a template: user space chooses the size */
};

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS);
	__uint(max_entries, 1); /* one for each possible CPU; several may be the same */
	__type(key, __u32);
	__array(values, struct ring);
} rings __weak SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct ring_losses);
} losses __weak SEC(".maps");

static __always_inline void event_begin(struct event_header *event, enum mode mode, __u8 kind,
					__u32 tid, __u64 time_ns)
{
	*event = (struct event_header){ .time_ns = time_ns,
					.tid = tid,
					.cpu = bpf_get_smp_processor_id(),
					.mode = mode,
					.kind = kind };
}

static __always_inline void ring_count_lost(__u32 mode)
{
	__u32 zero = 0;
	struct ring_losses *lost = bpf_map_lookup_elem(&losses, &zero);

	barrier_var(mode);
	if (lost && mode < EVENT_MODE_COUNT)
		__sync_fetch_and_add(&lost->count[mode], 1);
}

static __always_inline void *ring_get(void)
{
	__u32 cpu = bpf_get_smp_processor_id();

	return bpf_map_lookup_elem(&rings, &cpu);
}

static __always_inline __u64 ring_quarter(void *ring)
{
	return bpf_ringbuf_query(ring, BPF_RB_RING_SIZE) / 4;
}

/*
 * The flags for a record that is about to be reserved. A wake-up costs an interrupt, so there is
 * one only as the ring fills past each quarter.
 */
static __always_inline __u64 ring_wakeup(void *ring, __u64 size)
{
	__u64 used = bpf_ringbuf_query(ring, BPF_RB_AVAIL_DATA);
	__u64 changed = used ^ (used + size + BPF_RINGBUF_HDR_SZ);

	/* The first test mostly spares the second, which is a call. */
	if (changed >= SMALLEST_RING / 4 && changed >= ring_quarter(ring))
		return BPF_RB_FORCE_WAKEUP;
	return BPF_RB_NO_WAKEUP;
}

/* For a task iterator, which can wait, and must leave room for the programs that cannot. */
static __always_inline bool ring_has_room(void)
{
	void *ring = ring_get();

	return ring && bpf_ringbuf_query(ring, BPF_RB_AVAIL_DATA) < 2 * ring_quarter(ring);
}

/* For a caller that keeps the event to try again: a failure is not counted. */
static __always_inline bool ring_try_emit(void *event, __u64 size)
{
	void *ring = ring_get();

	return ring && bpf_ringbuf_output(ring, event, size, ring_wakeup(ring, size)) == 0;
}

/* `event` starts with a struct event_header, and `size` is a multiple of 8. */
static __always_inline bool ring_emit(void *event, __u64 size)
{
	if (ring_try_emit(event, size))
		return true;
	ring_count_lost(((struct event_header *)event)->mode);
	return false;
}
