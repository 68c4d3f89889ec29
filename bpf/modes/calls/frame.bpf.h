/* The table of open calls: opening one, finding one, and ending one as a record or in a tally. */
#pragma once

#include "bpf/modes/calls/spans.bpf.h"
#include "bpf/unwind/stack.bpf.h"

#define ERRNO_MAX 4095

const volatile bool with_stacks;

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__uint(max_entries, CALL_FRAMES);
	__type(key, __u32);
	__type(value, struct call_frame);
} frames SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__uint(max_entries, 1); /* CALL_FRAMES if any are wanted */
	__type(key, __u32);
	__type(value, struct call_arguments);
} frame_arguments SEC(".maps");

static __always_inline struct call_arguments *arguments_at(__u32 slot)
{
	return bpf_map_lookup_elem(&frame_arguments, &slot);
}

static __always_inline struct call_frame *frame_at(__u32 slot)
{
	return bpf_map_lookup_elem(&frames, &slot);
}

static __always_inline struct call_frame *frame_follow(const struct call_link *link)
{
	struct call_frame *frame = link->start_ns ? frame_at(link->slot) : NULL;

	return frame && frame->start_ns == link->start_ns ? frame : NULL;
}

static __always_inline __u32 frame_slot(const struct hit *hit, __u32 way)
{
	__u64 key = hit->position + (hit->goroutine << 12) + ((__u64)hit->owner << 24);

	return ((key * CALL_HASH >> 40) + way) % CALL_FRAMES;
}

/* The slot, or -1 if all that this position may use are taken. */
__noinline __weak int frame_claim(const struct hit *hit)
{
	for (__u32 way = 0; hit && way < CALL_FRAME_WAYS; way++) {
		__u32 slot = frame_slot(hit, way);
		struct call_frame *frame = frame_at(slot);

		if (frame && !frame->owner &&
		    __sync_val_compare_and_swap(&frame->owner, 0, hit->owner) == 0)
			return slot;
	}
	return -1;
}

/* Makes the newest call at the hit's position the innermost, whichever thread opened it. */
__noinline __weak int frame_adopt(struct hit *hit)
{
	__u64 newest = 0;

	for (__u32 way = 0; hit && way < CALL_FRAME_WAYS; way++) {
		__u32 slot = frame_slot(hit, way);
		struct call_frame *frame = frame_at(slot);

		if (frame && frame->owner == hit->owner && frame->position == hit->position &&
		    frame->goroutine == hit->goroutine && frame->start_ns > newest) {
			newest = frame->start_ns;
			hit->innermost = (struct call_link){ newest, slot };
		}
	}
	return newest != 0;
}

/* For a call that has just been opened. The caller fills in the registers. NULL if it has none. */
static __always_inline struct call_values *frame_claim_values(struct call_frame *frame,
							      const struct hit *hit)
{
	const struct call_plan *plan;
	struct call_values *values;

	if (!with_plans || !(frame->flags & CALL_SITE_PLANNED))
		return NULL;
	plan = bpf_map_lookup_elem(&plans, &frame->function);
	if (!plan || !plan->count)
		return NULL;
	frame->block = values_claim(hit->innermost.slot, hit->now);
	values = values_at(frame->block);
	if (!values)
		return NULL;
	values->plan = *plan;
	values->has_paged_out = values->exec_path = 0;
	values->ids.function = values->event.function = frame->function;
	return values;
}

/* Whether there is a breakpoint where the call returns to. `unreadable` if that cannot be told. */
static __always_inline bool return_site_is_probed(const struct call_frame *frame, bool unreadable)
{
	breakpoint_t code;

	if (bpf_probe_read_user(&code, sizeof(code), (const void *)frame->return_address) != 0)
		return unreadable;
	return code == BREAKPOINT;
}

/* Whether nothing is known of the call after its tail call. */
static __always_inline bool frame_ends_at_jump(const struct call_frame *frame, enum call_end end)
{
	if (!frame->jumped_ns || !frame->awaited)
		return frame->jumped_ns;
	/* It may well have returned, if the probe that waited for that has been taken out. */
	return end == CALL_END_UNWOUND && !return_site_is_probed(frame, true);
}

static __always_inline void frame_describe(const struct call_frame *frame, const struct hit *hit,
					   enum call_end end, struct event_call *call)
{
	__u64 end_ns = hit->now, duration;

	if (!frame->lapsed && frame_ends_at_jump(frame, end)) {
		end = CALL_END_JUMPED;
		end_ns = frame->jumped_ns;
	} else if (frame->lapsed || (end == CALL_END_UNWOUND && frame->unwatched)) {
		end = CALL_END_UNSEEN;
	}
	if (end_ns <= frame->start_ns && frame->kind != TRACED_INSTANT)
		end_ns = frame->start_ns + 1;
	duration = end_ns - frame->start_ns;

