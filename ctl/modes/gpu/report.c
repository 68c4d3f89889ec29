/* The report of GPU mode: how busy the rings were, and which jobs were late or failed. */
#include "base/alloc.h"
#include "base/text.h"
#include "base/units.h"
#include "ctl/modes/gpu/gpu.h"

#define SLOWEST_ROWS 10

typedef VEC(const struct gpu_caller_summary *) caller_list;

static int compare_waits(const void *left, const void *right)
{
	const struct gpu_caller_summary *const *a = left, *const *b = right;

	return COMPARE((*b)->waited_ns, (*a)->waited_ns) ?: strcmp((*a)->name, (*b)->name);
}

static caller_list find_waiters(const struct gpu_summary *summary)
{
	caller_list waiters = { 0 };

	vec_foreach(caller, &summary->callers)
		if (caller->waits)
			vec_push(&waiters, caller);
	vec_sort(&waiters, compare_waits);
	return waiters;
}

static double utilisation(const struct gpu_summary *summary, uint64_t busy_ns)
{
	return percent(busy_ns, source_span(summary->source).duration_ns);
}

/* JSON */

static void add_percentiles(struct json_object *parent, const char *key,
			    const struct call_sum *durations)
{
	struct json_object *item;

	if (!durations->timed) {
		json_add(parent, key, NULL);
		return;
	}
	item = json_add_object(parent, key);
	json_add_number(item, "median_ns", call_sum_quantile(durations, 0.5));
	json_add_number(item, "p90_ns", call_sum_quantile(durations, 0.9));
	json_add_number(item, "p99_ns", call_sum_quantile(durations, 0.99));
	json_add_number(item, "max_ns", durations->max_ns);
}

static void add_ring(const struct gpu_summary *summary, const struct gpu_ring_summary *ring,
		     struct json_object *item)
{
	json_add_text(item, "device", ring->ring.device);
	json_add_text(item, "name", ring->ring.name);
	json_add_number(item, "jobs", ring->jobs);
	json_add_number(item, "busy_ns", ring->busy_ns);
	json_add_number(item, "others_busy_ns", ring->others_busy_ns);
	json_add_real(item, "busy_percent", utilisation(summary, ring->busy_ns));
	json_add_number(item, "flushes", ring->flushes);
	gpu_times_json(&ring->times, item);
	add_percentiles(item, "queued", &ring->queued);
	add_percentiles(item, "executing", &ring->executing);
	add_percentiles(item, "latency", &ring->latency);
}

static void add_waits(const struct gpu_summary *summary, uint64_t top, struct json_object *list)
{
	AUTO_VEC caller_list waiters = find_waiters(summary);

	for (size_t i = 0; i < MIN(waiters.count, top); i++) {
		struct json_object *item = json_add_object(list, NULL);

		json_add_text(item, "name", waiters.items[i]->name);
		json_add_number(item, "count", waiters.items[i]->waits);
		json_add_number(item, "total_ns", waiters.items[i]->waited_ns);
		json_add_number(item, "max_ns", waiters.items[i]->longest_wait_ns);
	}
}

static void add_summary(const struct gpu_summary *summary, uint64_t top, struct json_object *json)
{
	struct json_object *list;

	json_add_number(json, "jobs", summary->jobs);
	json_add_number(json, "incomplete_jobs", summary->incomplete_jobs);
	list = json_add_array(json, "rings");
	vec_foreach(ring, &summary->rings)
		add_ring(summary, *ring, json_add_object(list, NULL));
	gpu_callers_json(summary, top, json);
	list = json_add_array(json, "slowest");
	for (size_t i = 0; i < MIN(summary->slowest.count, top); i++)
		gpu_job_json(summary->source, &summary->slowest.items[i], list);
	add_waits(summary, top, json_add_array(json, "waits"));
	json_add_number(json, "failed_jobs", summary->failed_jobs);
	list = json_add_array(json, "failed");
	for (size_t i = 0; i < MIN(summary->failed.count, top); i++)
		gpu_job_json(summary->source, &summary->failed.items[i], list);
	gpu_driver_json(summary, json);
}

/* Text */

static void print_rings(const struct gpu_summary *summary)
{
	AUTO_TABLE struct table table = { 0 };

	table_number_columns(&table, "Busy", "Others", "Jobs", "Flushes", "Median", "p90", "p99",
			     "Max");
	table_column(&table, "Ring", COLUMN_TEXT);
	vec_foreach(item, &summary->rings) {
		const struct gpu_ring_summary *ring = *item;
		const struct call_sum *latency = &ring->latency;

		table_share(&table, utilisation(summary, ring->busy_ns));
		table_cell(&table, "%.1f%%", utilisation(summary, ring->others_busy_ns));
		table_cell(&table, "%s", count_text(ring->jobs).text);
		table_cell(&table, "%s", count_text(ring->flushes).text);
		table_duration(&table, latency->timed, call_sum_quantile(latency, 0.5));
		table_duration(&table, latency->timed, call_sum_quantile(latency, 0.9));
		table_duration(&table, latency->timed, call_sum_quantile(latency, 0.99));
		table_duration(&table, latency->timed, latency->max_ns);
		gpu_ring_cell(&table, summary, &ring->ring);
	}
	puts("Utilisation, and latency from submit to done");
	table_print(&table, stdout);
}

