/* Trace mode on the reading side: its flags, its table in `top`, and its views. */
#include "ctl/modes/calls/calls.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "ctl/command.h"

perfetto_part perfetto_write_calls;

static const char *const top_orders[] = {
	"total", "self", "calls", "median", "p99", "max", "name"
};

static const struct flag flags[] = {
	{ "sort", 0, FLAG_TEXT, REPORT_FIELD(sort), "KEY",
	  .help = "Order functions by this column; samples by self, total or name",
	  .fallback = "self for samples, total for calls", .choices = CALL_SORT_KEYS },
	{ "per-thread", 0, FLAG_SWITCH, REPORT_FIELD(per_thread),
	  .help = "A table of functions for each thread" },
	{ "histogram", 0, FLAG_TEXT, REPORT_FIELD(histogram), "FUNCTION",
	  .help = "How long the calls of a traced function took" },
	{ 0 },
};

/* The first flag given that is about a table of functions, or NULL. */
static const char *first_flag(const struct report_options *options)
{
	if (options->histogram)
		return "--histogram";
	if (options->per_thread)
		return "--per-thread";
	return options->sort ? "--sort" : NULL;
}

static int check_flags(const struct report_options *options, uint32_t *modes)
{
	const char *flag = first_flag(options);

	if (!flag)
		return 0;
	if (options->tree || options->callers || options->lines)
		return usage_error("report", "%s does not go with --tree, --callers or --lines",
				   flag);
	if (options->breaks_down && (options->histogram || options->per_thread))
		return usage_error("report", "%s does not go with --by or --every", flag);
	if (options->sort && call_sort_key(options->sort) < 0)
		return usage_error("report", "--sort takes one of: %s; not '%s'", CALL_SORT_KEYS,
				   options->sort);
	if (!options->histogram && !options->breaks_down &&
	    (!options->sort || hotspot_order_named(options->sort) >= 0))
		return 0;
	*modes = *modes ?: MODE_BIT(MODE_CALLS);
	if (!(*modes & MODE_BIT(MODE_CALLS)))
		return usage_error("report", "%s is for the report of trace mode", flag);
	return 0;
}

static int load_rows(const struct profile *profile, void **rows, struct error *error)
{
	*rows = xcalloc(1, sizeof(struct call_figures));
	source_begin(profile->source, MODE_BIT(MODE_CALLS));
	return call_figures_read(*rows, profile->source, false, error);
}

static void free_rows(void *rows)
{
	call_figures_clear(rows);
	free(rows);
}

static void add_row(struct table *table, const struct call_row *row, uint64_t duration_ns)
{
	double rate = (double)call_sum_calls(&row->sum) * NS_PER_SEC / (duration_ns ?: 1);

	if (row->throttled_ns)
		table_cell(table, "-");
	else if (rate < 100)
		table_cell(table, "%.1f", rate);
	else
		table_cell(table, "%s", count_text(rate).text);
	table_share(table, percent(row->sum.total_ns, duration_ns));
	table_cell(table, "%.1f%%", percent(row->sum.self_ns, duration_ns));
	table_duration(table, row->sum.timed, call_sum_quantile(&row->sum, 0.5));
	table_duration(table, row->sum.timed, call_sum_quantile(&row->sum, 0.99));
	table_duration(table, row->sum.timed, row->sum.max_ns);
	table_cell(table, "%s", row->name);
	table_cell(table, "%s", row->throttled_ns ? "throttled" : "");
}

static void list_rows(void *rows, const struct profile *profile, size_t order, size_t limit,
		      struct table *table, name_list *names)
{
	struct call_figures *figures = rows;

	call_figures_sort(figures, call_sort_key(top_orders[order]));
	table_number_columns(table, "Calls/s", "Total", "Self", "Median", "p99", "Max");
	table_column(table, "Function", COLUMN_SYMBOL);
	table_column(table, "", COLUMN_FIXED);
	for (size_t i = 0; i < MIN(figures->rows.count, limit); i++) {
		add_row(table, &figures->rows.items[i], source_span(profile->source).duration_ns);
		vec_push(names, figures->rows.items[i].name);
	}
}

static uint64_t count_calls(const void *rows)
{
	const struct call_figures *figures = rows;
	uint64_t count = 0;

	vec_foreach(row, &figures->rows)
		count += call_sum_calls(&row->sum);
	return count;
}

static const struct top_table top = { top_orders, ARRAY_SIZE(top_orders),
				      load_rows,  free_rows,
				      list_rows,  count_calls };

/* The sums of a whole file take the place of all its calls, so each file needs them, or none. */
static bool keeps_in_copy(struct source *source, const struct trace_event *event, bool whole_files)
{
	if (event->kind != TRACE_CALL_STATS)
		return true;
	return event->call_stats.scope == TRACE_STATS_FILE ? whole_files
							   : call_tally_is_selected(source, event);
}

const struct mode_views calls_views = {
	.profile = &calls_profile,
	.report = report_calls,
	.breakdown = &calls_breakdown,
	.sorts_functions = true,
	.report_flags = flags,
	.check_report_flags = check_flags,
	.timeline = timeline_calls,
	.timeline_sorts = true,
	.perfetto = perfetto_write_calls,
	.copy = &(const struct copy_rules){ .keeps = keeps_in_copy },
	.top = &top,
};
