#include "analysis/gpu/jobs.h"

#include "base/alloc.h"
#include "base/idmap.h"
#include "base/intern.h"

#include <errno.h>
#include <sys/queue.h>

/* At least this many of the latest signals, and of the latest pasids, are remembered. */
#define RECENT_ENTRIES 131072

#define EARLIEST_NS 1 /* 0 stands for a time that was not seen */

/* A table that forgets its older half when the newer is full. */
struct recent {
	struct idmap newer, older;
};

struct ring {
	struct gpu_ring named; /* first, so that a job's ring leads here */
	uint64_t done_ns;      /* the last finish */
	uint64_t done_run_ns;  /* when that job had been run */
};

struct open_gpu_job {
	struct gpu_job job;
	VEC(struct gpu_dependency) dependencies;
	uint32_t waiters;
	bool is_settling;
	TAILQ_ENTRY(open_gpu_job) link, settling_link;
};

struct wait {
	struct gpu_wait wait;
	bool holds_job; /* it is among the job's waiters */
};

struct gpu_assembler {
	struct gpu_sink sink;
	struct intern ring_names;
	VEC(struct ring *) rings;
	struct idmap jobs; /* by fence */
	TAILQ_HEAD(, open_gpu_job) by_age, settling;
	struct idmap waits;	/* by thread */
	struct recent signals;	/* fence to time */
	struct recent pasids;	/* to thread */
	struct recent culprits; /* a hung job's fence to its thread and stack */
	uint64_t now_ns;
};

static void recent_set(struct recent *table, uint64_t key, uint64_t value)
{
	if (table->newer.count >= RECENT_ENTRIES) {
		idmap_clear(&table->older);
		table->older = table->newer;
		table->newer = (struct idmap){ 0 };
	}
	idmap_set(&table->newer, key, value);
}

static uint64_t recent_get(const struct recent *table, uint64_t key)
{
	return idmap_get(&table->newer, key) ?: idmap_get(&table->older, key);
}

static void recent_clear(struct recent *table)
{
	idmap_clear(&table->newer);
	idmap_clear(&table->older);
}

static uint64_t key_of(struct gpu_fence fence)
{
	return trace_gpu_key(fence.context, fence.seqno);
}

static struct gpu_fence fence_of(const struct trace_gpu *gpu)
{
	return (struct gpu_fence){ gpu->context, gpu->seqno };
}

static struct ring *ring_of(const struct open_gpu_job *job)
{
	return (struct ring *)job->job.ring;
}

static struct ring *find_ring(struct gpu_assembler *assembler, const char *device, const char *name)
{
	struct ring_key {
		char device[64], name[64];
	} key = { 0 };
	const struct ring_key *kept;
	struct ring *ring;
	uint32_t id;

	strncpy(key.device, device ?: "", sizeof(key.device) - 1);
	strncpy(key.name, name ?: "", sizeof(key.name) - 1);
	if (assembler->rings.count >= GPU_MAX_RINGS &&
	    !intern_find(&assembler->ring_names, &key, sizeof(key)))
		memset(&key, 0, sizeof(key));
	id = intern_add(&assembler->ring_names, &key, sizeof(key));
	if (id <= assembler->rings.count)
		return assembler->rings.items[id - 1];

	ring = xcalloc(1, sizeof(*ring));
	kept = intern_data(&assembler->ring_names, id);
	ring->named = (struct gpu_ring){ kept->device, kept->name, id - 1 };
	vec_push(&assembler->rings, ring);
	return ring;
}

/* 0 while a dependency is outstanding. */
static uint64_t ready_time(const struct gpu_assembler *assembler, const struct open_gpu_job *job)
{
	uint64_t ready = job->job.submit_ns, start = job->job.start_ns;

	if (!ready)
		return 0;
	vec_foreach(dependency, &job->dependencies) {
		uint64_t key = key_of(dependency->fence);
		uint64_t met = recent_get(&assembler->signals, key);

		if (met)
			ready = MAX(ready, met);
		else if (!dependency->met_before && !start)
			return 0;
	}
	return start ? MIN(ready, start) : ready;
}

