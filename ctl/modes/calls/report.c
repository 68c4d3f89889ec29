/* The report of trace mode: each function's calls and times, and what could not be traced. */
#include "analysis/identity.h"
#include "base/alloc.h"
#include "base/text.h"
#include "ctl/modes/calls/calls.h"
#include "ctl/views/object_labels.h"

#define LISTED_REMARKS 5

static void add_object_json(const struct trace_reader *reader, uint32_t function,
			    struct json_object *json)
{
	const struct trace_object *object = trace_function_object(reader, function);

	json_add_text(json, "object", path_base(object->path));
	json_add_text(json, "path", object->path);
	json_add_text(json, "build_id", object->build_id);
}

static void add_label(struct object_labels *labels, const struct trace_reader *reader,
		      uint32_t function)
{
	const struct trace_object *object = trace_function_object(reader, function);

	object_labels_add(labels, object->path, object->build_id);
}

static void find_labels(struct object_labels *labels, const struct trace_reader *reader,
			const struct call_figures *figures)
{
	const remark_list *lists[] = { &figures->skipped, &figures->throttled, &figures->jumped,
				       &figures->deferred, &figures->unprobed };

	vec_foreach(row, &figures->rows)
		add_label(labels, reader, row->function);
	for (size_t i = 0; i < ARRAY_SIZE(lists); i++)
		vec_foreach(remark, lists[i])
			add_label(labels, reader, remark->function);
}

static char *label_of(struct object_labels *labels, const struct trace_reader *reader,
		      uint32_t function)
{
	const struct trace_object *object = trace_function_object(reader, function);

	return object_label(labels, object->path, object->build_id);
}

/* How many rows from `first` on are of one thread. */
static size_t thread_rows(const struct call_figures *figures, size_t first)
{
	size_t end = first;

	while (end < figures->rows.count &&
	       figures->rows.items[end].thread == figures->rows.items[first].thread)
		end++;
	return end - first;
}

void report_percentiles_json(const struct call_sum *sum, struct json_object *json)
{
	json_add_number(json, "min_ns", sum->min_ns);
	json_add_number(json, "median_ns", call_sum_quantile(sum, 0.5));
	json_add_number(json, "p90_ns", call_sum_quantile(sum, 0.9));
	json_add_number(json, "p99_ns", call_sum_quantile(sum, 0.99));
	json_add_number(json, "max_ns", sum->max_ns);
}

void report_errors_json(const struct call_sum *sum, struct json_object *json)
{
	struct json_object *errors = sum->errors.count ? json_add_object(json, "errors") : NULL;

	vec_foreach(error, &sum->errors)
		json_add_number(errors, errno_text(error->bucket).text, error->count);
}

static void add_row_json(const struct trace_reader *reader, const struct call_row *row,
			 struct json_object *json)
{
	json_add_text(json, "name", row->name);
	add_object_json(reader, row->function, json);
	json_add_number(json, "calls", call_row_calls(row));
	json_add_number(json, "recorded", row->recorded);
	json_add_number(json, "unfinished", row->unfinished);
	json_add_number(json, "unwound", row->sum.unwound);
	json_add_number(json, "jumped", row->sum.jumped);
	json_add_number(json, "untimed", row->sum.untimed);
	json_add_bool(json, "throttled", row->throttled_ns);
	if (row->throttled_ns)
		json_add_number(json, "throttled_after_ns",
				trace_since_start(reader, row->throttled_ns));
	if (row->deferred_ns)
		json_add_number(json, "probed_after_ns",
				trace_since_start(reader, row->deferred_ns));
	if (row->probe_instead)
		json_add_text(json, "probe_instead", row->probe_instead);
	json_add_number(json, "total_ns", row->total_ns);
	json_add_number(json, "self_ns", row->self_ns);
	report_percentiles_json(&row->sum, json);
	report_errors_json(&row->sum, json);
	if (row->sum.instants)
		json_add_number(json, "instants", row->sum.instants);
}

static struct json_object *add_remark_json(const struct trace_reader *reader,
					   const struct probe_remark *remark,
					   struct json_object *list)
{
	struct json_object *item = json_add_object(list, NULL);

