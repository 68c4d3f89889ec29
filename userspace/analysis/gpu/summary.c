#include "analysis/gpu/summary.h"

#include "base/alloc.h"
#include "base/text.h"

static struct gpu_caller_summary *find_caller(struct gpu_summary *summary, uint32_t thread,
					      uint32_t stack)
{
	uint32_t id = gpu_caller_id(summary->source, thread, stack, summary->lines,
				    &summary->caller_names, &summary->caller_by_stack);

	vec_extend(&summary->callers, id);
	summary->callers.items[id - 1].name = intern_data(&summary->caller_names, id);
	return &summary->callers.items[id - 1];
}

static struct gpu_ring_summary *find_ring(struct gpu_summary *summary, const struct gpu_ring *ring)
{
	struct gpu_ring_summary *found = idmap_get_pointer(&summary->ring_by_index, ring->index);

	if (found)
		return found;
	found = xcalloc(1, sizeof(*found));
	found->ring = (struct gpu_ring){ intern_keep(&summary->texts, ring->device),
					 intern_keep(&summary->texts, ring->name), ring->index };
	idmap_set_pointer(&summary->ring_by_index, ring->index, found);
	vec_push(&summary->rings, found);
	return found;
}

static void add_duration(struct call_sum *durations, uint64_t ns)
{
	call_sum_add_call(durations, &(struct trace_call){ .duration_ns = ns });
}

static void add_times(struct gpu_times *times, const struct gpu_job *job)
{
	times->executions++;
	times->queued_ns += job->start_ns - job->submit_ns;
	times->ready_ns += job->start_ns - job->ready_ns;
	times->executing_ns += job->done_ns - job->start_ns;
	if (job->retired_ns) {
		times->retired++;
		times->retiring_ns += job->retired_ns - job->done_ns;
	}
}

static int compare_latencies(const void *left, const void *right)
{
	const struct gpu_job *a = left, *b = right;

	return COMPARE(gpu_job_latency_ns(b), gpu_job_latency_ns(a))
		       ?: COMPARE(a->first_ns, b->first_ns);
}

static void trim_slowest(struct gpu_summary *summary)
{
	vec_sort(&summary->slowest, compare_latencies);
	summary->slowest.count = MIN(summary->slowest.count, GPU_MAX_SLOWEST);
}

static void add_job(void *context, const struct gpu_job *read)
{
	struct gpu_summary *summary = context;
	struct gpu_ring_summary *ring = find_ring(summary, read->ring);
	uint64_t busy_ns = gpu_busy_in_window(summary->source, read);
	struct gpu_job job = *read;

	job.ring = &ring->ring;
	if (summary->visit)
		summary->visit(summary->context, &job);
	summary->jobs++;
	ring->jobs++;
	ring->busy_ns += busy_ns;
	ring->others_busy_ns += job.thread ? 0 : busy_ns;
	summary->incomplete_jobs += gpu_job_gap(&job) != NULL;
	job.dependencies = NULL;
	job.named_dependencies = 0;
	if (gpu_job_failure(&job)) {
		if (summary->failed_jobs++ < GPU_MAX_FAILED)
			vec_push(&summary->failed, job);
		return;
	}
	if (!gpu_job_gap(&job)) {
		summary->whole_jobs++;
		add_times(&ring->times, &job);
		add_times(&find_caller(summary, job.thread, job.stack)->times, &job);
		add_duration(&ring->queued, job.start_ns - job.submit_ns);
		add_duration(&ring->executing, job.done_ns - job.start_ns);
		add_duration(&ring->latency, gpu_job_latency_ns(&job));
	}

	if (!job.submit_ns)
		return;
	vec_push(&summary->slowest, job);
	if (summary->slowest.count >= 2 * GPU_MAX_SLOWEST)
		trim_slowest(summary);
}

static void add_wait(void *context, const struct gpu_wait *wait)
{
	struct gpu_caller_summary *caller = find_caller(context, wait->thread, wait->stack);

	caller->waits++;
	caller->waited_ns += wait->end_ns - wait->begin_ns;
	caller->longest_wait_ns = MAX(caller->longest_wait_ns, wait->end_ns - wait->begin_ns);
}

