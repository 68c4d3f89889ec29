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

static const struct call_values no_values;

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, 1); /* CALL_OPEN_SPANS_MAX if there are any */
	__type(key, struct span_key);
	__type(value, struct open_span);
} spans SEC(".maps");

/* Apart, since they are large, and a span changes its key. */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, 1); /* as `spans` */
	__type(key, struct open_span);
	__type(value, struct call_values);
} span_values SEC(".maps");

static __always_inline struct call_values *span_values_of(const struct open_span *open)
{
	return open->has_values ? bpf_map_lookup_elem(&span_values, open) : NULL;
}

static __always_inline void span_remove(const struct span_key *key, const struct open_span *open)
{
	if (open->has_values)
		bpf_map_delete_elem(&span_values, open);
	bpf_map_delete_elem(&spans, key);
}

/* False if there is no room. */
static __always_inline bool span_add(const struct span_key *key, const struct open_span *open,
				     const struct call_values *values)
{
	struct call_values *kept;

	/* In two steps, since Linux 6.1 lets no argument be the source of a map's value. */
	if (values) {
		bpf_map_update_elem(&span_values, open, &no_values, BPF_NOEXIST);
		kept = span_values_of(open);
		if (!kept)
			return false;
		bpf_probe_read_kernel(kept, sizeof(*kept), values);
	}
	if (bpf_map_update_elem(&spans, key, open, BPF_NOEXIST) == 0)
		return true;
	bpf_map_delete_elem(&span_values, open);
	return false;
}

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
	span_give_up(hit, key->span, span_values_of(open));
	span_remove(key, open);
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
	struct open_span open;
	struct span_key key;

	if (!span_count || !hit)
		return 0;
	if (!span_key_of(hit, span, values, &key))
		return span_give_up(hit, span, values);
	span_abandon(hit, &key);
	open = (struct open_span){ hit->now, hit->tid, span, values != NULL };
	return span_add(&key, &open, values) ? 0 : span_give_up(hit, span, values);
}

/* The call that began the span has returned, and has more of its values now. */
__noinline __weak int span_refresh(struct hit *hit, __u32 span, struct call_values *values)
{
	struct call_values *kept;
	struct open_span *open;
	struct span_key key;

	if (!span_count || !hit || !values_await_return(values) ||
	    !span_key_of(hit, span, values, &key))
		return 0;
	open = bpf_map_lookup_elem(&spans, &key);
	kept = open && open->start_ns == values->start_ns ? span_values_of(open) : NULL;
	if (kept)
		bpf_probe_read_kernel(kept, sizeof(*kept), values);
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

/* It ends with the call that is in the hit's event. */
static __always_inline void span_close(struct hit *hit, const struct span_key *key,
				       const struct open_span *open, struct call_values *values)
{
	struct call_values *first = span_values_of(open);
	struct event_call *call = &hit->span;

	*call = hit->event.call;
	call->function = key->span + 1;
	call->depth = call->error = call->has_arguments = 0;
	call->duration_ns = call->self_ns =
		call->header.time_ns > open->start_ns ? call->header.time_ns - open->start_ns : 1;
	if (call->end == CALL_END_UNSEEN || call->duration_ns < threshold_ns)
		tally_unrecorded(call, first, values);
	else if (!values_emit(first, call) || !values_emit(values, call) ||
		 !ring_emit(call, sizeof(*call)))
		tally_add(call, false, first, values);
	else
		hasten_if_slow(call);
	span_remove(key, open);
}

/* Those that are filed under the innermost call end as it does. */
__noinline __weak int spans_close(struct hit *hit, struct call_values *values)
{
	for (__u32 span = 0; hit && span < span_count && span < CALL_SPANS_MAX; span++) {
		struct span_key key = span_ending_key(hit, span);
		struct open_span *open = bpf_map_lookup_elem(&spans, &key);

		if (open)
			span_close(hit, &key, open, values);
	}
	return 0;
}

/* Ends or starts one that is paired by thread, so that no other can be ending it too. */
__noinline __weak int span_mark(struct hit *hit, __u32 span, __u32 ends, __u32 starts)
{
	struct open_span *open;
	struct span_key key;

	if (!span_count || !hit || !span_key_of(hit, span, NULL, &key))
		return 0;
	open = ends ? bpf_map_lookup_elem(&spans, &key) : NULL;
	if (open && open->start_ns < spans_watched_ns)
		span_abandon(hit, &key);
	else if (open)
		span_close(hit, &key, open, NULL);
	return starts && state == CALLS_ON ? span_open(hit, span, NULL) : 0;
}

/* The short way for a probe that takes no time and is not recorded. False if it needs a frame. */
static __always_inline bool spans_mark(struct hit *hit, __u32 function)
{
	const struct call_plan *plan = span_count ? bpf_map_lookup_elem(&plans, &function) : NULL;

	if (!plan || plan->count || (plan->starts | plan->ends) & keyed_spans)
		return false;
	event_begin(&hit->event.call.header, MODE_CALLS, CALL_EVENT_ENDED, hit->tid, hit->now);
	hit->event.call.end = CALL_END_RETURNED;
	for (__u32 span = 0; span < span_count && span < CALL_SPANS_MAX; span++)
		span_mark(hit, span, plan->ends >> span & 1, plan->starts >> span & 1);
	return true;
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
