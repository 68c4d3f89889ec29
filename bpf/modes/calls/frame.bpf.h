/* The table of open calls: opening one, finding one, and ending one as a record or in a tally. */
#pragma once

#include "bpf/modes/calls/tally.bpf.h"
#include "bpf/unwind/stack.bpf.h"

const volatile __u64 threshold_ns;
const volatile __u64 slow_ns; /* such a call is wanted at once; 0: none is */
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

/* Where and when a thread has met a probe. Kept in a map: the stack walker needs the stack. */
struct hit {
	__u64 now;
	__u64 goroutine, position;
	__u64 address, stack_pointer, result;
	struct call_link innermost; /* of the calls that are open on this thread or goroutine */
	__u32 owner, pid, tid;
	__u32 flags;		      /* the site's */
	struct event_call_long event; /* room for the call that is ending */
};

/* Emits a bare header, and has it decoded at once, with all that came before it. */
static __always_inline bool emit_urgent(enum call_event_kind kind, __u32 tid)
{
	void *ring = ring_get();
	struct event_header *event = ring ? bpf_ringbuf_reserve(ring, sizeof(*event), 0) : NULL;

	if (!event)
		return false;
	event_begin(event, MODE_CALLS, kind, tid, bpf_ktime_get_ns());
	bpf_ringbuf_submit(event, BPF_RB_FORCE_WAKEUP);
	return true;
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
	if (end_ns <= frame->start_ns)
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
}

/* `at_exit`: the registers are those with which the call leaves, so they lead to its caller. */
static __always_inline bool frame_record(const struct call_frame *frame, const struct hit *hit,
					 struct event_call_long *event, const bool at_exit)
{
	const struct call_arguments *arguments = NULL;
	__u32 slot = hit->innermost.slot;

	if (!with_stacks && !frame->goroutine && !event->call.has_arguments)
		return ring_emit(event, sizeof(event->call));
	if (event->call.has_arguments)
		arguments = bpf_map_lookup_elem(&frame_arguments, &slot);
	event->goroutine = frame->goroutine;
	event->result = hit->result;
	for (int i = 0; i < CALL_ARGUMENTS; i++)
		event->arguments[i] = arguments ? arguments->value[i] : 0;
	if (with_stacks && at_exit)
		return stack_emit_caller(NULL, event, sizeof(*event), hit->pid,
					 frame->return_address, hit->stack_pointer + sizeof(__u64));
	return ring_emit(event, sizeof(*event));
}

/* Ends the innermost call, and makes its caller the innermost. */
static __always_inline void frame_end(struct hit *hit, enum call_end end, const bool at_exit)
{
	struct call_frame *frame = frame_follow(&hit->innermost), *caller;
	struct event_call_long *event = &hit->event;
	bool wanted;

	if (!frame ||
	    (frame->flags & CALL_SITE_ROAMS && __sync_val_compare_and_swap(&frame->ending, 0, 1))) {
		hit->innermost.start_ns = 0;
		return;
	}
	frame_describe(frame, hit, end, &event->call);
	wanted = event->call.end != CALL_END_UNSEEN &&
		 (event->call.duration_ns >= threshold_ns || frame->keep);
	if (!wanted)
		tally_unrecorded(&event->call);
	else if (!frame_record(frame, hit, event, at_exit))
		tally_add(&event->call, false);
	else if (slow_ns && event->call.duration_ns >= slow_ns)
		emit_urgent(CALL_EVENT_SLOW, hit->tid);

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
