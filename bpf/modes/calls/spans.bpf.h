/*
 * Spans, each from one probe's hit to the end of another's call. An open span is known by its
 * thread or its key. As the second call begins, the span is filed under that call instead, since
 * the key may be in use again before the call is over.
 */
#pragma once

#include "bpf/modes/calls/hit.bpf.h"
#include "bpf/modes/calls/tally.bpf.h"

const volatile __u32 span_count;
__u32 keyed_spans;	/* a bit for each that is paired by key */
__u64 spans_watched_ns; /* the end of a span that began earlier may have had no probe */

static const struct open_span new_span;

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, 1); /* CALL_OPEN_SPANS_MAX if there are any */
	__type(key, struct span_key);
	__type(value, struct open_span);
} spans SEC(".maps");

/* Counts a span whose end will not be seen. `values` may be NULL. */
__noinline __weak int span_give_up(struct hit *hit, __u32 span, struct call_values *values)
{
	if (!span_count || !hit)
		return 0;
	hit->span = (struct event_call){ .function = span + 1, .end = CALL_END_UNSEEN };
	event_begin(&hit->span.header, MODE_CALLS, CALL_EVENT_ENDED, hit->tid, hit->now);
	tally_unrecorded(&hit->span, values, NULL);
	return 0;
}

static __always_inline void span_abandon(struct hit *hit, const struct span_key *key)
{
	struct open_span *open = bpf_map_lookup_elem(&spans, key);

	if (!open)
		return;
	span_give_up(hit, key->span, &open->values);
	bpf_map_delete_elem(&spans, key);
}

/* False if it needs a key, and has none. */
static __always_inline bool span_key_of(const struct hit *hit, __u32 span,
					struct call_values *values, struct span_key *key)
{
	const struct value_cell *cell;

	*key = (struct span_key){ hit->goroutine ?: (__u32)bpf_get_current_pid_tgid(), hit->owner,
				  span, SPAN_BY_THREAD };
	if (!(keyed_spans >> span & 1))
		return true;
	cell = values && values->plan.has_key ? values_cell(values, values->plan.key_cell) : NULL;
	if (!cell || cell->state < VALUE_READ)
		return false;
	key->id = cell->number;
	key->place = SPAN_BY_KEY;
	return true;
}

__noinline __weak int span_open(struct hit *hit, __u32 span, struct call_values *values)
{
	struct open_span *open = NULL;
	struct span_key key;

	if (!span_count || !hit)
		return 0;
	if (span_key_of(hit, span, values, &key)) {
		span_abandon(hit, &key);
		if (bpf_map_update_elem(&spans, &key, &new_span, BPF_NOEXIST) == 0)
			open = bpf_map_lookup_elem(&spans, &key);
	}
	if (!open)
		return span_give_up(hit, span, values);
	if (values)
		bpf_probe_read_kernel(&open->values, sizeof(open->values), values);
	open->tid = hit->tid;
	open->start_ns = hit->now;
	return 0;
}

/* The call that began the span has returned, and has more of its values now. */
__noinline __weak int span_refresh(struct hit *hit, __u32 span, struct call_values *values)
{
	struct open_span *open;
	struct span_key key;

	if (!span_count || !hit || !values_await_return(values) ||
	    !span_key_of(hit, span, values, &key))
		return 0;
	open = bpf_map_lookup_elem(&spans, &key);
	if (open && open->start_ns == values->start_ns)
		bpf_probe_read_kernel(&open->values, sizeof(open->values), values);
	return 0;
}

static __always_inline struct span_key span_ending_key(const struct hit *hit, __u32 span)
{
	return (struct span_key){ hit->innermost.slot, hit->owner, span, SPAN_ENDING };
}

/* Files the span under the innermost call. An end that has no start is ignored. */
__noinline __weak int span_begin_to_end(struct hit *hit, __u32 span, struct call_values *values)
{
	struct span_key key, ending;
	struct open_span *open;

	if (!span_count || !hit || !span_key_of(hit, span, values, &key))
		return 0;
	ending = span_ending_key(hit, span);
	open = bpf_map_lookup_elem(&spans, &key);
	if (!open)
		return 0;
	if (open->start_ns < spans_watched_ns ||
	    bpf_map_update_elem(&spans, &ending, open, BPF_ANY) != 0)
		span_abandon(hit, &key);
	else if (bpf_map_delete_elem(&spans, &key) != 0) /* another thread has ended it */
		bpf_map_delete_elem(&spans, &ending);
	return 0;
}

/* Those that are filed under the innermost call end as it does. It is in the hit's event. */
__noinline __weak int spans_close(struct hit *hit, struct call_values *values)
{
	for (__u32 span = 0; hit && span < span_count && span < CALL_SPANS_MAX; span++) {
		struct span_key key = span_ending_key(hit, span);
		struct open_span *open = bpf_map_lookup_elem(&spans, &key);
		struct event_call *call = &hit->span;

		if (!open)
			continue;
		*call = hit->event.call;
		call->function = span + 1;
		call->depth = call->error = call->has_arguments = 0;
		call->duration_ns = call->self_ns = call->header.time_ns > open->start_ns
							    ? call->header.time_ns - open->start_ns
							    : 1;
		if (call->end == CALL_END_UNSEEN || call->duration_ns < threshold_ns)
			tally_unrecorded(call, &open->values, values);
		else if (!values_emit(&open->values, call) || !values_emit(values, call) ||
			 !ring_emit(call, sizeof(*call)))
			tally_add(call, false, &open->values, values);
		else
			hasten_if_slow(call);
		bpf_map_delete_elem(&spans, &key);
	}
	return 0;
}

/*
 * For the innermost call, at its entry and at its exit. A probe counts at its entry, unless its key
 * is not known until it returns.
 */
__noinline __weak int spans_pass(struct hit *hit, __u32 function, struct call_values *values,
				 int at_exit)
{
	const struct call_plan *plan = span_count ? bpf_map_lookup_elem(&plans, &function) : NULL;
	bool has_failed;

	if (!plan || !hit)
		return 0;
	has_failed = at_exit && hit->event.call.error;
	for (__u32 span = 0; span < span_count && span < CALL_SPANS_MAX; span++) {
		bool counts = (plan->key_at_exit & keyed_spans >> span) == at_exit && !has_failed;

		if (plan->ends >> span & 1 && counts)
			span_begin_to_end(hit, span, values);
		if (plan->starts >> span & 1 && counts && state == CALLS_ON)
			span_open(hit, span, values);
		else if (plan->starts >> span & 1 && at_exit)
			span_refresh(hit, span, values);
	}
	return 0;
}

static long sweep_span(void *map, struct span_key *key, struct open_span *open, struct hit **hit)
{
	struct span_key copy = *key;

	if (*hit && copy.owner == (*hit)->owner)
		span_abandon(*hit, &copy);
	return 0;
}

/* The current thread is ending. With `all`, its process is, and may have spans of no thread. */
__noinline __weak int spans_abandon(struct hit *hit, int all)
{
	if (!span_count || !hit)
		return 0;
	for (__u32 span = 0; span < span_count && span < CALL_SPANS_MAX; span++)
		span_abandon(hit, &(struct span_key){ (__u32)bpf_get_current_pid_tgid(), hit->owner,
						      span, SPAN_BY_THREAD });
	if (all)
		bpf_for_each_map_elem(&spans, sweep_span, &hit, 0);
	return 0;
}