	json_add_text(item, "name", trace_function_name(reader, remark->function));
	add_object_json(reader, remark->function, item);
	return item;
}

static void add_budget_json(const struct trace_reader *reader, const struct call_figures *figures,
			    struct json_object *json)
{
	struct json_object *list = json_add_array(json, "deferred"), *overhead;

	vec_foreach(remark, &figures->deferred)
		json_add_number(add_remark_json(reader, remark, list), "probed_after_ns",
				trace_since_start(reader, remark->time_ns));
	list = json_add_array(json, "unprobed");
	vec_foreach(remark, &figures->unprobed)
		add_remark_json(reader, remark, list);
	if (!figures->has_overhead)
		return;
	overhead = json_add_object(json, "overhead");
	json_add_number(overhead, "cost_ns", figures->cost_ns);
	json_add_number(overhead, "work_ns", figures->work_ns);
	json_add_number(overhead, "excess_ns", figures->excess_ns);
}

static const char *host_of(const struct trace_reader *reader, uint32_t thread)
{
	return process_of(reader, thread)->host;
}

char *report_host_text(const struct source *source, uint32_t thread)
{
	AUTO_FREE char *host = text_escape(host_of(source->reader, thread));

	return source->mixes_hosts ? xasprintf(" on %s", host) : xstrdup("");
}

void report_host_json(const struct source *source, uint32_t thread, struct json_object *json)
{
	if (source->mixes_hosts)
		json_add_text(json, "host", host_of(source->reader, thread));
}

static void add_json(const struct source *source, const struct call_figures *figures,
		     const struct report_options *options, struct json_object *json)
{
	const struct trace_reader *reader = source->reader;
	struct json_object *list = json_add_array(json, "functions"), *item;

	for (size_t first = 0, count; first < figures->rows.count; first += count) {
		const struct call_row *rows = &figures->rows.items[first];
		const struct trace_thread *thread = trace_thread(reader, rows->thread);

		count = thread_rows(figures, first);
		for (size_t i = 0; i < MIN(count, options->top); i++) {
			item = json_add_object(list, NULL);
			add_row_json(reader, &rows[i], item);
			if (!options->per_thread)
				continue;
			json_add_number(item, "pid", trace_process(reader, thread->process)->pid);
			json_add_number(item, "tid", thread->tid);
			json_add_text(item, "thread", thread->name);
			report_host_json(source, rows->thread, item);
		}
	}
	list = json_add_array(json, "skipped");
	vec_foreach(remark, &figures->skipped)
		json_add_text(add_remark_json(reader, remark, list), "reason", remark->reason);
	add_budget_json(reader, figures, json);
}

/* The gaps, in the form that this key had before there were others. */
static void add_late_json(const struct source *source, struct json_object *json)
{
	struct json_object *list = json_add_array(json, "late");

	vec_foreach(gap, &source->gaps.gaps) {
		AUTO_FREE char *what = xasprintf("%s in pid %u", path_base(gap->path), gap->pid);
		struct json_object *item = json_add_object(list, NULL);

		json_add_text(item, "what", what);
		json_add_number(item, "after_ns", trace_since_start(source->reader, gap->end_ns));
		json_add_number(item, "gap_ns", gap->end_ns - gap->start_ns);
	}
}

struct notes {
	char text[256];
	size_t length;
};

static void add_note(struct notes *notes, uint64_t count, const char *word)
{
	if (count && notes->length < sizeof(notes->text))
		notes->length += snprintf(notes->text + notes->length,
					  sizeof(notes->text) - notes->length, "%s%s %s",
					  notes->length ? ", " : "", count_text(count).text, word);
}

static struct notes notes_of(const struct call_row *row)
{
	struct notes notes = { 0 };

	if (row->throttled_ns)
		notes.length = snprintf(notes.text, sizeof(notes.text), "throttled");
	if (row->deferred_ns)
		notes.length +=
			snprintf(notes.text + notes.length, sizeof(notes.text) - notes.length,
				 "%sdeferred", notes.length ? ", " : "");
	add_note(&notes, row->unfinished, "unfinished");
	add_note(&notes, row->sum.unwound, "unwound");
	add_note(&notes, row->sum.jumped, "jumped");
	add_note(&notes, row->sum.untimed, "untimed");
	vec_foreach(error, &row->sum.errors)
		add_note(&notes, error->count, errno_text(error->bucket).text);
	return notes;
}