static void drop_job(struct gpu_assembler *assembler, struct open_gpu_job *job)
{
	idmap_remove(&assembler->jobs, key_of(job->job.fence));
	TAILQ_REMOVE(&assembler->by_age, job, link);
	if (job->is_settling)
		TAILQ_REMOVE(&assembler->settling, job, settling_link);
	vec_free(&job->dependencies);
	free(job);
}

static void emit_job(struct gpu_assembler *assembler, struct open_gpu_job *open)
{
	struct gpu_job *job = &open->job;

	job->last_ns = job->retired_ns ?: job->done_ns ?: assembler->now_ns;
	job->ready_ns = MIN(ready_time(assembler, open), job->done_ns ?: job->last_ns);
	job->dependencies = open->dependencies.items;
	job->named_dependencies = open->dependencies.count;
	if (assembler->sink.job)
		assembler->sink.job(assembler->sink.context, job);
	drop_job(assembler, open);
}

static struct open_gpu_job *find_job(const struct gpu_assembler *assembler, struct gpu_fence fence)
{
	return idmap_get_pointer(&assembler->jobs, key_of(fence));
}

/* How far a job has come: the last of its events that can happen only once. */
static enum trace_gpu_what stage(const struct gpu_job *job)
{
	if (job->done_ns)
		return TRACE_GPU_DONE;
	if (job->run_ns)
		return TRACE_GPU_RUN;
	return job->submit_ns ? TRACE_GPU_SUBMIT : 0;
}

static struct open_gpu_job *open_job(struct gpu_assembler *assembler, const struct trace_gpu *gpu)
{
	struct open_gpu_job *job = find_job(assembler, fence_of(gpu));

	/* A job never goes back, so this is another under the same name, from another boot. */
	if (job && gpu->what < stage(&job->job) + (gpu->what == TRACE_GPU_SUBMIT))
		emit_job(assembler, job);
	else if (job)
		return job;

	if (assembler->jobs.count >= GPU_MAX_OPEN_JOBS)
		emit_job(assembler, TAILQ_FIRST(&assembler->by_age));
	job = xcalloc(1, sizeof(*job));
	job->job.fence = fence_of(gpu);
	job->job.ring = &find_ring(assembler, gpu->device, gpu->ring)->named;
	job->job.first_ns = assembler->now_ns;
	idmap_set_pointer(&assembler->jobs, key_of(job->job.fence), job);
	TAILQ_INSERT_TAIL(&assembler->by_age, job, link);
	return job;
}

static void on_submit(struct gpu_assembler *assembler, const struct trace_event *event)
{
	struct gpu_job *job = &open_job(assembler, &event->gpu)->job;

	job->submit_ns = assembler->now_ns;
	job->thread = event->thread;
	job->stack = event->gpu.stack;
	job->on_user_queue = event->gpu.flags & TRACE_GPU_USER_QUEUE;
}

static bool is_on_ring(const struct gpu_assembler *assembler, struct gpu_fence fence,
		       const struct gpu_ring *ring)
{
	const struct open_gpu_job *job = find_job(assembler, fence);

	return job && job->job.ring == ring;
}

static void on_dependency(struct gpu_assembler *assembler, const struct trace_gpu *gpu)
{
	struct gpu_dependency added = { { gpu->on_context, gpu->on_seqno },
					gpu->flags & TRACE_GPU_SIGNALLED };
	struct open_gpu_job *job = open_job(assembler, gpu);

	/*
	 * The kernel tells of it at submit, and again when the job is held up. For a job on the
	 * same ring it then waits only until that has been run, which is a fence of the context
	 * before.
	 */
	vec_foreach(dependency, &job->dependencies)
		if (dependency->fence.seqno == added.fence.seqno &&
		    (dependency->fence.context == added.fence.context ||
		     (dependency->fence.context == added.fence.context + 1 &&
		      is_on_ring(assembler, dependency->fence, job->job.ring))))
			return;
	if (job->job.dependency_count++ < GPU_MAX_DEPENDENCIES)
		vec_push(&job->dependencies, added);
}

