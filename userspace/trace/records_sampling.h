/* What the wall clock records beside its samples. A part of model.h. */
#pragma once

/*
 * One exact stretch of a thread's life, which ends at the event's time:
 *
 *	|-- before_ns: running --|-------------- duration_ns --------------|
 *	                         |-- blocked in `state` --|-- runnable_ns --|
 *
 * A thread's records follow each other without a gap, so a reader can tell where one is missing.
 */
struct trace_wait {
	uint64_t duration_ns, runnable_ns, before_ns;
	uint64_t skipped_ns; /* the part of `before_ns` that went to waits which have no record */
	uint64_t sampled_ns; /* on a futex: what the samples of its blocked part stand for */
	uint64_t futex;	     /* the address that it waited on */
	uint64_t queued_ns;  /* its part before the previous wake-up through that futex */
	uint32_t cause;	     /* enum wait_cause */
	uint32_t state;
	uint32_t flags; /* enum wait_flags */
	uint32_t stack; /* short waits may have none */
	uint32_t waker; /* a thread */
	uint32_t waker_stack;
	/* A waker that is no target. Only root's captures have it. */
	uint32_t outsider_tid;
	const char *outsider;
};
