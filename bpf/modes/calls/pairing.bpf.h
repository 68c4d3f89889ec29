/*
 * Pairs the entries and exits of traced functions. Stack positions do the pairing, so it does not
 * matter which kind of probe reports an exit, nor if two do. A call that was left without any exit
 * is ended at the first hit which shows that its frame is gone.
 *
 * A function that leaves by a tail call never comes back to its own exits. Its call stays open, and
 * is ended by the traced function that it reaches, or by a probe on the instruction that it returns
 * to in its caller. Without either it ends at the jump, and is marked so.
 */
#pragma once

#include "bpf/modes/calls/frame.bpf.h"
#include "bpf/modes/calls/lanes.bpf.h"

#define RETURN_SITES_REMEMBERED 8192
/* Tail calls can go on for ever. Past this many in a row, each ends the one before it. */
#define TAIL_CALLS_MAX 4
/* Positions closer than this are taken to be on one stack. */
#define SMALLEST_STACK 8192

struct return_site_key {
	__u64 address;
	__u32 owner, function;
};

/* The return sites that user space has been told of. */
struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, RETURN_SITES_REMEMBERED);
	__type(key, struct return_site_key);
	__type(value, bool);
} return_sites SEC(".maps");

/* Tells user space, once for each thread, that the process needs other probes. */
static __always_inline void report_once(struct call_context *thread, __u32 tid,
					enum call_event_kind kind)
{
	if (!(thread->reported & 1 << kind) && emit_urgent(kind, tid))
		thread->reported |= 1 << kind;
}

static __always_inline __u64 trampoline_address(void)
{
	return bpf_get_current_task_btf()->mm->uprobes_state.xol_area->vaddr;
}

/* Whether the call's return address is still on the stack. Memory that is paged out counts so. */
static __always_inline bool frame_is_intact(const struct call_frame *frame)
{
	__u64 word;

	return frame->goroutine ||
	       bpf_probe_read_user(&word, sizeof(word), (const void *)frame->position) != 0 ||
	       word == frame->return_address || word == trampoline_address();
}

/*
 * Takes the innermost call off the lane unless it is at or around the hit's position. False if it
 * stays. It is ended too, unless it may be waiting on another stack.
 */
__noinline __weak int leave_innermost(struct hit *hit)
{
	struct call_frame *frame = hit ? frame_follow(&hit->innermost) : NULL;

	if (!frame || frame->position == hit->position)
		return false;
	if (frame->position > hit->position) {
		if (!(hit->flags & CALL_SITE_ENTRY) || frame_is_intact(frame))
			return false;
	} else if (frame->flags & CALL_SITE_ROAMS &&
		   hit->position - frame->position >= SMALLEST_STACK && frame_is_intact(frame)) {
		hit->innermost = frame->caller;
		return true;
	}
	/* The breakpoint that a tail call was to return to may be an exit of the caller. */
	frame_abandon(hit, frame->awaited && frame->return_address == hit->address
				   ? CALL_END_RETURNED
				   : CALL_END_UNWOUND);
	return true;
}

static long leave_step(__u32 index, struct hit **hit)
{
	return leave_innermost(*hit) ? 0 : 1;
}

static __always_inline void leave_dead_calls(struct hit *hit)
{
	if (hit->innermost.start_ns && leave_innermost(hit))
		bpf_loop(CALL_FRAMES, leave_step, &hit, 0);
}

static __always_inline struct call_frame *call_here(const struct hit *hit)
{
	struct call_frame *frame = frame_follow(&hit->innermost);

	return frame && frame->position == hit->position ? frame : NULL;
}

/* A new call has taken this position, so those that held it are gone. */
__noinline __weak int abandon_calls_here(struct hit *hit)
{
	for (int i = 0; hit && i <= TAIL_CALLS_MAX && call_here(hit); i++)
		frame_abandon(hit, CALL_END_UNWOUND);
	return 0;
}

