/* The figures of GPU mode, over all selected jobs. Memory follows rings and functions, not jobs. */
#pragma once

#include "analysis/gpu/caller.h"
#include "analysis/gpu/driver.h"
#include "analysis/gpu/idle.h"
#include "analysis/gpu/kernels.h"
#include "analysis/gpu/read.h"
#include "base/idmap.h"
#include "base/intern.h"
#include "trace/call_sum.h"

#define GPU_MAX_FAILED 1000 /* that are listed; all are counted */
#define GPU_MAX_SLOWEST 1000

/* Sums over the jobs that were seen from submit to done, and did not fail. */
struct gpu_times {
	uint64_t executions;
	uint64_t queued_ns;	       /* from submit to the start on the hardware */
	uint64_t ready_ns;	       /* the part of that after its last dependency */
	uint64_t executing_ns;	       /* from the start to done */
	uint64_t retired, retiring_ns; /* those that had a waiter; from done until it woke */
};

struct gpu_ring_summary {
	struct gpu_ring ring;
	uint64_t jobs, busy_ns, flushes;
	uint64_t others_busy_ns; /* the part that no target is known to have submitted */
	struct gpu_times times;
	struct call_sum queued, executing, latency; /* the last is from submit to done */
};

/* What one caller asked of the GPU. */
struct gpu_caller_summary {
	const char *name;
	struct gpu_times times;
	uint64_t waits, waited_ns, longest_wait_ns;
};

/* Set the first part, and leave the rest zero. */
struct gpu_summary {
	struct source *source; /* must outlive the summary */
	bool lines;	       /* callers are source lines, not whole functions */
	/* Optional. Sees each job too, whose ring then lives as long as the summary. */
	void (*visit)(void *context, const struct gpu_job *job);
	void (*visit_dispatch)(void *context, const struct gpu_dispatch *dispatch);
	void (*visit_batch)(void *context, const struct gpu_batch *batch);
	void *context;
	struct gpu_idle *idle; /* optional: is told when the device was busy */

	uint64_t jobs, incomplete_jobs, failed_jobs;
	uint64_t whole_jobs;			/* neither of those */
	VEC(struct gpu_ring_summary *) rings;	/* by device and name */
	VEC(struct gpu_caller_summary) callers; /* the most GPU time first */
	VEC(struct gpu_job) slowest;		/* by gpu_job_latency_ns(); without dependencies */
	VEC(struct gpu_job) failed;		/* the first ones, likewise */
	struct gpu_kernels kernels;
	struct gpu_driver_summary driver;

	/* Private */
	struct idmap ring_by_index, caller_by_stack;
	struct intern caller_names, texts;
};

int gpu_summary_build(struct gpu_summary *summary, struct error *error);
void gpu_summary_clear(struct gpu_summary *summary);

/* From submit to done, or as much of that as was seen. */
static inline uint64_t gpu_job_latency_ns(const struct gpu_job *job)
{
	return (job->done_ns ?: job->last_ns) - job->first_ns;
}