	event_begin(&call->header, MODE_CALLS, CALL_EVENT_ENDED, hit->tid, end_ns);
	call->duration_ns = duration;
	/* A coroutine's calls may take longer than the call that resumed it. */
	call->self_ns = duration > frame->callees_ns ? duration - frame->callees_ns : 0;
	call->function = frame->function;
	call->depth = frame->depth;
	call->end = end;
	call->has_arguments = !!(frame->flags & CALL_SITE_ARGUMENTS);
	call->error = frame->kind == TRACED_SYSTEM_CALL && end == CALL_END_RETURNED &&
				      -hit->results[0] <= ERRNO_MAX
			      ? -hit->results[0]
			      : 0;
}

/* `at_exit`: the registers are those with which the call leaves, so they lead to its caller. */
static __always_inline bool frame_record(const struct call_frame *frame, const struct hit *hit,
					 struct event_call_long *event, const bool at_exit)
{
	const struct call_arguments *arguments = NULL;

	if (with_plans && frame->block && !values_emit(values_at(frame->block), &event->call))
		return false;
	if (!with_stacks && !frame->goroutine && !event->call.has_arguments &&
	    frame->kind != TRACED_SYSTEM_CALL)
		return ring_emit(event, sizeof(event->call));
	if (event->call.has_arguments)
		arguments = arguments_at(hit->innermost.slot);
	event->goroutine = frame->goroutine;
	event->result = hit->results[0];
	for (int i = 0; i < CALL_ARGUMENTS; i++)
		event->arguments[i] = arguments ? arguments->value[i] : 0;
	if (with_stacks && at_exit)
		return stack_emit_caller(NULL, event, sizeof(*event), hit->pid,
					 frame->return_address, hit->stack_pointer + sizeof(__u64));
	return ring_emit(event, sizeof(*event));
}

/*
 * Reads what the call has to give as it ends, and ends the spans that waited for it. BPF allows
 * eight frames, and a call that is abandoned may already be in the fifth.
 */
static __always_inline void frame_finish_plan(const struct call_frame *frame, struct hit *hit,
					      const bool at_exit)
{
	if (hit->event.call.end == CALL_END_RETURNED &&
	    values_await_return(values_at(frame->block)))
		values_return(frame->block, hit);
	if (span_count && at_exit)
		spans_pass(hit, frame->function, values_at(frame->block), true);
	if (span_count && frame->flags & CALL_SITE_ENDS_SPAN)
		spans_close(hit, values_at(frame->block));
}

/* Returns whether it was wanted as a record. */
static __always_inline bool frame_submit(const struct call_frame *frame, struct hit *hit,
					 const bool at_exit)
{
	struct event_call *call = &hit->event.call;

	if (call->end == CALL_END_UNSEEN ||
	    (call->duration_ns < threshold_ns && !frame->keep && frame->kind != TRACED_INSTANT)) {
		tally_unrecorded(call, values_at(frame->block), NULL);
		return false;
	}
	if (frame_record(frame, hit, &hit->event, at_exit))
		hasten_if_slow(call);
	else
		tally_add(call, false, values_at(frame->block), NULL);
	return true;
}

/* Ends the innermost call, and makes its caller the innermost. */
static __always_inline void frame_end(struct hit *hit, enum call_end end, const bool at_exit)
{
	struct call_frame *frame = frame_follow(&hit->innermost), *caller;
	struct event_call_long *event = &hit->event;
	struct call_values *values;
	bool wanted;

	if (!frame ||
	    (frame->flags & CALL_SITE_ROAMS && __sync_val_compare_and_swap(&frame->ending, 0, 1))) {
		hit->innermost.start_ns = 0;
		return;
	}
	frame_describe(frame, hit, end, &event->call);
	if (with_plans && frame->flags & CALL_SITE_PLANNED)
		frame_finish_plan(frame, hit, at_exit);
	wanted = !(frame->flags & CALL_SITE_SILENT) && frame_submit(frame, hit, at_exit);

	caller = frame_follow(&frame->caller);
	if (caller) {
		caller->callees_ns += event->call.end == CALL_END_UNSEEN ? frame->callees_ns
									 : event->call.duration_ns;
		caller->keep |= wanted || frame->keep;
		if (frame->tail_calls && event->call.end == CALL_END_RETURNED)
			caller->awaited = frame->awaited;
	}
	hit->innermost = frame->caller;
	/* Only now that the record is in the ring: a snapshot must find the call in one of them. */
	frame->start_ns = 0;
	values = values_at(frame->block);
	if (values) {
		values->is_ready = false;
		barrier();
		values->start_ns = 0;
	}
	barrier();
	frame->owner = 0;
}

/* Two functions, so that the stack walker is not under the loops that abandon calls. */

__noinline __weak int frame_finish(struct hit *hit, enum call_end end)
{
	if (hit)
		frame_end(hit, end, true);
	return 0;
}

__noinline __weak int frame_abandon(struct hit *hit, enum call_end end)
{
	if (hit)
		frame_end(hit, end, false);
	return 0;
}