static void on_run(struct gpu_assembler *assembler, const struct trace_gpu *gpu)
{
	struct gpu_job *job = &open_job(assembler, gpu)->job;

	job->run_ns = assembler->now_ns;
	if (gpu->pasid && job->thread)
		recent_set(&assembler->pasids, gpu->pasid, job->thread);
}

static void complete(struct gpu_assembler *assembler, struct open_gpu_job *job, bool on_ring)
{
	struct ring *ring = ring_of(job);

	if (job->job.done_ns)
		return;
	job->job.done_ns = assembler->now_ns;
	if (job->job.run_ns && on_ring)
		job->job.start_ns = MAX(job->job.run_ns, ring->done_ns);
	if (on_ring) {
		ring->done_ns = assembler->now_ns;
		ring->done_run_ns = job->job.run_ns;
	}
	job->is_settling = true;
	TAILQ_INSERT_TAIL(&assembler->settling, job, settling_link);
}

/* One that has a waiter stays until that wakes. */
static void emit_settled(struct gpu_assembler *assembler, uint64_t done_by_ns)
{
	struct open_gpu_job *job;

	while ((job = TAILQ_FIRST(&assembler->settling)) && job->job.done_ns <= done_by_ns) {
		TAILQ_REMOVE(&assembler->settling, job, settling_link);
		job->is_settling = false;
		if (!job->waiters)
			emit_job(assembler, job);
	}
}

static void on_signal(struct gpu_assembler *assembler, const struct trace_gpu *gpu)
{
	bool done = gpu->what == TRACE_GPU_DONE;
	struct open_gpu_job *job =
		done ? open_job(assembler, gpu) : find_job(assembler, fence_of(gpu));
	uint64_t key = key_of(fence_of(gpu));

	if (!recent_get(&assembler->signals, key))
		recent_set(&assembler->signals, key, assembler->now_ns);
	if (!job)
		return;
	job->job.error = gpu->error ?: job->job.error;
	job->job.skipped |= !job->job.done_ns && gpu->flags & TRACE_GPU_SKIPPED;
	/* A job that is cancelled signals without having been on the ring. */
	complete(assembler, job, (done || job->job.run_ns) && !job->job.skipped);
}

static void end_wait(struct gpu_assembler *assembler, struct wait *wait, bool woke)
{
	struct open_gpu_job *job = wait->holds_job ? find_job(assembler, wait->wait.fence) : NULL;

	wait->wait.end_ns = assembler->now_ns;
	wait->wait.unfinished = !woke;
	if (assembler->sink.wait)
		assembler->sink.wait(assembler->sink.context, &wait->wait);
	if (job && job->waiters)
		job->waiters--;
	if (job && job->job.done_ns && (woke || !job->waiters)) {
		job->job.retired_ns = woke ? assembler->now_ns : 0;
		emit_job(assembler, job);
	}
	free(wait);
}

static void on_wait(struct gpu_assembler *assembler, const struct trace_event *event)
{
	struct wait *wait = idmap_get_pointer(&assembler->waits, event->thread);
	struct gpu_fence fence = fence_of(&event->gpu);
	bool begins = event->gpu.what == TRACE_GPU_WAIT_BEGIN;
	struct open_gpu_job *job;

	if (wait) {
		idmap_remove(&assembler->waits, event->thread);
		end_wait(assembler, wait, !begins && key_of(fence) == key_of(wait->wait.fence));
	}
	if (!begins)
		return;

	job = find_job(assembler, fence);
	wait = xcalloc(1, sizeof(*wait));
	wait->wait = (struct gpu_wait){ .fence = fence,
					.thread = event->thread,
					.stack = event->gpu.stack,
					.begin_ns = assembler->now_ns };
	wait->holds_job = job && !job->job.done_ns;
	if (wait->holds_job)
		job->waiters++;
	idmap_set_pointer(&assembler->waits, event->thread, wait);
}

