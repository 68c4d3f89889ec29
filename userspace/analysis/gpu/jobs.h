/*
 * Puts the events of GPU mode together into jobs and waits. It must be given every GPU event,
 * whatever the user selected, since a job starts on the hardware only when the one before it ends.
 * Memory follows the jobs in flight, of which it holds GPU_MAX_OPEN_JOBS.
 */
#pragma once

#include "analysis/gpu/dispatches.h"
#include "base/cleanup.h"
#include "base/clock.h"

#define GPU_MAX_OPEN_JOBS 65536 /* past that, the oldest is given up as unfinished */
#define GPU_MAX_DEPENDENCIES 64 /* of one job; more are counted, but not named or timed */
#define GPU_MAX_RINGS 4096	/* more are taken for one unknown ring */

/* A job that is done is kept this long, for its error and for a thread that it wakes. */
#define GPU_SETTLING_NS (100 * NS_PER_MS)

struct gpu_fence {
	uint64_t context, seqno;
};

struct gpu_dependency {
	struct gpu_fence fence;
	bool met_before; /* it had signalled by the time that the kernel told of it */
};

/* Lives as long as the assembler. */
struct gpu_ring {
	const char *device, *name;
	uint32_t index; /* dense, from 0 */
};

/* A time is 0 if it was not seen. The others do not decrease, but for `run_ns` and `ready_ns`. */
struct gpu_job {
	struct gpu_fence fence;
	const struct gpu_ring *ring;
	uint32_t thread, stack; /* 0 unless a target submitted it */
	uint64_t submit_ns;
	uint64_t ready_ns; /* the later of submit and its last dependency */
	uint64_t run_ns;   /* handed to the ring, perhaps behind the job that it depends on */
	uint64_t start_ns; /* the later of run and the ring's previous finish */
	uint64_t done_ns;
	uint64_t retired_ns;	    /* a thread that waited for it woke */
	uint64_t first_ns, last_ns; /* its extent; an unfinished job lasts until the trace ends */
	const struct gpu_dependency *dependencies;
	uint32_t named_dependencies, dependency_count;
	uint32_t error; /* an errno */
	bool hung, skipped, on_user_queue;
};

struct gpu_wait {
	struct gpu_fence fence;
	uint32_t thread, stack;
	uint64_t begin_ns, end_ns;
	bool unfinished;
};

/* What these are given lasts for the call. Any may be NULL. */
struct gpu_sink {
	void (*job)(void *context, const struct gpu_job *job);
	void (*wait)(void *context, const struct gpu_wait *wait);
	/*
	 * What is no step of a job. A fault gets the thread that last used its pasid, and a hang or
	 * a reset the thread and stack of the guilty job.
	 */
	void (*event)(void *context, const struct trace_event *event, const struct gpu_ring *ring);
	void *context;

	/* These are for gpu_read() alone. */
	void (*dispatch)(void *context, const struct gpu_dispatch *dispatch);
	void (*batch)(void *context, const struct gpu_batch *batch);
	void (*unwatched)(void *context, uint64_t start_ns, uint64_t end_ns);
};

struct gpu_assembler;

struct gpu_assembler *gpu_assembler_new(const struct gpu_sink *sink);
void gpu_assembler_free(struct gpu_assembler *assembler);
DEFINE_CLEANUP(struct gpu_assembler *, gpu_assembler_free)

/* Ignores events of other modes. */
void gpu_assembler_add(struct gpu_assembler *assembler, const struct trace_event *event);

/* Gives the sink what is still open when the trace ends. Events of another trace may follow. */
void gpu_assembler_finish(struct gpu_assembler *assembler, uint64_t end_ns);

/* Why some of a job's times are missing, or NULL if it has submit, run and done. */
const char *gpu_job_gap(const struct gpu_job *job);

/* The time that it held its ring, so far if it is unfinished. */
static inline uint64_t gpu_job_busy_ns(const struct gpu_job *job)
{
	return job->start_ns ? (job->done_ns ?: job->last_ns) - job->start_ns : 0;
}

/* "hung", "skipped", "cancelled" or "failed"; NULL if it succeeded, as far as was seen. */
const char *gpu_job_failure(const struct gpu_job *job);
