#include "analysis/gpu/summary.h"

#include "base/alloc.h"
#include "base/text.h"

static struct gpu_caller_summary *find_caller(struct gpu_summary *summary, uint32_t thread,
					      uint32_t stack)
{
	uint64_t key = idmap_pair(thread, stack);
	uint32_t id = idmap_get(&summary->caller_by_stack, key);

	if (!id) {
		struct gpu_caller caller = gpu_caller(summary->source, thread, stack);
		AUTO_FREE char *name =
			summary->lines ? gpu_caller_text(caller) : xstrdup(caller.name);

		id = intern_string(&summary->caller_names, name);
		idmap_set(&summary->caller_by_stack, key, id);
		vec_extend(&summary->callers, id);
		summary->callers.items[id - 1].name = intern_data(&summary->caller_names, id);
	}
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
	if (gpu_job_gap(&job)) {
		summary->incomplete_jobs++;
	} else {
		add_times(&ring->times, &job);
		add_times(&find_caller(summary, job.thread, job.stack)->times, &job);
		add_duration(&ring->queued, job.start_ns - job.submit_ns);
		add_duration(&ring->executing, job.done_ns - job.start_ns);
		add_duration(&ring->latency, gpu_job_latency_ns(&job));
	}

	if (!job.submit_ns)
		return;
	job.dependencies = NULL;
	job.named_dependencies = 0;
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

static void add_move(struct gpu_summary *summary, const struct trace_gpu *gpu)
{
	struct gpu_move_summary added = { MIN(gpu->from_domain, GPU_DOMAINS - 1),
					  MIN(gpu->to_domain, GPU_DOMAINS - 1), 1, gpu->value };

	vec_foreach(move, &summary->moves) {
		if (move->from == added.from && move->to == added.to) {
			move->count++;
			move->bytes += added.bytes;
			return;
		}
	}
	vec_push(&summary->moves, added);
}

static void add_reading(struct gpu_summary *summary, const struct trace_counter *counter)
{
	const char *name = text_after(counter->name, TRACE_GPU_COUNTER_PREFIX);
	uint32_t number = intern_find(&summary->sensor_names, name, strlen(name));
	struct gpu_sensor_summary *sensor;

	if (!number) {
		if (summary->sensors.count >= GPU_MAX_SENSORS)
			return;
		vec_push(&summary->sensors, { .name = intern_keep(&summary->sensor_names, name),
					      .unit = intern_keep(&summary->texts, counter->unit),
					      .min = INT64_MAX,
					      .max = INT64_MIN });
		number = summary->sensors.count;
	}
	sensor = &summary->sensors.items[number - 1];
	sensor->readings++;
	sensor->sum += counter->value;
	sensor->min = MIN(sensor->min, counter->value);
	sensor->max = MAX(sensor->max, counter->value);
}

static void add_event(void *context, const struct trace_event *event, const struct gpu_ring *ring)
{
	struct gpu_summary *summary = context;

	if (event->kind == TRACE_COUNTER)
		add_reading(summary, &event->counter);
	else if (event->gpu.what == TRACE_GPU_MOVE)
		add_move(summary, &event->gpu);
	else if (event->gpu.what == TRACE_GPU_FLUSH)
		find_ring(summary, ring)->flushes++;
	else if (summary->fault_count++ < GPU_MAX_FAULTS)
		vec_push(&summary->faults, *event);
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

static int compare_moves(const void *left, const void *right)
{
	const struct gpu_move_summary *a = left, *b = right;

	return COMPARE(b->bytes, a->bytes) ?: COMPARE(a->from, b->from) ?: COMPARE(a->to, b->to);
}

int gpu_summary_build(struct gpu_summary *summary, struct error *error)
{
	int r = gpu_read(summary->source,
			 &(struct gpu_sink){ add_job, add_wait, add_event, summary }, error);

	if (r < 0)
		return r;
	vec_sort(&summary->rings, compare_rings);
	vec_sort(&summary->callers, compare_callers);
	vec_sort(&summary->moves, compare_moves);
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
	vec_free(&summary->moves);
	vec_free(&summary->faults);
	vec_free(&summary->sensors);
	idmap_clear(&summary->ring_by_index);
	idmap_clear(&summary->caller_by_stack);
	intern_clear(&summary->caller_names);
	intern_clear(&summary->sensor_names);
	intern_clear(&summary->texts);
}
