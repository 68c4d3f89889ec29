/* The report of GPU mode: how busy the rings were, what was late, and what else the driver did. */
#include "base/text.h"
#include "base/units.h"
#include "ctl/modes/gpu/gpu.h"

#include <inttypes.h>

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

static void add_move(const struct gpu_move_summary *move, struct json_object *item)
{
	json_add_text(item, "from", gpu_domain_name(move->from));
	json_add_text(item, "to", gpu_domain_name(move->to));
	json_add_number(item, "count", move->count);
	json_add_number(item, "bytes", move->bytes);
}

static void add_fault(const struct source *source, const struct trace_event *event,
		      struct json_object *item)
{
	const struct trace_gpu *fault = &event->gpu;
	bool has_address = !(fault->flags & TRACE_GPU_FAULT_NO_ADDRESS);

	json_add_number(item, "time_ns", event->time_ns);
	json_add(item, "address", has_address ? json_object_new_uint64(fault->value) : NULL);
	json_add_bool(item, "write", fault->flags & TRACE_GPU_FAULT_WRITE);
	json_add_bool(item, "retry", fault->flags & TRACE_GPU_FAULT_RETRY);
	json_add_number(item, "vmid", fault->vmid);
	json_add_number(item, "pasid", fault->pasid);
	gpu_thread_json(source, event->thread, item);
}

static void add_sensor(const struct gpu_sensor_summary *sensor, struct json_object *item)
{
	json_add_text(item, "name", sensor->name);
	json_add_text(item, "unit", sensor->unit);
	json_add_signed(item, "min", sensor->min);
	json_add_real(item, "mean", sensor->sum / sensor->readings);
	json_add_signed(item, "max", sensor->max);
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
	list = json_add_array(json, "moves");
	vec_foreach(move, &summary->moves)
		add_move(move, json_add_object(list, NULL));
	json_add_number(json, "fault_count", summary->fault_count);
	list = json_add_array(json, "faults");
	vec_foreach(fault, &summary->faults)
		add_fault(summary->source, fault, json_add_object(list, NULL));
	list = json_add_array(json, "sensors");
	vec_foreach(sensor, &summary->sensors)
		add_sensor(sensor, json_add_object(list, NULL));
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

static void time_cell(struct table *table, const struct gpu_summary *summary, uint64_t time_ns)
{
	table_duration(table, true, trace_since_start(summary->source->reader, time_ns));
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
		time_cell(&table, summary, job->submit_ns);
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

static void print_moves(const struct gpu_summary *summary)
{
	AUTO_TABLE struct table table = { 0 };

	table_number_columns(&table, "Size", "Moves");
	table_column(&table, "From", COLUMN_FIXED);
	table_column(&table, "To", COLUMN_FIXED);
	vec_foreach(move, &summary->moves) {
		table_cell(&table, "%s", size_text(move->bytes).text);
		table_cell(&table, "%s", count_text(move->count).text);
		table_cell(&table, "%s", gpu_domain_name(move->from));
		table_cell(&table, "%s", gpu_domain_name(move->to));
	}
	report_table("Buffers moved", &table);
}

static void print_faults(const struct gpu_summary *summary, uint64_t top)
{
	const struct trace_reader *reader = summary->source->reader;
	size_t shown = MIN(summary->faults.count, top);
	AUTO_TABLE struct table table = { 0 };

	table_number_columns(&table, "At", "Address", "Access", "VMID", "PASID");
	table_column(&table, "Process", COLUMN_TEXT);
	for (const struct trace_event *event = summary->faults.items;
	     shown && event < summary->faults.items + shown; event++) {
		const struct trace_process *process =
			trace_process(reader, trace_thread(reader, event->thread)->process);
		const struct trace_gpu *fault = &event->gpu;

		time_cell(&table, summary, event->time_ns);
		if (fault->flags & TRACE_GPU_FAULT_NO_ADDRESS) {
			table_cell(&table, "-");
			table_cell(&table, "-");
		} else {
			table_cell(&table, "0x%" PRIx64, fault->value);
			table_cell(&table, "%s%s",
				   fault->flags & TRACE_GPU_FAULT_WRITE ? "write" : "read",
				   fault->flags & TRACE_GPU_FAULT_RETRY ? ", retried" : "");
		}
		table_cell(&table, "%u", fault->vmid);
		table_cell(&table, "%u", fault->pasid);
		if (event->thread)
			table_cell(&table, "%s %u", process->name, process->pid);
		else
			table_cell(&table, "-");
	}
	report_table("Faults", &table);
	if (shown < summary->fault_count)
		printf("... and %s more faults\n", count_text(summary->fault_count - shown).text);
}

static void reading_cell(struct table *table, const struct gpu_sensor_summary *sensor, double value)
{
	if (streq(sensor->unit, "bytes") && value >= 0)
		table_cell(table, "%s", size_text(value).text);
	else if (streq(sensor->unit, "mW"))
		table_cell(table, "%.1f W", value / 1000);
	else
		table_cell(table, "%.0f %s", value, sensor->unit);
}

static void print_sensors(const struct gpu_summary *summary)
{
	AUTO_TABLE struct table table = { 0 };

	table_number_columns(&table, "Min", "Mean", "Max");
	table_column(&table, "Sensor", COLUMN_TEXT);
	vec_foreach(sensor, &summary->sensors) {
		reading_cell(&table, sensor, sensor->min);
		reading_cell(&table, sensor, sensor->sum / sensor->readings);
		reading_cell(&table, sensor, sensor->max);
		table_cell(&table, "%s", sensor->name);
	}
	report_table("Sensors", &table);
}

static void print_summary(const struct gpu_summary *summary, uint64_t top)
{
	report_heading("GPU", "%s jobs in %s, %s of them seen only in part",
		       count_text(summary->jobs).text,
		       duration_text(source_span(summary->source).duration_ns).text,
		       count_text(summary->incomplete_jobs).text);
	if (summary->rings.count)
		print_rings(summary);
	else
		report_nothing(summary->source, &gpu_profile);
	if (summary->jobs > summary->incomplete_jobs) {
		puts("\nMean times");
		gpu_print_caller_times(summary, top);
	}
	print_slowest(summary, top == UINT64_MAX ? top : MIN(top, SLOWEST_ROWS));
	print_waits(summary, top);
	print_moves(summary);
	print_faults(summary, top);
	print_sensors(summary);
}

int report_gpu(struct source *source, const struct report_options *options,
	       struct json_object *json, struct error *error)
{
	CLEANUP(gpu_summary_clear)
	struct gpu_summary summary = { .source = source, .lines = options->lines };
	int r = gpu_summary_build(&summary, error);

	if (r < 0)
		return r;
	if (json)
		add_summary(&summary, options->top, json);
	else
		print_summary(&summary, options->top);
	return 0;
}