/* Clears the way for a call at the hit's position. False if the hit is no new call. */
__noinline __weak int make_way(struct hit *hit, __u32 function, __u64 return_address)
{
	struct call_frame *frame;
	struct call_link kept;

	if (!hit)
		return false;
	leave_dead_calls(hit);
	frame = call_here(hit);
	if (!frame) {
		kept = hit->innermost;
		if (hit->flags & CALL_SITE_ROAMS && frame_adopt(hit))
			abandon_calls_here(hit);
		hit->innermost = kept;
		return true;
	}
	if (hit->flags & CALL_SITE_REPEATS && frame->function == function)
		return false;
	/* A call instruction would have written over the trampoline's address. */
	if (return_address == trampoline_address() ||
	    (frame->jumped_ns && return_address == frame->return_address &&
	     (!frame->awaited || return_site_is_probed(frame, true)))) {
		frame->jumped_ns = frame->awaited = 0;
		if (frame->tail_calls >= TAIL_CALLS_MAX)
			frame_abandon(hit, CALL_END_JUMPED);
		return true;
	}
	abandon_calls_here(hit);
	leave_dead_calls(hit);
	return true;
}

static __always_inline void keep_arguments(const struct pt_regs *regs, __u32 slot, bool go)
{
	struct call_arguments *to = arguments_at(slot);

	if (to)
		regs_arguments(regs, go, to->value);
}

/* The string may be gone by the time the call ends, so it travels ahead. */
static __always_inline void send_text(const struct hit *hit, __u64 address)
{
	void *ring = ring_get();
	struct event_call_text *event = ring ? bpf_ringbuf_reserve(ring, sizeof(*event), 0) : NULL;

	if (!event)
		return;
	event_begin(&event->header, MODE_CALLS, CALL_EVENT_TEXT, hit->tid, hit->now);
	bpf_probe_read_user_str(event->text, sizeof(event->text), (const void *)address);
	bpf_ringbuf_submit(event, ring_wakeup(ring, sizeof(*event)));
}

/* The call still counts when there is no room to time it. */
__noinline __weak int count_untimed(const struct hit *hit, __u32 function)
{
	struct event_call call = { .function = function, .end = CALL_END_UNSEEN };

	if (!hit)
		return 0;
	event_begin(&call.header, MODE_CALLS, CALL_EVENT_ENDED, hit->tid, hit->now);
	tally_unrecorded(&call, NULL, NULL);
	return 0;
}

/* Fills in a frame and makes it the innermost. NULL if there is no room. */
static __always_inline struct call_frame *open_call(struct hit *hit, __u32 function,
						    __u64 return_address)
{
	const struct call_frame *caller = frame_follow(&hit->innermost);
	int slot = frame_claim(hit);
	struct call_frame *frame = slot >= 0 ? frame_at(slot) : NULL;

	if (!frame)
		return NULL;
	frame->goroutine = hit->goroutine;
	frame->position = hit->position;
	frame->return_address = return_address;
	frame->callees_ns = frame->jumped_ns = 0;
	frame->ending = frame->depth = frame->tail_calls = frame->block = 0;
	frame->kind = TRACED_FUNCTION;
	frame->unwatched = frame->lapsed = frame->standby = frame->covered = frame->awaited = false;
	frame->caller = hit->innermost;
	frame->pid = hit->pid;
	frame->tid = hit->tid;
	frame->function = function;
	frame->flags = hit->flags;
	frame->keep = !!(hit->flags & CALL_SITE_TEXT);
	if (caller) {
		frame->depth = caller->depth + 1;
		if (caller->position == hit->position) {
			frame->tail_calls = caller->tail_calls + 1;
			frame->return_address = caller->return_address;
			frame->covered =
				caller->covered ||
				(caller->flags & CALL_SITE_RETURN_PROBE && !caller->unwatched);
		}
	}
	barrier();
	frame->start_ns = hit->now;
	hit->innermost = (struct call_link){ hit->now, slot };
	return frame;
}

/* In the grace period, only what lets an open call or span finish. */
static __always_inline bool may_begin(const struct hit *hit)
{
	return state != CALLS_CLOSING || hit->flags & CALL_SITE_ENDS_SPAN ||
	       frame_follow(&hit->innermost);
}

/* For the innermost call, after frame_claim_values(): reads them, and starts or ends its spans. */
__noinline __weak int frame_follow_plan(struct hit *hit)
{
	const struct call_frame *frame = with_plans && hit ? frame_follow(&hit->innermost) : NULL;
	struct call_values *values;

	if (!frame)
		return 0;
	values = values_at(frame->block);
	if (values)
		values_take(values, frame->block, false);
	if (span_count && (keyed_spans || hit->goroutine))
		lane_get(hit->owner, CALL_LANE_SPANS, true);
	if (span_count)
		spans_pass(hit, frame->function, values, false);
	return 0;
}