static void print_rows(const struct trace_reader *reader, struct object_labels *labels,
		       const struct call_row *rows, size_t count)
{
	AUTO_TABLE struct table table = { 0 };
	bool with_notes = false, with_objects = labels->has_namesakes;

	for (size_t i = 0; i < count; i++) {
		with_notes |= notes_of(&rows[i]).length > 0;
		with_objects |= trace_function(reader, rows[i].function)->object !=
				trace_function(reader, rows[0].function)->object;
	}
	table_number_columns(&table, "Calls", "Total", "Self", "Min", "Median", "p90", "p99",
			     "Max");
	table_column(&table, "Function", COLUMN_SYMBOL);
	table_column(&table, with_objects ? "Object" : "", COLUMN_PATH);
	table_column(&table, with_notes ? "Notes" : "", COLUMN_TEXT);
	for (const struct call_row *row = rows; row < rows + count; row++) {
		AUTO_FREE char *label = label_of(labels, reader, row->function);

		table_cell(&table, "%s", count_text(call_row_calls(row)).text);
		table_duration(&table, row->total_ns, row->total_ns);
		table_duration(&table, row->total_ns, row->self_ns);
		table_duration(&table, row->sum.timed, row->sum.min_ns);
		table_duration(&table, row->sum.timed, call_sum_quantile(&row->sum, 0.5));
		table_duration(&table, row->sum.timed, call_sum_quantile(&row->sum, 0.9));
		table_duration(&table, row->sum.timed, call_sum_quantile(&row->sum, 0.99));
		table_duration(&table, row->sum.timed, row->sum.max_ns);
		table_cell(&table, "%s", row->name);
		table_cell_if(&table, with_objects, "%s", label);
		table_style(&table, STYLE_DIM);
		table_cell(&table, "%s", notes_of(row).text);
		table_style(&table, STYLE_YELLOW);
	}
	table_print(&table, stdout);
}

void report_thread_title(const struct source *source, uint32_t id)
{
	const struct trace_thread *thread = trace_thread(source->reader, id);
	AUTO_FREE char *host = report_host_text(source, id);
	AUTO_FREE char *name = text_escape(thread->name);

	printf("%sThread %s (pid %u, tid %u)%s%s\n", style(stdout, STYLE_BOLD), name,
	       trace_process(source->reader, thread->process)->pid, thread->tid, host,
	       style(stdout, STYLE_PLAIN));
}

static void print_functions(const struct source *source, struct object_labels *labels,
			    const struct call_figures *figures,
			    const struct report_options *options)
{
	size_t unwatched =
		figures->throttled.count + figures->deferred.count + figures->unprobed.count;
	uint64_t calls = 0, recorded = 0;

	vec_foreach(row, &figures->rows) {
		calls += call_row_calls(row);
		recorded += row->recorded;
	}
	report_heading("Calls", "%s, of which %s are recorded one by one", count_text(calls).text,
		       count_text(recorded).text);
	if (unwatched)
		printf("%s--max-overhead left %s of the chosen functions without probes for some "
		       "or "
		       "all of the time; see below.%s\n\n",
		       style(stdout, STYLE_YELLOW), count_text(unwatched).text,
		       style(stdout, STYLE_PLAIN));
	for (size_t first = 0, count; first < figures->rows.count; first += count) {
		count = thread_rows(figures, first);
		if (first)
			putchar('\n');
		if (options->per_thread)
			report_thread_title(source, figures->rows.items[first].thread);
		print_rows(source->reader, labels, &figures->rows.items[first],
			   MIN(count, options->top));
		report_omitted(options->top, count, "functions");
	}
}