static void add_event(void *context, const struct trace_event *event, const struct gpu_ring *ring)
{
	struct gpu_summary *summary = context;

	if (event->kind == TRACE_GPU && event->gpu.what == TRACE_GPU_FLUSH)
		find_ring(summary, ring)->flushes++;
	else
		gpu_driver_summary_add(&summary->driver, summary->source->reader, event);
}

static void add_dispatch(void *context, const struct gpu_dispatch *dispatch)
{
	struct gpu_summary *summary = context;
	uint64_t start_ns = dispatch->start_ns, end_ns = dispatch->end_ns;

	if (summary->visit_dispatch)
		summary->visit_dispatch(summary->context, dispatch);
	/* One that was only queued in the window belongs to a later one. */
	if (!dispatch->start_ns || source_clip(summary->source, &start_ns, &end_ns))
		gpu_kernels_add(&summary->kernels, summary->source->reader, dispatch);
	if (!summary->idle || dispatch->is_in_batch)
		return;
	if (dispatch->start_ns) {
		gpu_idle_add_busy(summary->idle, dispatch->start_ns, dispatch->end_ns, dispatch);
		return;
	}
	gpu_idle_add_busy(summary->idle, dispatch->launch_ns, dispatch->launch_ns, dispatch);
	gpu_idle_add_busy(summary->idle, dispatch->launch_ns, dispatch->last_ns, NULL);
}

static void add_batch(void *context, const struct gpu_batch *batch)
{
	struct gpu_summary *summary = context;

	if (summary->visit_batch)
		summary->visit_batch(summary->context, batch);
	summary->kernels.batches++;
	summary->kernels.batch_ns += batch->end_ns - batch->start_ns;
	if (summary->idle)
		gpu_idle_add_busy(summary->idle, batch->start_ns, batch->end_ns, batch->dispatches);
}

static void add_unwatched(void *context, uint64_t start_ns, uint64_t end_ns)
{
	struct gpu_summary *summary = context;

	if (summary->idle)
		gpu_idle_add_busy(summary->idle, start_ns, end_ns, NULL);
}

static int compare_rings(const void *left, const void *right)
{
	const struct gpu_ring *a = &(*(struct gpu_ring_summary *const *)left)->ring;
	const struct gpu_ring *b = &(*(struct gpu_ring_summary *const *)right)->ring;

	return strcmp(a->device, b->device) ?: strverscmp(a->name, b->name);
}

static int compare_callers(const void *left, const void *right)
{
	const struct gpu_caller_summary *a = left, *b = right;

	return COMPARE(b->times.executing_ns, a->times.executing_ns) ?:
	       COMPARE(b->waited_ns, a->waited_ns) ?: strcmp(a->name, b->name);
}

int gpu_summary_build(struct gpu_summary *summary, struct error *error)
{
	int r = gpu_read(summary->source,
			 &(struct gpu_sink){ add_job, add_wait, add_event, summary, add_dispatch,
					     add_batch, add_unwatched },
			 error);

	if (r < 0)
		return r;
	vec_sort(&summary->rings, compare_rings);
	vec_sort(&summary->callers, compare_callers);
	gpu_driver_summary_sort(&summary->driver);
	trim_slowest(summary);
	return 0;
}

void gpu_summary_clear(struct gpu_summary *summary)
{
	vec_foreach(ring, &summary->rings) {
		call_sum_clear(&(*ring)->queued);
		call_sum_clear(&(*ring)->executing);
		call_sum_clear(&(*ring)->latency);
		free(*ring);
	}
	vec_free(&summary->rings);
	vec_free(&summary->callers);
	vec_free(&summary->slowest);
	vec_free(&summary->failed);
	gpu_kernels_clear(&summary->kernels);
	gpu_driver_summary_clear(&summary->driver);
	idmap_clear(&summary->ring_by_index);
	idmap_clear(&summary->caller_by_stack);
	intern_clear(&summary->caller_names);
	intern_clear(&summary->texts);
}