/* A wait in poll() is only now known to have been one. */
static void on_wake(struct gpu_assembler *assembler, const struct trace_event *event)
{
	struct wait *wait = idmap_get_pointer(&assembler->waits, event->thread);
	struct open_gpu_job *job;

	if (wait && (wait->wait.fence.context || event->gpu.stack))
		end_wait(assembler, TAKE(wait), false);
	if (!wait) {
		wait = xcalloc(1, sizeof(*wait));
		wait->wait = (struct gpu_wait){
			.thread = event->thread,
			.stack = event->gpu.stack,
			.begin_ns =
				assembler->now_ns - MIN(event->gpu.duration_ns, assembler->now_ns),
		};
		idmap_set_pointer(&assembler->waits, event->thread, wait);
	}
	job = find_job(assembler, fence_of(&event->gpu));
	wait->wait.fence = fence_of(&event->gpu);
	wait->holds_job = job != NULL;
	if (job)
		job->waiters++;
}

static void blame(struct gpu_assembler *assembler, struct trace_event *event)
{
	uint64_t key = key_of(fence_of(&event->gpu)), culprit;

	if (event->gpu.what == TRACE_GPU_HANG) {
		struct gpu_job *job = &open_job(assembler, &event->gpu)->job;

		job->hung = true;
		recent_set(&assembler->culprits, key, idmap_pair(job->thread, job->stack));
	}
	culprit = recent_get(&assembler->culprits, key);
	event->thread = culprit >> 32;
	event->gpu.stack = (uint32_t)culprit;
}

static void pass_on(struct gpu_assembler *assembler, struct trace_event event)
{
	const struct gpu_ring *ring = NULL;

	if (event.gpu.what == TRACE_GPU_FAULT && !event.thread)
		event.thread = recent_get(&assembler->pasids, event.gpu.pasid);
	if (event.gpu.what == TRACE_GPU_HANG || event.gpu.what == TRACE_GPU_RESET)
		blame(assembler, &event);
	if (event.gpu.what == TRACE_GPU_FLUSH)
		ring = &find_ring(assembler, event.gpu.device, event.gpu.ring)->named;
	if (assembler->sink.event)
		assembler->sink.event(assembler->sink.context, &event, ring);
}

void gpu_assembler_add(struct gpu_assembler *assembler, const struct trace_event *event)
{
	if (event->kind != TRACE_GPU)
		return;
	/* A straggler counts as happening now, so that no duration is negative. */
	assembler->now_ns = MAX(assembler->now_ns, event->time_ns);
	emit_settled(assembler, assembler->now_ns - MIN(GPU_SETTLING_NS, assembler->now_ns));

	switch (event->gpu.what) {
	case TRACE_GPU_SUBMIT:
		on_submit(assembler, event);
		break;
	case TRACE_GPU_DEPENDENCY:
		on_dependency(assembler, &event->gpu);
		break;
	case TRACE_GPU_RUN:
		on_run(assembler, &event->gpu);
		break;
	case TRACE_GPU_DONE:
	case TRACE_GPU_SIGNAL:
		on_signal(assembler, &event->gpu);
		break;
	case TRACE_GPU_WAIT_BEGIN:
	case TRACE_GPU_WAIT_END:
		on_wait(assembler, event);
		break;
	case TRACE_GPU_WAKE:
		on_wake(assembler, event);
		break;
	case TRACE_GPU_HANG:
	case TRACE_GPU_RESET:
	case TRACE_GPU_PAGE_FAULT:
	case TRACE_GPU_MIGRATION:
	case TRACE_GPU_EVICTION:
	case TRACE_GPU_MOVE:
	case TRACE_GPU_FLUSH:
	case TRACE_GPU_FAULT:
		pass_on(assembler, *event);
		break;
	default: /* from a later version */
		break;
	}
}