static void print_slowest(const struct gpu_summary *summary, uint64_t top)
{
	AUTO_TABLE struct table table = { 0 };

	table_number_columns(&table, "Latency", "Dependency", "Ready", "Executing", "At");
	table_column(&table, "Ring", COLUMN_TEXT);
	table_column(&table, "Submitted by", COLUMN_SYMBOL);
	for (size_t i = 0; i < MIN(summary->slowest.count, top); i++) {
		const struct gpu_job *job = &summary->slowest.items[i];
		AUTO_FREE char *caller =
			gpu_caller_text(gpu_caller(summary->source, job->thread, job->stack));

		table_cell(&table, "%s%s", job->done_ns ? "" : ">",
			   duration_text(gpu_job_latency_ns(job)).text);
		table_duration(&table, job->ready_ns, job->ready_ns - job->submit_ns);
		table_duration(&table, job->start_ns, job->start_ns - job->ready_ns);
		table_duration(&table, job->start_ns, gpu_job_busy_ns(job));
		gpu_time_cell(&table, summary, job->submit_ns);
		gpu_ring_cell(&table, summary, job->ring);
		table_cell(&table, "%s", caller);
	}
	report_table("Slowest jobs", &table);
}

static void print_waits(const struct gpu_summary *summary, uint64_t top)
{
	AUTO_VEC caller_list waiters = find_waiters(summary);
	AUTO_TABLE struct table table = { 0 };

	table_number_columns(&table, "Total", "Waits", "Max");
	table_column(&table, "Function", COLUMN_SYMBOL);
	for (size_t i = 0; i < MIN(waiters.count, top); i++) {
		table_duration(&table, true, waiters.items[i]->waited_ns);
		table_cell(&table, "%s", count_text(waiters.items[i]->waits).text);
		table_duration(&table, true, waiters.items[i]->longest_wait_ns);
		table_cell(&table, "%s", waiters.items[i]->name);
	}
	report_table("Threads waiting on fences", &table);
	report_omitted(top, waiters.count, "functions");
}

static void print_failed(const struct gpu_summary *summary, uint64_t top)
{
	AUTO_TABLE struct table table = { 0 };

	table_number_columns(&table, "At");
	table_column(&table, "Outcome", COLUMN_FIXED);
	table_column(&table, "Ring", COLUMN_TEXT);
	table_column(&table, "Submitted by", COLUMN_SYMBOL);
	for (size_t i = 0; i < MIN(summary->failed.count, top); i++) {
		const struct gpu_job *job = &summary->failed.items[i];
		AUTO_FREE char *caller =
			gpu_caller_text(gpu_caller(summary->source, job->thread, job->stack));

		gpu_time_cell(&table, summary, job->first_ns);
		table_cell(&table, "%s", gpu_failure_text(job).text);
		gpu_ring_cell(&table, summary, job->ring);
		table_cell(&table, "%s", caller);
	}
	report_table("Jobs that failed, and are in no mean", &table);
	report_omitted(MIN(top, summary->failed.count), summary->failed_jobs, "jobs");
}

static void print_jobs(const struct gpu_summary *summary, uint64_t top)
{
	uint64_t rows = top == UINT64_MAX ? top : MIN(top, SLOWEST_ROWS);
	AUTO_FREE char *failed =
		summary->failed_jobs
			? xasprintf("; %s failed", count_text(summary->failed_jobs).text)
			: NULL;

	report_heading("GPU", "%s jobs in %s, %s of them seen only in part%s",
		       count_text(summary->jobs).text,
		       duration_text(source_span(summary->source).duration_ns).text,
		       count_text(summary->incomplete_jobs).text, failed ?: "");
	if (summary->rings.count)
		print_rings(summary);
	else
		report_nothing(summary->source, &gpu_profile);
	if (summary->whole_jobs) {
		puts("\nMean times");
		gpu_print_caller_times(summary, top);
	}
	print_slowest(summary, rows);
	print_failed(summary, rows);
}

static void print_summary(struct gpu_summary *summary, uint64_t top)
{
	report_gaps(summary->source);
	if (summary->kernels.dispatches)
		gpu_print_kernels(summary, top);
	if (summary->kernels.dispatches && summary->rings.count)
		putchar('\n');
	if (!summary->kernels.dispatches || summary->rings.count)
		print_jobs(summary, top);
	print_waits(summary, top);
	gpu_print_driver(summary, top);
}

int report_gpu(struct source *source, const struct report_options *options,
	       struct json_object *json, struct error *error)
{
	CLEANUP(gpu_idle_clear)
	struct gpu_idle idle = { .source = source, .lines = options->lines };
	CLEANUP(gpu_summary_clear)
	struct gpu_summary summary = { .source = source, .lines = options->lines, .idle = &idle };
	int r = gpu_summary_build(&summary, error) ?: gpu_idle_work_out(&idle, error);

	if (r < 0)
		return r;
	if (json) {
		add_summary(&summary, options->top, json);
		gpu_kernels_json(&summary, options->top, json);
	} else {
		print_summary(&summary, options->top);
	}
	return 0;
}
