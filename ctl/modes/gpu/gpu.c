#include "ctl/modes/gpu/gpu.h"

#include "base/text.h"
#include "base/units.h"
#include "export/stack_json.h"

void gpu_add_known(struct json_object *item, const char *key, uint64_t number)
{
	json_add(item, key, number ? json_object_new_uint64(number) : NULL);
}

void gpu_thread_json(const struct source *source, uint32_t id, struct json_object *item)
{
	const struct trace_thread *thread = trace_thread(source->reader, id);
	uint32_t pid = trace_process(source->reader, thread->process)->pid;

	gpu_add_known(item, "pid", pid);
	gpu_add_known(item, "tid", thread->tid);
}

static void add_stack(struct source *source, uint32_t stack, struct json_object *list)
{
	if (trace_stack(source->reader, stack)->partial)
		json_add_text(list, NULL, "[partial]");
	stack_json_add(list, source, stack);
}

void gpu_caller_json(struct source *source, uint32_t thread, uint32_t stack,
		     struct json_object *item)
{
	struct gpu_caller caller = gpu_caller(source, thread, stack);

	gpu_thread_json(source, thread, item);
	json_add_text(item, "function", thread ? caller.name : NULL);
	json_add_text(item, "file", caller.line ? caller.file : NULL);
	gpu_add_known(item, "line", caller.line);
	add_stack(source, stack, json_add_array(item, "stack"));
}

static const char *error_name(uint32_t error)
{
	return error ? strerrorname_np((int)error) ?: "unknown error" : NULL;
}

struct gpu_failure_text gpu_failure_text(const struct gpu_job *job)
{
	struct gpu_failure_text failure;

	snprintf(failure.text, sizeof(failure.text), "%s%s%s", gpu_job_failure(job),
		 job->error ? ", " : "", error_name(job->error) ?: "");
	return failure;
}

void gpu_time_cell(struct table *table, const struct gpu_summary *summary, uint64_t time_ns)
{
	table_duration(table, true, trace_since_start(summary->source->reader, time_ns));
}

static void add_fence(struct json_object *item, struct gpu_fence fence)
{
	json_add_number(item, "context", fence.context);
	json_add_number(item, "seqno", fence.seqno);
}

struct json_object *gpu_job_json(struct source *source, const struct gpu_job *job,
				 struct json_object *list)
{
	struct json_object *item = json_add_object(list, NULL);

	json_add_text(item, "device", job->ring->device);
	json_add_text(item, "ring", job->ring->name);
	add_fence(item, job->fence);
	gpu_caller_json(source, job->thread, job->stack, item);
	gpu_add_known(item, "submit_ns", job->submit_ns);
	gpu_add_known(item, "ready_ns", job->ready_ns);
	gpu_add_known(item, "run_ns", job->run_ns);
	gpu_add_known(item, "start_ns", job->start_ns);
	gpu_add_known(item, "done_ns", job->done_ns);
	gpu_add_known(item, "retired_ns", job->retired_ns);
	json_add_text(item, "gap", gpu_job_gap(job));
	json_add_text(item, "failure", gpu_job_failure(job));
	json_add_text(item, "error", error_name(job->error));
	json_add_number(item, "dependency_count", job->dependency_count);
	if (job->named_dependencies || !job->dependency_count) {
		struct json_object *dependencies = json_add_array(item, "dependencies");

		for (uint32_t i = 0; i < job->named_dependencies; i++)
			add_fence(json_add_object(dependencies, NULL), job->dependencies[i].fence);
	}
	return item;
}

static void add_mean(struct json_object *item, const char *key, uint64_t sum, uint64_t count)
{
	json_add(item, key, count ? json_object_new_uint64(sum / count) : NULL);
}

