/* `report --histogram`: how the durations of a function's calls are spread. */
#include "base/duration_bucket.h"
#include "base/text.h"
#include "base/units.h"
#include "ctl/modes/calls/calls.h"

#include <fnmatch.h>

#define MOST_ROWS 24
#define BAR "########################################"

/* By its whole name, its name without parameters, its mangled name or a glob. */
static bool matches(const struct trace_reader *reader, const struct call_row *row,
		    const char *pattern)
{
	const char *rest = text_after(row->name, pattern);

	return (rest && (!*rest || *rest == '(')) || fnmatch(pattern, row->name, 0) == 0 ||
	       streq(trace_function(reader, row->function)->symbol, pattern);
}

static uint64_t bucket_last(uint32_t bucket)
{
	return duration_bucket_start(bucket) + (duration_bucket_width(bucket) - 1);
}

static void add_json(const struct source *source, const struct call_row *row,
		     struct json_object *json)
{
	struct json_object *list;

	json_add_text(json, "name", row->name);
	if (row->thread) {
		json_add_number(json, "tid", trace_thread(source->reader, row->thread)->tid);
		report_host_json(source, row->thread, json);
	}
	list = json_add_array(json, "buckets");
	vec_foreach(bucket, &row->sum.buckets) {
		struct json_object *item = json_add_object(list, NULL);

		json_add_number(item, "from_ns", duration_bucket_start(bucket->bucket));
		json_add_number(item, "to_ns", bucket_last(bucket->bucket));
		json_add_number(item, "calls", bucket->count);
	}
}

/* Joins neighbouring buckets, two by two, until they fit. */
static void print_bars(const struct call_sum *sum)
{
	uint32_t first = sum->buckets.items[0].bucket, joined = 1;
	uint32_t last = vec_last(&sum->buckets).bucket;
	uint64_t counts[MOST_ROWS] = { 0 }, highest = 1;
	AUTO_TABLE struct table table = { 0 };

	while (last / joined - first / joined >= MOST_ROWS)
		joined *= 2;
	first -= first % joined;
	vec_foreach(bucket, &sum->buckets) {
		uint64_t *count = &counts[(bucket->bucket - first) / joined];

		*count += bucket->count;
		highest = MAX(highest, *count);
	}
	table_number_columns(&table, "From", "To", "Calls");
	table_column(&table, "", COLUMN_TEXT);
	for (uint32_t bucket = first; bucket <= last; bucket += joined) {
		uint64_t count = counts[(bucket - first) / joined];
		int length = (int)((double)count / (double)highest * (sizeof(BAR) - 1));

		table_cell(&table, "%s", duration_text(duration_bucket_start(bucket)).text);
		table_cell(&table, "%s",
			   duration_text(bucket_last(MIN(bucket + joined, DURATION_BUCKETS) - 1))
				   .text);
		table_cell(&table, "%s", count_text(count).text);
		table_cell(&table, "%.*s", MAX(length, count > 0), BAR);
		table_style(&table, STYLE_BLUE);
	}
	table_print(&table, stdout);
}

static void print_histogram(const struct source *source, const struct call_row *row)
{
	AUTO_FREE char *name = text_escape(row->name);

	if (row->thread)
		report_thread_title(source, row->thread);
	if (!row->sum.buckets.count) {
		report_heading(name, "no call has been timed to its end");
		return;
	}
	report_heading(name, "%s calls, median %s, p99 %s", count_text(row->sum.timed).text,
		       duration_text(call_sum_quantile(&row->sum, 0.5)).text,
		       duration_text(call_sum_quantile(&row->sum, 0.99)).text);
	print_bars(&row->sum);
}

int report_histograms(const struct source *source, const struct call_figures *figures,
		      const struct report_options *options, struct json_object *json,
		      struct error *error)
{
	struct json_object *list = json ? json_add_array(json, "histograms") : NULL;
	struct suggestion suggestion = { .typed = options->histogram };
	size_t found = 0;

	vec_foreach(row, &figures->rows) {
		suggestion_consider(&suggestion, row->name);
		if (!matches(source->reader, row, options->histogram) || found++ >= options->top)
			continue;
		if (!json && found > 1)
			putchar('\n');
		if (json)
			add_json(source, row, json_add_object(list, NULL));
		else
			print_histogram(source, row);
	}
	if (!json)
		report_omitted(options->top, found, "histograms");
	if (found)
		return 0;
	if (suggestion.best)
		return error_set(error, ENOENT, "the trace has no calls of %s; did you mean %s?",
				 options->histogram, suggestion.best);
	return error_set(error, ENOENT,
			 "the trace has no calls of %s; 'tracectl report' lists its functions",
			 options->histogram);
}
