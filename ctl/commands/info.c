/* tracectl info: what a trace holds, and how far it can be trusted. */
#include "analysis/identity.h"
#include "analysis/overview.h"
#include "analysis/profile.h"
#include "base/clock.h"
#include "base/json.h"
#include "base/text.h"
#include "base/units.h"
#include "ctl/command.h"
#include "ctl/input.h"
#include "ctl/views/report.h"
#include "export/command_json.h"
#include "trace/command_line.h"

#include <inttypes.h>
#include <limits.h>

#define LISTED_PROCESSES 8
#define LISTED_NOTICES 4
#define COMMAND_COLUMNS 60

struct settings {
	struct input input;
	bool json, verbose;
};

static void add_optional(struct json_object *json, const char *key, const char *text)
{
	json_add_text(json, key, *text ? text : NULL);
}

static void add_if_known(struct json_object *json, const char *key, uint64_t number)
{
	json_add(json, key, number ? json_object_new_uint64(number) : NULL);
}

static void add_counts(struct json_object *json, const struct trace_counts *counts)
{
	json_add_number(json, "recorded", counts->recorded);
	json_add_number(json, "lost", counts->lost);
	json_add_number(json, "filtered", counts->filtered);
	json_add_number(json, "overwritten", counts->overwritten);
}

static void add_origin(struct json_object *json, const struct source *source)
{
	const struct trace_reader *reader = source->reader;
	const struct trace_header *header = trace_reader_header(reader, 0);
	struct span span = source_span(source);
	struct json_object *labels;

	json_add_number(json, "format_version", header->format_version);
	json_add_bool(json, "complete", trace_reader_summary(reader)->complete);
	json_add_number(json, "files", trace_reader_file_count(reader));
	json_add_number(json, "bytes", trace_reader_summary(reader)->bytes_total);
	json_add_text(json, "name", header->name);
	json_add_text(json, "host", header->host);
	json_add_text(json, "kernel", header->kernel);
	json_add_text(json, "producer", header->producer);
	json_add_text(json, "options", header->options);
	json_add_number(json, "cpus", header->cpu_count);
	json_add_number(json, "start_ns", span.start_ns);
	json_add_number(json, "wall_ns", source_wall_time(source, span.start_ns));
	json_add_number(json, "duration_ns", span.duration_ns);
	json_add_number(json, "sample_period_ns", header->sample_period_ns);
	labels = json_add_object(json, "labels");
	for (size_t i = 0; i < header->label_count; i++)
		json_add_text(labels, header->labels[i].key, header->labels[i].value);
}

static void add_events(struct json_object *json, uint32_t modes, const struct overview *overview)
{
	struct json_object *names = json_add_array(json, "modes"), *by_mode, *stacks, *reasons;

	add_counts(json_add_object(json, "events"), &overview->counts);
	by_mode = json_add_object(json, "events_by_mode");
	foreach_mode_in(mode, modes) {
		json_add_text(names, NULL, mode_name(mode));
		add_counts(json_add_object(by_mode, mode_name(mode)), &overview->mode_counts[mode]);
	}
	stacks = json_add_object(json, "stacks");
	json_add_number(stacks, "whole", overview->counts.whole_stacks);
	json_add_number(stacks, "partial", overview->counts.partial_stacks);
	reasons = json_add_object(json, "partial_reasons");
	for (int reason = 0; reason < TRACE_PARTIAL_COUNT; reason++) {
		if (overview->partial_stacks[reason])
			json_add_number(reasons, trace_partial_name(reason),
					overview->partial_stacks[reason]);
	}
}

static void add_lists(struct json_object *json, const struct overview *overview)
{
	struct json_object *list = json_add_array(json, "processes"), *item;

	vec_foreach(entry, &overview->processes) {
		item = json_add_object(list, NULL);
		json_add_number(item, "pid", entry->process->pid);
		json_add_text(item, "name", entry->process->name);
		add_optional(item, "container", entry->process->container_id);
		add_optional(item, "container_name", entry->process->container_name);
		add_optional(item, "pod_uid", entry->process->pod_uid);
		add_optional(item, "pod", entry->process->pod);
		add_optional(item, "namespace", entry->process->namespace);
		add_optional(item, "image", entry->process->image);
		add_optional(item, "unit", entry->process->unit);
		add_if_known(item, "parent", entry->process->parent);
		command_json_add(item, entry->process->command);
		add_if_known(item, "start_ns", entry->process->start_ns);
		add_if_known(item, "end_ns", entry->end_ns);
		json_add_number(item, "threads", entry->threads);
		json_add_number(item, "events", entry->events);
	}
	list = json_add_array(json, "counters");
	vec_foreach(counter, &overview->counters) {
		item = json_add_object(list, NULL);
		json_add_number(item, "pid", counter->process->pid);
		json_add_text(item, "name", counter->name);
		json_add_text(item, "unit", counter->unit);
		json_add_signed(item, "first", counter->first);
		json_add_signed(item, "last", counter->last);
		json_add_signed(item, "min", counter->min);
		json_add_signed(item, "max", counter->max);
	}
	list = json_add_array(json, "notices");
	vec_foreach(notice, &overview->notices) {
		item = json_add_object(list, NULL);
		json_add_number(item, "time_ns", notice->time_ns);
		json_add_text(item, "text", notice->text);
	}
}