void gpu_times_json(const struct gpu_times *times, struct json_object *item)
{
	json_add_number(item, "executions", times->executions);
	add_mean(item, "mean_queued_ns", times->queued_ns, times->executions);
	add_mean(item, "mean_ready_ns", times->ready_ns, times->executions);
	add_mean(item, "mean_executing_ns", times->executing_ns, times->executions);
	add_mean(item, "mean_retiring_ns", times->retiring_ns, times->retired);
}

void gpu_callers_json(const struct gpu_summary *summary, uint64_t top, struct json_object *json)
{
	struct json_object *list = json_add_array(json, "functions");

	for (size_t i = 0; i < MIN(summary->callers.count, top); i++) {
		const struct gpu_caller_summary *caller = &summary->callers.items[i];
		struct json_object *item;

		if (!caller->times.executions)
			continue;
		item = json_add_object(list, NULL);
		json_add_text(item, "name", caller->name);
		json_add_number(item, "executing_ns", caller->times.executing_ns);
		gpu_times_json(&caller->times, item);
	}
}

void gpu_ring_cell(struct table *table, const struct gpu_summary *summary,
		   const struct gpu_ring *ring)
{
	struct gpu_ring_summary *const *sorted = summary->rings.items;

	if (streq(sorted[0]->ring.device, sorted[summary->rings.count - 1]->ring.device))
		table_cell(table, "%s", ring->name);
	else
		table_cell(table, "%s %s", ring->device, ring->name);
}

static void add_time_columns(struct table *table)
{
	table_number_columns(table, "Executions", "Queued", "Ready", "Executing", "Retiring");
}

static void add_wait_cell(struct table *table, uint64_t sum, uint64_t count, uint64_t executing_ns)
{
	uint64_t mean = count ? sum / count : 0;

	table_duration(table, count, mean);
	if (mean && mean >= executing_ns)
		table_style(table, STYLE_RED);
	else if (mean && mean >= executing_ns - mean)
		table_style(table, STYLE_YELLOW);
}

static void add_time_cells(struct table *table, const struct gpu_times *times)
{
	uint64_t executing_ns = times->executing_ns / times->executions;

	table_cell(table, "%s", count_text(times->executions).text);
	add_wait_cell(table, times->queued_ns, times->executions, executing_ns);
	add_wait_cell(table, times->ready_ns, times->executions, executing_ns);
	table_cell(table, "%s", duration_text(executing_ns).text);
	add_wait_cell(table, times->retiring_ns, times->retired, executing_ns);
}

void gpu_print_ring_times(const struct gpu_summary *summary)
{
	AUTO_TABLE struct table table = { 0 };

	add_time_columns(&table);
	table_column(&table, "Ring", COLUMN_TEXT);
	vec_foreach(ring, &summary->rings) {
		if (!(*ring)->times.executions)
			continue;
		add_time_cells(&table, &(*ring)->times);
		gpu_ring_cell(&table, summary, &(*ring)->ring);
	}
	table_print(&table, stdout);
}

void gpu_print_caller_times(const struct gpu_summary *summary, uint64_t top)
{
	AUTO_TABLE struct table table = { 0 };
	size_t count = 0;

	add_time_columns(&table);
	table_column(&table, "Submitted by", COLUMN_SYMBOL);
	vec_foreach(caller, &summary->callers) {
		if (!caller->times.executions || count++ >= top)
			continue;
		add_time_cells(&table, &caller->times);
		table_cell(&table, "%s", caller->name);
	}
	table_print(&table, stdout);
	report_omitted(top, count, "functions");
}

perfetto_part perfetto_write_gpu;

const struct mode_views gpu_views = {
	.profile = &gpu_profile,
	.report = report_gpu,
	.breakdown = &gpu_breakdown,
	.has_lines = true,
	.timeline = timeline_gpu,
	.perfetto = perfetto_write_gpu,
	/* The fences of two hosts have the same numbers. */
	.copy = &(const struct copy_rules){ .needs_one_host = true },
	.device = "GPU",
	.first_command = "timeline",
};
