/* The figures of GPU mode, over all selected jobs. Memory follows rings and functions, not jobs. */
#pragma once

#include "analysis/gpu/caller.h"
#include "analysis/gpu/read.h"
#include "base/idmap.h"
#include "base/intern.h"
#include "trace/call_sum.h"

#define GPU_MAX_FAULTS 1000 /* that are listed; all are counted */
#define GPU_MAX_SLOWEST 1000
#define GPU_MAX_SENSORS 1024
#define GPU_DOMAINS 9 /* the last stands for all later ones */

/* Sums over the jobs that were seen from submit to done. */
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

struct gpu_move_summary {
	uint32_t from, to;
	uint64_t count, bytes;
};

struct gpu_sensor_summary {
	const char *name, *unit;
	uint64_t readings;
	int64_t min, max;
	double sum;
};

/* Set the first part, and leave the rest zero. */
struct gpu_summary {
	struct source *source; /* must outlive the summary */
	bool lines;	       /* callers are source lines, not whole functions */
	/* Optional. Sees each job too, whose ring then lives as long as the summary. */
	void (*visit)(void *context, const struct gpu_job *job);
	void *context;

	uint64_t jobs, incomplete_jobs, fault_count;
	VEC(struct gpu_ring_summary *) rings;	/* by device and name */
	VEC(struct gpu_caller_summary) callers; /* the most GPU time first */
	VEC(struct gpu_job) slowest;		/* by gpu_job_latency_ns(); without dependencies */
	VEC(struct gpu_move_summary) moves;	/* the most bytes first */
	VEC(struct trace_event) faults;
	VEC(struct gpu_sensor_summary) sensors;

	/* Private */
	struct idmap ring_by_index, caller_by_stack;
	struct intern caller_names, sensor_names, texts;
};

int gpu_summary_build(struct gpu_summary *summary, struct error *error);
void gpu_summary_clear(struct gpu_summary *summary);

/* From submit to done, or as much of that as was seen. */
static inline uint64_t gpu_job_latency_ns(const struct gpu_job *job)
{
	return (job->done_ns ?: job->last_ns) - job->first_ns;
}
