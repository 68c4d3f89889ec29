/* The events of sampling by the wall clock, and what its two objects are told. */
#pragma once

#include "base/wait_cause.h"
#include "bpf/abi/events.h"

enum wall_kind {
	SAMPLE_BY_CPU_CLOCK, /* only the header and a stack */
	WALL_RUNNING,	     /* struct event_running and a stack */
	WALL_WAIT_ENDED,     /* struct event_wait, and a stack unless it is short */
	WALL_WAIT_GOES_ON,   /* struct event_wait, and a stack unless it has been sent already */
	WALL_WAIT_SETTLED,   /* the same, when nothing may be left for later */
	/* A waker's stack, behind a struct event_wait of which only `woken` is filled in. */
	WALL_WAKING,
};

/* The same numbers as enum trace_thread_state. */
enum wall_state {
	WALL_SLEEPING = 1,
	WALL_IO_WAIT,
	WALL_RUNNABLE,
};

struct event_running {
	struct event_header header;
	__u64 periods;
};

struct wall_periods {
	__u64 blocked, runnable;
};

/* Who or what ended a wait. */
struct wall_wakeup {
	__u64 queued_ns; /* as in struct trace_wait */
	__u32 cause;	 /* enum wait_cause */
	__u32 waker;	 /* a target's tid, or 0 */
	__u64 outsider;	 /* the tid of any other thread, or 0; it may have a name all the same */
	char outsider_name[16];
};

/*
 * A thread's time off the CPU: blocked until `woken_ns`, and runnable from then on. A period ends
 * at `due_ns`, and another after each period from there. The counts are from the wait's start.
 */
struct event_wait {
	struct event_header header;
	__u64 since_ns, due_ns;
	__u64 woken_ns; /* 0: not yet */
	__u64 late_ns;	/* it ended so long before the header's time */
	struct wall_periods periods;
	__u64 told_ns;	  /* when the thread's previous report ended */
	__u64 skipped_ns; /* of waits since then */
	__u64 futex;
	__u16 state; /* while blocked */
	__u16 flags; /* enum wait_flags */
	__u32 woken; /* a tid */
	struct wall_wakeup wakeup;
};

/* What is rationed, for each CPU. */
enum wall_ration {
	RATION_SAMPLES, /* stacks of the waits in which a period ends */
	RATION_STACKS,	/* of other waits */
	RATION_WAKERS,	/* their stacks */
	RATION_EDGES,	/* waits without a stack */
	RATION_COUNT,
};

struct wall_settings {
	__u64 period_ns;
	__u32 epoch;	   /* rises with each attach: what was noted before a pause is void */
	__u32 stack_epoch; /* rises when user space has forgotten the sleepers' stacks */
	__u32 budgets[RATION_COUNT]; /* for one WALL_WINDOW_NS */
	__u32 keeps_short_waits;
	__u32 settle;
	/*
	 * How many more stacks the iterator may ship before user space has had the chance to send
	 * tables.
	 */
	__s64 ship_budget;
};

#define WALL_WINDOW_NS 100000000

static inline __attribute__((always_inline)) __u64 wall_periods_by(__u64 time_ns, __u64 due_ns,
								   __u64 period_ns)
{
	return time_ns < due_ns ? 0 : (time_ns - due_ns) / period_ns + 1;
}

/* The one per-CPU entry of `timer_phases`, for either clock. */
struct timer_phase {
	__u64 period_ns;
	__u64 elapsed_ns; /* of the period that is running */
};