/* The titles of a list's columns. Those that it does not have are NULL. */
static const struct {
	const char *subject, *time, *text;
} remark_titles[] = {
	[TRACE_PROBE_SKIPPED] = { "Skipped", NULL, "Why" },
	[TRACE_PROBE_THROTTLED] = { "Throttled", "From", "Why" },
	[TRACE_PROBE_JUMPED] = { "Jumped, and so not in the percentiles", NULL, "Probe instead" },
	[TRACE_PROBE_DEFERRED] = { "Deferred by --max-overhead", "Probed from", NULL },
	[TRACE_PROBE_UNPROBED] = { "Not probed, for want of room in --max-overhead", NULL, NULL },
};

static void print_remarks(const struct trace_reader *reader, struct object_labels *labels,
			  const remark_list *remarks, enum trace_probe_what what, uint64_t top)
{
	size_t shown = top == UINT64_MAX ? remarks->count : MIN(remarks->count, LISTED_REMARKS);
	const char *time = remark_titles[what].time, *text = remark_titles[what].text;
	AUTO_TABLE struct table table = { 0 };

	table_column(&table, remark_titles[what].subject, COLUMN_SYMBOL);
	table_column(&table, labels->has_namesakes ? "Object" : "", COLUMN_PATH);
	table_column(&table, time ?: "", COLUMN_NUMBER);
	table_column(&table, text ?: "", COLUMN_TEXT);
	for (size_t i = 0; i < shown; i++) {
		const struct probe_remark *remark = &remarks->items[i];
		AUTO_FREE char *label = label_of(labels, reader, remark->function);

		table_cell(&table, "%s", trace_function_name(reader, remark->function));
		table_cell_if(&table, labels->has_namesakes, "%s", label);
		table_cell_if(&table, time, "%s",
			      duration_text(trace_since_start(reader, remark->time_ns)).text);
		table_cell_if(&table, text, "%s", remark->reason);
	}
	report_table(NULL, &table);
	report_omitted(shown, remarks->count, "functions");
}

/* Only if the budget had a say. */
static void print_overhead(const struct call_figures *figures)
{
	if (!figures->has_overhead || !(figures->excess_ns || figures->throttled.count ||
					figures->deferred.count || figures->unprobed.count))
		return;
	printf("\nProbes added about %s to the targets' own %s, ",
	       duration_text(figures->cost_ns).text, duration_text(figures->work_ns).text);
	if (figures->excess_ns)
		printf("and %sexceeded --max-overhead by about %s%s.\n",
		       style(stdout, STYLE_YELLOW), duration_text(figures->excess_ns).text,
		       style(stdout, STYLE_PLAIN));
	else
		puts("within --max-overhead and its starting credit.");
}

int report_calls(struct source *source, const struct report_options *options,
		 struct json_object *json, struct error *error)
{
	CLEANUP(call_figures_clear) struct call_figures figures = { 0 };
	CLEANUP(object_labels_clear) struct object_labels labels = { 0 };
	const struct trace_reader *reader = source->reader;
	int r = call_figures_read(&figures, source, options->per_thread, error);

	if (r < 0)
		return r;
	call_figures_sort(&figures, options->sort ? call_sort_key(options->sort) : 0);
	if (json) {
		add_json(source, &figures, options, json);
		add_late_json(source, json);
	} else {
		report_gaps(source);
	}
	if (options->histogram)
		return report_histograms(source, &figures, options, json, error);
	if (json)
		return 0;
	find_labels(&labels, reader, &figures);
	if (figures.rows.count)
		print_functions(source, &labels, &figures, options);
	else if (figures.unprobed.count || figures.deferred.count)
		puts("No calls: none of the functions ran while it had probes.");
	else
		report_nothing(source, &calls_profile);
	print_remarks(reader, &labels, &figures.jumped, TRACE_PROBE_JUMPED, options->top);
	print_overhead(&figures);
	print_remarks(reader, &labels, &figures.throttled, TRACE_PROBE_THROTTLED, options->top);
	print_remarks(reader, &labels, &figures.deferred, TRACE_PROBE_DEFERRED, options->top);
	print_remarks(reader, &labels, &figures.unprobed, TRACE_PROBE_UNPROBED, options->top);
	print_remarks(reader, &labels, &figures.skipped, TRACE_PROBE_SKIPPED, options->top);
	return 0;
}
