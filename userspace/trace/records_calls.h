/* The events of trace mode. A part of model.h. */
#pragma once

enum trace_call_flags {
	TRACE_CALL_UNFINISHED = 1 << 0, /* still open when the trace ends or pauses */
	TRACE_CALL_UNWOUND = 1 << 1,	/* left by an exception, a jump or its thread's end */
	TRACE_CALL_JUMPED = 1 << 2,	/* it made a tail call, and was seen only until then */
	TRACE_CALL_HAS_RESULT = 1 << 3,
	TRACE_CALL_INSTANT = 1 << 4,	    /* no call, but a hit of a USDT probe */
	TRACE_CALL_HAS_PARAMETERS = 1 << 5, /* its values say what `args` and `result` mean */
};

/*
 * In a call's `task`: it is a range that the program named. The low half is then its thread's id,
 * or with TRACE_TASK_SHARED, for a range that any thread may end, the number of a lane.
 */
#define TRACE_TASK_RANGES (UINT64_C(1) << 63)
#define TRACE_TASK_SHARED (UINT64_C(1) << 62)
/* In a call's `task`, with its thread's id: it is a span, and may overlap others. */
#define TRACE_TASK_SPANS (UINT64_C(1) << 61)

/* Written when the call ends, so after all that it called. */
struct trace_call {
	uint32_t function;
	uint32_t depth; /* how many traced calls were open around it */
	uint32_t flags;
	uint32_t stack; /* of its caller */
	uint64_t duration_ns, self_ns;
	/* Tells goroutines apart, whose calls nest by this and not by thread; or 0. */
	uint64_t task;
	struct trace_numbers args;
	uint64_t result;
	const char *label;
	struct trace_numbers values; /* see values.h */
	uint32_t error;		     /* of a system call: an errno of Linux, or 0 */
};

enum trace_stats_scope {
	/* The thread's calls that have ended since its last such record, and are no TRACE_CALL. */
	TRACE_STATS_UNRECORDED,
	/* All calls that have ended in this file's time, even those that were overwritten. */
	TRACE_STATS_FILE,
};

/* Exact figures for some calls of a function. Unfinished calls are never among them. */
struct trace_call_stats {
	uint32_t function;
	uint32_t scope;
	uint64_t untimed; /* calls whose end was not seen */
	uint64_t unwound, jumped;
	uint64_t total_ns, self_ns, min_ns, max_ns;
	struct trace_numbers histogram; /* pairs: a bucket of base/duration_bucket.h, and a count */
	/*
	 * The jumped calls that are in the total and self times only. The histogram holds all but
	 * these and the untimed ones. Older traces have jumped calls in it.
	 */
	uint64_t jumped_untimed;
	uint64_t instants;	     /* nor are these in the histogram */
	struct trace_numbers errors; /* pairs: an errno, and how many of the calls failed with it */
	struct trace_numbers values; /* that all of the calls have; none in a file's sums */
};

enum trace_probe_what {
	TRACE_PROBE_SKIPPED,
	TRACE_PROBE_THROTTLED, /* at the event's time */
	TRACE_PROBE_LATE,      /* the event's process ran `gap_ns` without probes; no function */
	TRACE_PROBE_JUMPED, /* some of its calls are jumped; `reason` says what to probe instead */
	TRACE_PROBE_DEFERRED, /* the budget had no room for its probes until the event's time */
	TRACE_PROBE_UNPROBED, /* nor has it any at the end of the file */
	TRACE_PROBE_OVERHEAD, /* what all probes have cost in this file's time; no function */
};

struct trace_probe_note {
	uint32_t function;
	uint32_t what;
	uint64_t gap_ns;
	const char *reason;
	/* For TRACE_PROBE_OVERHEAD. All are estimates. */
	uint64_t cost_ns;
	uint64_t work_ns;   /* the time that the targets would have taken without probes */
	uint64_t excess_ns; /* the part of the cost that the budget did not cover when it arose */
};