static void print_json(struct source *source, const struct overview *overview)
{
	AUTO_JSON struct json_object *json = json_object_new_object();

	add_origin(json, source);
	add_events(json, source_modes(source), overview);
	add_lists(json, overview);
	report_gaps_json(source, json);
	report_crashes(source, json);
	json_print(json, stdout);
}

static void start_fact(struct table *table, const char *title)
{
	table_cell(table, "%s", title);
	table_style(table, STYLE_BOLD);
}

static void print_origin(const struct source *source, const struct overview *overview)
{
	const struct trace_reader *reader = source->reader;
	const struct trace_header *header = trace_reader_header(reader, 0);
	const struct trace_summary *summary = trace_reader_summary(reader);
	uint64_t stacks = overview->counts.whole_stacks + overview->counts.partial_stacks;
	size_t files = trace_reader_file_count(reader);
	struct span span = source_span(source);
	time_t seconds = source_wall_time(source, span.start_ns) / NS_PER_SEC;
	AUTO_TABLE struct table table = { 0 };
	char date[64];

	strftime(date, sizeof(date), "%F %T %Z", localtime(&seconds));
	table_column(&table, "", COLUMN_FIXED);
	table_column(&table, "", COLUMN_FIXED);
	start_fact(&table, "Trace");
	table_cell(&table, "%s, %s in %zu file%s, format %u%s%s",
		   summary->complete ? "complete" : "INCOMPLETE",
		   size_text(summary->bytes_total).text, files, files == 1 ? "" : "s",
		   header->format_version, *header->producer ? ", by " : "", header->producer);
	/* Unknown if the file has lost its header. */
	if (header->wall_ns) {
		start_fact(&table, "Recorded");
		table_cell(&table, "%s, for %s", date, duration_text(span.duration_ns).text);
		start_fact(&table, "Host");
		table_cell(&table, "%s, Linux %s, %u CPUs", header->host, header->kernel,
			   header->cpu_count);
	}
	if (*header->options) {
		start_fact(&table, "Options");
		table_cell(&table, "%s", header->options);
	}
	for (size_t i = 0; i < header->label_count; i++) {
		start_fact(&table, i ? "" : "Labels");
		table_cell(&table, "%s=%s", header->labels[i].key, header->labels[i].value);
	}
	if (stacks) {
		start_fact(&table, "Stacks");
		table_cell(&table, "%s of %s whole (%.2f%%)",
			   count_text(overview->counts.whole_stacks).text, count_text(stacks).text,
			   percent(overview->counts.whole_stacks, stacks));
	}
	for (int reason = 0; reason < TRACE_PARTIAL_COUNT; reason++) {
		if (!overview->partial_stacks[reason])
			continue;
		start_fact(&table, "");
		table_cell(&table, "%s partial: %s",
			   count_text(overview->partial_stacks[reason]).text,
			   trace_partial_name(reason));
	}
	table_print(&table, stdout);
}

static void print_modes(uint32_t modes, const struct overview *overview)
{
	AUTO_TABLE struct table table = { 0 };

	table_column(&table, "Mode", COLUMN_FIXED);
	table_number_columns(&table, "Recorded", "Lost", "Filtered", "Overwritten");
	foreach_mode_in(mode, modes) {
		const struct trace_counts *counts = &overview->mode_counts[mode];

		table_cell(&table, "%s", mode_name(mode));
		table_cell(&table, "%s", count_text(counts->recorded).text);
		table_cell(&table, "%s", count_text(counts->lost).text);
		table_style(&table, counts->lost ? STYLE_RED : STYLE_PLAIN);
		table_cell(&table, "%s", count_text(counts->filtered).text);
		table_cell(&table, "%s", count_text(counts->overwritten).text);
	}
	report_table(NULL, &table);
}

