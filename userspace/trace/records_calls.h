/* The events of trace mode. A part of model.h. */
#pragma once

enum trace_call_flags {
	TRACE_CALL_UNFINISHED = 1 << 0, /* still open when the trace ends */
	TRACE_CALL_UNWOUND = 1 << 1,	/* left by an exception, a jump or its thread's end */
};

/* Written when the call ends, so after all that it called. */
struct trace_call {
	uint32_t function;
	uint32_t depth;
	uint32_t flags;
	uint32_t stack;
	uint64_t duration_ns, self_ns;
	struct trace_numbers args; /* the arguments, then the result */
	const char *label;
};

/* Exact figures for all calls of a function, recorded or not. */
struct trace_call_stats {
	uint32_t function;
	uint64_t calls, total_ns, self_ns, min_ns, max_ns;
	struct trace_numbers histogram;
};

/* A function that was skipped, throttled or probed late. */
struct trace_probe_note {
	uint32_t function;
	uint32_t what;
	const char *reason;
};