static __always_inline void enter(struct pt_regs *regs, struct hit *hit,
				  struct call_context *thread, __u32 function)
{
	struct call_values *values;
	struct call_frame *frame;
	__u64 return_address = regs_return_address(regs);

	if (!make_way(hit, function, return_address) || !may_begin(hit))
		return;
	frame = open_call(hit, function, return_address);
	if (!frame) {
		count_untimed(hit, function);
		return;
	}
	if (hit->flags & CALL_SITE_ARGUMENTS)
		keep_arguments(regs, hit->innermost.slot, hit->flags & CALL_SITE_GO);
	values = frame_claim_values(frame, hit);
	if (values)
		regs_by_number(regs, values->registers);
	if (with_plans && hit->flags & CALL_SITE_PLANNED)
		frame_follow_plan(hit);
	if (hit->flags & CALL_SITE_TEXT)
		send_text(hit, PT_REGS_PARM1(regs));
	if (hit->flags & CALL_SITE_RETURN_PROBE &&
	    bpf_get_current_task_btf()->utask->depth >= STACK_MAX_RETURNS) {
		frame->unwatched = true;
		report_once(thread, hit->tid, CALL_EVENT_TOO_DEEP);
	}
}

/* Asks for a probe where the call will return to, which serves the calls after it. */
__noinline __weak int report_return_site(const struct hit *hit)
{
	const struct call_frame *frame = hit ? call_here(hit) : NULL;
	struct event_return_site *event;
	struct return_site_key key;
	void *ring;

	if (!frame)
		return 0;
	key = (struct return_site_key){ frame->return_address, hit->owner, frame->function };
	ring = bpf_map_lookup_elem(&return_sites, &key) ? NULL : ring_get();
	event = ring ? bpf_ringbuf_reserve(ring, sizeof(*event), 0) : NULL;
	if (!event)
		return 0;
	event_begin(&event->header, MODE_CALLS, CALL_EVENT_RETURN_SITE, hit->tid, hit->now);
	event->address = key.address;
	event->function = key.function;
	bpf_ringbuf_submit(event, BPF_RB_FORCE_WAKEUP);
	bpf_map_update_elem(&return_sites, &key, &(bool){ true }, BPF_ANY);
	return 0;
}

/* The call makes a tail call. True if it stays open, since a later probe will see more of it. */
static __always_inline bool follow_jump(const struct hit *hit, struct call_frame *frame)
{
	frame->jumped_ns = hit->now;
	if (hit->flags & CALL_SITE_TRACED)
		return true;
	/* Also if there is a breakpoint already, since that may be another tool's. */
	if (!frame->covered)
		report_return_site(hit);
	frame->awaited = frame->covered || return_site_is_probed(frame, false);
	return frame->awaited;
}

/* Ends the call at the hit's position, and those that reached it by tail calls. */
__noinline __weak int leave(struct hit *hit, enum call_end end)
{
	struct call_frame *frame;

	if (!hit)
		return 0;
	hit->flags &= ~CALL_SITE_ENTRY;
	leave_dead_calls(hit);
	if (!call_here(hit) && hit->flags & CALL_SITE_ROAMS)
		frame_adopt(hit);
	frame = call_here(hit);
	if (!frame || (hit->flags & CALL_SITE_STANDBY && !frame->standby))
		return 0;
	/* Other calls return there too, and jumps may lead there. */
	if (hit->flags & CALL_SITE_AFTER_CALL &&
	    (!frame->awaited || frame->return_address != hit->address))
		return 0;
	if (end == CALL_END_JUMPED && follow_jump(hit, frame))
		return 0;
	for (int i = 0; i <= TAIL_CALLS_MAX && call_here(hit); i++)
		frame_finish(hit, end);
	return 0;
}

/* An exception has been caught in the frame above the hit's position. */
__noinline __weak int land(struct hit *hit)
{
	const struct call_frame *frame;

	if (!hit)
		return 0;
	leave_dead_calls(hit);
	frame = call_here(hit);
	/* The function that the probe is in may be traced itself. */
	if (frame && !frame_is_intact(frame))
		abandon_calls_here(hit);
	return 0;
}