/* One process, or with --verbose one of the programs that it ran. */
struct row {
	struct process_overview overview; /* of its last program */
	int64_t cpu_ns, peak_bytes;	  /* -1: not known */
};

typedef VEC(struct row) row_list;

static int compare_rows(const void *left, const void *right)
{
	const struct row *a = left, *b = right;

	return COMPARE(b->overview.events, a->overview.events)
		       ?: COMPARE(a->overview.process->pid, b->overview.process->pid);
}

static uint64_t row_key(const struct trace_process *process, bool is_verbose)
{
	return is_verbose ? (uintptr_t)process : process_key(process);
}

static row_list list_processes(const struct overview *overview, bool is_verbose)
{
	CLEANUP(idmap_clear) struct idmap places = { 0 };
	row_list rows = { 0 };

	vec_foreach(entry, &overview->processes) {
		size_t place = idmap_get(&places, row_key(entry->process, is_verbose));
		struct process_overview *known = place ? &rows.items[place - 1].overview : NULL;

		if (!known) {
			vec_push(&rows, { *entry, -1, -1 });
			idmap_set(&places, row_key(entry->process, is_verbose), rows.count);
			continue;
		}
		known->events += entry->events;
		known->threads = MAX(known->threads, entry->threads);
		if (entry->last_ns > known->last_ns)
			known->process = entry->process, known->last_ns = entry->last_ns;
	}
	vec_foreach(counter, &overview->counters) {
		size_t place = idmap_get(&places, row_key(counter->process, is_verbose));

		if (place && streq(counter->name, "cpu time"))
			rows.items[place - 1].cpu_ns =
				MAX(rows.items[place - 1].cpu_ns, counter->max);
		if (place && streq(counter->name, "peak resident"))
			rows.items[place - 1].peak_bytes =
				MAX(rows.items[place - 1].peak_bytes, counter->max);
	}
	vec_sort(&rows, compare_rows);
	return rows;
}

static void add_home(struct table *table, const struct trace_process *process)
{
	if (!*process->container_id)
		table_cell(table, "%s", process->unit);
	else if (streq(process->container_id, process->container_name))
		table_cell(table, "%s", process->container_name);
	else
		table_cell(table, "%.*s%s%s", TRACE_SHORT_ID, process->container_id,
			   *process->container_name ? " " : "", process->container_name);
}

static void print_processes(const struct overview *overview, bool is_verbose)
{
	AUTO_VEC row_list rows = list_processes(overview, is_verbose);
	size_t count = is_verbose ? rows.count : MIN(rows.count, LISTED_PROCESSES);
	bool any_home = false, any_counter = false, any_command = false;
	AUTO_TABLE struct table table = { 0 };

	vec_foreach(row, &rows) {
		any_home |= *row->overview.process->container_id || *row->overview.process->unit;
		any_command |= *row->overview.process->command != '\0';
		any_counter |= row->cpu_ns >= 0;
	}
	table_column(&table, "PID", COLUMN_NUMBER);
	table_column(&table, "Process", COLUMN_TEXT);
	table_number_columns(&table, "Threads", "Events", any_counter ? "CPU time" : "",
			     any_counter ? "Peak resident" : "");
	table_column(&table, any_home ? "Container or unit" : "", COLUMN_TEXT);
	table_column(&table, any_command ? "Command" : "", COLUMN_TEXT);
	for (const struct row *row = rows.items; row < rows.items + count; row++) {
		const struct trace_process *process = row->overview.process;
		AUTO_FREE char *command = command_line_text(process->command);
		AUTO_FREE char *escaped = text_escape(command);
		AUTO_FREE char *shown =
			text_shorten(escaped, COLUMN_TEXT, is_verbose ? INT_MAX : COMMAND_COLUMNS);

		table_cell(&table, "%u", process->pid);
		table_cell(&table, "%s", process->name);
		table_cell(&table, "%u", row->overview.threads);
		table_cell(&table, "%s", count_text(row->overview.events).text);
		table_cell_if(&table, row->cpu_ns >= 0, "%s", duration_text(row->cpu_ns).text);
		table_cell_if(&table, row->peak_bytes >= 0, "%s", size_text(row->peak_bytes).text);
		add_home(&table, process);
		table_cell(&table, "%s", shown);
		table_style(&table, STYLE_DIM);
	}
	report_table(NULL, &table);
	if (count < rows.count)
		printf("... and %s more; --verbose lists all, with their counters\n",
		       count_text(rows.count - count).text);
}

