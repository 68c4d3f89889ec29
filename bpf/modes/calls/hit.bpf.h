/* A thread's meeting with a probe, and the settings that say what becomes of a call. */
#pragma once

#include "bpf/abi/events_calls.h"
#include "bpf/lib/ring.bpf.h"

const volatile __u64 threshold_ns;
const volatile __u64 slow_ns; /* such a call is wanted at once; 0: none is */

__u32 state; /* enum calls_state */

/* Where and when that was. Kept in a map: the stack walker needs the stack. */
struct hit {
	__u64 now;
	__u64 goroutine, position;
	__u64 address, stack_pointer;
	__u64 results[VALUE_RESULTS]; /* all but the first are only kept for values */
	struct call_link innermost;   /* of the calls that are open on this thread or goroutine */
	__u32 owner, pid, tid;
	__u32 flags;		      /* the site's */
	struct event_call_long event; /* room for the call that is ending */
	struct event_call span;	      /* and for a span */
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

/* For a call that has just been recorded. */
static __always_inline void hasten_if_slow(const struct event_call *call)
{
	if (slow_ns && call->duration_ns >= slow_ns)
		emit_urgent(CALL_EVENT_SLOW, call->header.tid);
}