/*
 * Of the unfinished jobs on a ring, the first that was run is executing. One that a later job has
 * overtaken is not: its end was lost.
 */
static void start_executing_jobs(struct gpu_assembler *assembler)
{
	AUTO_FREE struct open_gpu_job **first = xcalloc(assembler->rings.count + 1, sizeof(*first));
	struct open_gpu_job *job;

	TAILQ_FOREACH(job, &assembler->by_age, link) {
		struct open_gpu_job **slot = &first[job->job.ring->index];

		if (!job->job.done_ns && job->job.run_ns > ring_of(job)->done_run_ns &&
		    (!*slot || job->job.run_ns < (*slot)->job.run_ns))
			*slot = job;
	}
	for (size_t i = 0; i < assembler->rings.count; i++)
		if (first[i])
			first[i]->job.start_ns =
				MAX(first[i]->job.run_ns, ring_of(first[i])->done_ns);
}

void gpu_assembler_finish(struct gpu_assembler *assembler, uint64_t end_ns)
{
	assembler->now_ns = MAX(assembler->now_ns, end_ns);
	idmap_foreach(entry, &assembler->waits)
		end_wait(assembler, entry->pointer, false);
	idmap_clear(&assembler->waits);
	emit_settled(assembler, UINT64_MAX);
	start_executing_jobs(assembler);
	while (!TAILQ_EMPTY(&assembler->by_age))
		emit_job(assembler, TAILQ_FIRST(&assembler->by_age));

	assembler->now_ns = EARLIEST_NS;
	vec_foreach(ring, &assembler->rings)
		(*ring)->done_ns = (*ring)->done_run_ns = 0;
	recent_clear(&assembler->signals);
	recent_clear(&assembler->pasids);
	recent_clear(&assembler->culprits);
}

struct gpu_assembler *gpu_assembler_new(const struct gpu_sink *sink)
{
	struct gpu_assembler *assembler = xcalloc(1, sizeof(*assembler));

	assembler->sink = *sink;
	assembler->now_ns = EARLIEST_NS;
	TAILQ_INIT(&assembler->by_age);
	TAILQ_INIT(&assembler->settling);
	return assembler;
}

void gpu_assembler_free(struct gpu_assembler *assembler)
{
	if (!assembler)
		return;
	while (!TAILQ_EMPTY(&assembler->by_age))
		drop_job(assembler, TAILQ_FIRST(&assembler->by_age));
	idmap_foreach(entry, &assembler->waits)
		free(entry->pointer);
	vec_foreach(ring, &assembler->rings)
		free(*ring);
	vec_free(&assembler->rings);
	intern_clear(&assembler->ring_names);
	idmap_clear(&assembler->jobs);
	idmap_clear(&assembler->waits);
	recent_clear(&assembler->signals);
	recent_clear(&assembler->pasids);
	recent_clear(&assembler->culprits);
	free(assembler);
}

const char *gpu_job_gap(const struct gpu_job *job)
{
	if (!job->submit_ns)
		return job->done_ns ? "began earlier" : "began earlier, unfinished";
	if (!job->done_ns)
		return "unfinished";
	if (job->on_user_queue)
		return "user-mode queue, no start";
	return job->run_ns ? NULL : "not seen to run";
}

const char *gpu_job_failure(const struct gpu_job *job)
{
	if (job->hung)
		return "hung";
	if (job->skipped)
		return "skipped";
	if (job->error == ECANCELED || job->error == ESRCH)
		return "cancelled";
	return job->error ? "failed" : NULL;
}