static void add_measurement(struct table *table, int64_t value, const char *unit)
{
	if (value >= 0 && streq(unit, "bytes"))
		table_cell(table, "%s", size_text(value).text);
	else if (value >= 0 && streq(unit, "ns"))
		table_cell(table, "%s", duration_text(value).text);
	else if (!*unit || streq(unit, "count"))
		table_cell(table, "%" PRId64, value);
	else
		table_cell(table, "%" PRId64 " %s", value, unit);
}

static void add_counters_of(struct table *table, const struct overview *overview,
			    const struct trace_process *process)
{
	vec_foreach(counter, &overview->counters) {
		if (process ? counter->process != process : counter->process->pid != 0)
			continue;
		table_cell_if(table, process, "%u", counter->process->pid);
		table_cell(table, "%s", counter->name);
		add_measurement(table, counter->first, counter->unit);
		add_measurement(table, counter->last, counter->unit);
		add_measurement(table, counter->max, counter->unit);
	}
}

static void print_counters(const struct overview *overview)
{
	AUTO_TABLE struct table table = { 0 };

	table_column(&table, "PID", COLUMN_NUMBER);
	table_column(&table, "Counter", COLUMN_TEXT);
	table_number_columns(&table, "First", "Last", "Peak");
	add_counters_of(&table, overview, NULL);
	for (size_t i = 0; i < overview->processes.count; i++)
		add_counters_of(&table, overview, overview->processes.items[i].process);
	report_table(NULL, &table);
}

static void print_notices(const struct trace_reader *reader, const struct overview *overview,
			  bool is_verbose)
{
	size_t count =
		is_verbose ? overview->notices.count : MIN(overview->notices.count, LISTED_NOTICES);
	AUTO_TABLE struct table table = { 0 };

	table_column(&table, "At", COLUMN_NUMBER);
	table_column(&table, "Notice", COLUMN_FIXED);
	for (size_t i = 0; i < count; i++) {
		const struct notice_overview *notice = &overview->notices.items[i];

		table_cell(&table, "%s",
			   duration_text(trace_since_start(reader, notice->time_ns)).text);
		table_cell(&table, "%s", notice->text);
	}
	report_table(NULL, &table);
	if (count < overview->notices.count)
		printf("... and %zu more; --verbose lists all\n", overview->notices.count - count);
}

static int info(void *parsed, const struct operands *operands)
{
	const struct settings *settings = parsed;
	CLEANUP(source_freep) struct source *source = NULL;
	CLEANUP(overview_clear) struct overview overview = { 0 };
	int status = input_open(&settings->input, operands, &source);
	struct error error;

	if (status != EXIT_SUCCESS)
		return status;
	if (overview_build(source, &overview, &error) < 0)
		return print_error("%s", error.text);
	if (settings->json) {
		print_json(source, &overview);
		return EXIT_SUCCESS;
	}
	report_gaps(source);
	print_origin(source, &overview);
	print_modes(source_modes(source), &overview);
	print_processes(&overview, settings->verbose);
	if (settings->verbose)
		print_counters(&overview);
	print_notices(source->reader, &overview, settings->verbose);
	report_crashes(source, NULL);
	return EXIT_SUCCESS;
}

static const struct flag flags[] = {
	{ "verbose", 'v', FLAG_SWITCH, offsetof(struct settings, verbose),
	  .help = "Every program that each process ran, every counter and every notice" },
	{ 0 },
};

static const struct flag_table table = { .flags = flags };

COMMAND(.name = "info", .group = COMMANDS_READING, .run = info, .settings = &(struct settings){ 0 },
	.summary = "Show what a trace holds, and what it lost", .usage = "[OPTIONS] [FILE...]",
	.description = "Shows where and how a trace (by default tracectl.trace) was recorded, its "
		       "events and losses, how many stacks are whole, and its busiest processes "
		       "and first notices.",
	.flags = FLAGS({ &table, 0 }, { &json_flag, offsetof(struct settings, json) },
		       INPUT_FLAGS(struct settings)),
	.examples = EXAMPLES({ "Describe a trace", "tracectl info app.trace" },
			     { "Check in a script that nothing was lost",
			       "tracectl info --json | jq -e '.complete and .events.lost == 0'" }));
