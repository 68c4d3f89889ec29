/* Counting, exactly, the calls that do not leave the kernel. */
#pragma once

#include "bpf/modes/calls/values.bpf.h"

#define CALL_HASH 0x9e3779b97f4a7c15ULL

/* Apart from the tallies, so that finding one touches few cache lines. 0 marks a free one. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__uint(max_entries, CALL_TALLIES);
	__type(key, __u32);
	__type(value, __u64);
} tally_keys SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__uint(max_entries, CALL_TALLIES);
	__type(key, __u32);
	__type(value, struct call_tally);
} tallies SEC(".maps");

__noinline __weak int tally_copy_ids(struct value_ids *to, const struct call_values *values)
{
	if (!to)
		return 0;
	to->function = 0;
	if (with_plans && values && values->plan.count)
		bpf_probe_read_kernel(to, sizeof(*to), &values->ids);
	return 0;
}

/*
 * Takes the first free slot on the way, even if the key has a later one: both are summed. Only the
 * thread in its key writes to a tally.
 */
static __always_inline struct call_tally *tally_find(const struct event_call *call,
						     const struct call_values *first,
						     const struct call_values *second)
{
	__u64 key = CALL_TALLY_KEY(call->header.tid, call->function);
	__u64 variant = values_hash(second, values_hash(first, call->error));
	__u32 home = (key + (variant << 22)) * CALL_HASH >> 40;

	for (__u32 way = 0; way < CALL_TALLY_WAYS; way++) {
		__u32 slot = (home + way) % CALL_TALLIES;
		__u64 *held = bpf_map_lookup_elem(&tally_keys, &slot);
		struct call_tally *tally = bpf_map_lookup_elem(&tallies, &slot);

		if (!held || !tally)
			return NULL;
		if (*held == key && tally->variant == variant)
			return tally;
		if (*held || __sync_val_compare_and_swap(held, 0, key) != 0)
			continue;
		tally->first_ns = call->header.time_ns;
		tally->variant = variant;
		tally->error = call->error;
		tally_copy_ids(&tally->values[0], first);
		tally_copy_ids(&tally->values[1], second);
		return tally;
	}
	return NULL;
}

/* Global, so that the verifier follows its branches once and not for each caller's state. */
__noinline __weak int tally_bucket(__u64 ns)
{
	return duration_bucket(ns);
}

/* False if there is no room, or the call is too long for the buckets. Values may be NULL. */
__noinline __weak int tally_add(const struct event_call *call, int filtered,
				const struct call_values *first, const struct call_values *second)
{
	struct call_tally *tally;
	__u64 bucket;

	if (!call)
		return false;
	tally = tally_find(call, first, second);
	if (!tally)
		return false;
	if (call->end == CALL_END_UNSEEN) {
		__sync_fetch_and_add(&tally->untimed, 1);
	} else {
		bucket = (__u32)tally_bucket(call->duration_ns);
		/* One whose record was lost has no other way to count; only its bucket is off. */
		if (!filtered && bucket >= CALL_TALLY_BUCKETS)
			bucket = CALL_TALLY_BUCKETS - 1;
		barrier_var(bucket);
		if (bucket >= CALL_TALLY_BUCKETS)
			return false;
		if (call->end == CALL_END_JUMPED) {
			__sync_fetch_and_add(&tally->jumped, 1);
		} else {
			__sync_fetch_and_add(&tally->buckets[bucket], 1);
			if (call->duration_ns <= tally->min_ns - 1)
				tally->min_ns = call->duration_ns;
			if (call->duration_ns > tally->max_ns)
				tally->max_ns = call->duration_ns;
		}
		__sync_fetch_and_add(&tally->total_ns, call->duration_ns);
		__sync_fetch_and_add(&tally->self_ns, call->self_ns);
		if (filtered)
			__sync_fetch_and_add(&tally->filtered, 1);
		if (call->end == CALL_END_UNWOUND)
			__sync_fetch_and_add(&tally->unwound, 1);
	}
	barrier();
	tally->last_ns = call->header.time_ns;
	return true;
}

/* For a call that is short, or whose end was not seen. */
static __always_inline void tally_unrecorded(struct event_call *call, struct call_values *first,
					     struct call_values *second)
{
	if (tally_add(call, true, first, second) ||
	    (with_plans && (!values_emit(first, call) || !values_emit(second, call))))
		return;
	call->header.kind = CALL_EVENT_UNTALLIED;
	ring_emit(call, sizeof(*call));
}
