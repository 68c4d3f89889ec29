#include "modes/calls/frames.h"

#include "base/macros.h"

static uint64_t frame_start(const struct call_frame *frame)
{
	return __atomic_load_n(&frame->start_ns, __ATOMIC_ACQUIRE);
}

/*
 * The kernel and the control thread change frames without a lock, so a copy counts only if the
 * frame had the same start before and after it. ThreadSanitizer cannot follow that.
 */
__attribute__((no_sanitize("thread"))) void
frame_table_list(const struct frame_table *table, uint64_t before_ns, open_call_list *calls)
{
	for (uint32_t slot = 0; slot < CALL_FRAMES; slot++) {
		const struct call_frame *frame = &table->frames[slot];
		uint64_t start_ns = frame_start(frame);
		struct open_call call;

		if (!start_ns || start_ns >= before_ns || frame->kind == TRACED_INSTANT)
			continue;
		call = (struct open_call){ .frame = *frame, .slot = slot };
		if (call.frame.awaited)
			call.frame.jumped_ns = 0; /* it is still being timed */
		if (table->arguments)
			call.arguments = table->arguments[slot];
		__atomic_thread_fence(__ATOMIC_ACQUIRE);
		if (frame_start(frame) == start_ns)
			vec_push(calls, call);
	}
}

void frame_table_unwatch(struct frame_table *table, const struct open_call *call)
{
	struct call_frame *frame = &table->frames[call->slot];

	if (frame_start(frame) == call->frame.start_ns)
		__atomic_store_n(&frame->unwatched, true, __ATOMIC_RELAXED);
}

void frame_table_lapse(struct frame_table *table, const struct open_call *call)
{
	struct call_frame *frame = &table->frames[call->slot];

	frame_table_unwatch(table, call);
	if (frame_start(frame) == call->frame.start_ns)
		__atomic_store_n(&frame->lapsed, true, __ATOMIC_RELAXED);
}

void frame_table_stand_by(struct frame_table *table, const struct open_call *call)
{
	struct call_frame *frame = &table->frames[call->slot];

	if (frame_start(frame) == call->frame.start_ns)
		__atomic_store_n(&frame->standby, true, __ATOMIC_RELAXED);
}

void frame_table_clear(struct frame_table *table)
{
	for (uint32_t slot = 0; slot < CALL_FRAMES; slot++) {
		__atomic_store_n(&table->frames[slot].start_ns, 0, __ATOMIC_RELAXED);
		__atomic_store_n(&table->frames[slot].owner, 0, __ATOMIC_RELAXED);
	}
	for (uint32_t block = 0; table->blocks && block < CALL_BLOCKS; block++) {
		__atomic_store_n(&table->blocks[block].is_ready, false, __ATOMIC_RELAXED);
		__atomic_store_n(&table->blocks[block].start_ns, 0, __ATOMIC_RELAXED);
	}
}

static int compare_lanes(const struct call_frame *a, const struct call_frame *b)
{
	if (a->goroutine != b->goroutine)
		return COMPARE(a->goroutine, b->goroutine);
	return a->goroutine ? 0 : COMPARE(a->tid, b->tid);
}

static int compare_calls(const void *first, const void *second)
{
	const struct call_frame *a = &((const struct open_call *)first)->frame;
	const struct call_frame *b = &((const struct open_call *)second)->frame;
	int order = compare_lanes(a, b);

	return order ?: COMPARE(b->start_ns, a->start_ns) ?: COMPARE(a->function, b->function);
}

static void charge_callee(struct open_call *caller, const struct open_call *callee, uint64_t now_ns)
{
	struct call_frame *frame = &caller->frame;

	/* The kernel has counted all of a callee that ended later, not just its time so far. */
	frame->callees_ns -= MIN(frame->callees_ns, callee->later_ns);
	frame->callees_ns += (callee->frame.jumped_ns ? callee->frame.jumped_ns : now_ns) -
			     callee->frame.start_ns;
}

void open_calls_settle(open_call_list *calls, uint64_t now_ns)
{
	struct open_call *last = NULL;
	size_t kept = 0;

	vec_sort(calls, compare_calls);
	vec_foreach(call, calls) {
		if (last && compare_calls(last, call) == 0)
			continue;
		if (call->frame.jumped_ns > now_ns)
			call->frame.jumped_ns = 0;
		if (last && compare_lanes(&last->frame, &call->frame) == 0 &&
		    last->frame.depth == call->frame.depth + 1)
			charge_callee(call, last, now_ns);
		last = &calls->items[kept++];
		*last = *call;
	}
	calls->count = kept;
}
