/* Trace mode under --by and --every. A call counts in the interval in which it ends. */
#include "ctl/modes/calls/calls.h"

enum {
	TOTAL_NS,
	SELF_NS,
	UNFINISHED,
};

static void add_call(struct figures *figures, const struct trace_call *call)
{
	figures->sums[TOTAL_NS] += call->duration_ns;
	figures->sums[SELF_NS] += call->self_ns;
	if (call->flags & TRACE_CALL_UNFINISHED)
		figures->sums[UNFINISHED]++;
	else
		call_sum_add_call(&figures->durations, call);
}

static void add_tally(struct figures *figures, const struct trace_call_stats *stats)
{
	figures->sums[TOTAL_NS] += stats->total_ns;
	figures->sums[SELF_NS] += stats->self_ns;
	call_sum_add_stats(&figures->durations, stats);
}

static bool tells_of_budget(const struct trace_probe_note *note)
{
	return note->what == TRACE_PROBE_THROTTLED || note->what == TRACE_PROBE_DEFERRED ||
	       note->what == TRACE_PROBE_UNPROBED;
}

static int survey_values(struct source *source, struct error *error)
{
	struct trace_event event;
	int r;

	source_begin_without_stacks(source, MODE_BIT(MODE_CALLS));
	while ((r = source_next(source, &event, error)) > 0) {
		if (event.kind == TRACE_CALL)
			grouping_survey(&source->groups, event.call.values);
		else if (event.kind == TRACE_CALL_STATS && call_tally_is_selected(source, &event))
			grouping_survey(&source->groups, event.call_stats.values);
	}
	grouping_check_values(&source->groups, source->notifier);
	return r;
}

static struct figures *figures_for(struct breakdown *breakdown, const struct trace_event *event,
				   uint32_t function, struct trace_numbers values)
{
	uint32_t group =
		grouping_find_with_values(&breakdown->source->groups, event->thread, values);

	return breakdown_group_figures(breakdown, event->time_ns, group, function);
}

static int read_calls(struct breakdown *breakdown, struct error *error)
{
	struct source *source = breakdown->source;
	struct trace_event event;
	bool lacks_probes = false;
	int r = group_keys_have(source->groups.keys, KEY_VALUE) ? survey_values(source, error) : 0;

	if (r < 0)
		return r;
	source_begin(source, MODE_BIT(MODE_CALLS));
	while ((r = source_next(source, &event, error)) > 0) {
		if (event.kind == TRACE_CALL)
			add_call(figures_for(breakdown, &event, event.call.function,
					     event.call.values),
				 &event.call);
		else if (event.kind == TRACE_CALL_STATS && call_tally_is_selected(source, &event))
			add_tally(figures_for(breakdown, &event, event.call_stats.function,
					      event.call_stats.values),
				  &event.call_stats);
		else if (event.kind == TRACE_PROBE_NOTE)
			lacks_probes |= tells_of_budget(&event.probe_note);
	}
	if (lacks_probes)
		notify(source->notifier,
		       "--max-overhead left some functions without probes for a time, so their "
		       "calls are too few; the report without --by and --every names them");
	return r;
}

static uint64_t calls_of(const struct figures *figures)
{
	return call_sum_calls(&figures->durations) + figures->sums[UNFINISHED];
}

static uint64_t rank(const struct figures *figures, const char *key)
{
	struct call_row row = { .sum = figures->durations,
				.unfinished = figures->sums[UNFINISHED],
				.total_ns = figures->sums[TOTAL_NS],
				.self_ns = figures->sums[SELF_NS] };

	return call_row_rank(&row, call_sort_key(key));
}

static void print_heading(const struct breakdown *breakdown, const struct slice *all)
{
	if (!all->cell_count)
		report_nothing(breakdown->source, &calls_profile);
	else
		report_heading(calls_profile.title, "%s in %s",
			       count_text(calls_of(&all->figures)).text,
			       duration_text(all->recorded_ns).text);
}

static void add_columns(UNUSED const struct figures *all, struct table *table)
{
	table_number_columns(table, "Calls", "Total", "Self", "Median", "p90", "p99", "Max");
}

static void add_cells(const struct breakdown_row *row, struct table *table)
{
	const struct figures *figures = &row->slice->figures;
	const struct call_sum *durations = &figures->durations;

	table_cell(table, "%s", count_text(calls_of(figures)).text);
	table_duration(table, figures->sums[TOTAL_NS], figures->sums[TOTAL_NS]);
	table_duration(table, figures->sums[TOTAL_NS], figures->sums[SELF_NS]);
	table_duration(table, durations->timed, call_sum_quantile(durations, 0.5));
	table_duration(table, durations->timed, call_sum_quantile(durations, 0.9));
	table_duration(table, durations->timed, call_sum_quantile(durations, 0.99));
	table_duration(table, durations->timed, durations->max_ns);
}

static void add_json(UNUSED const struct breakdown *breakdown, const struct figures *figures,
		     struct json_object *json)
{
	json_add_number(json, "calls", calls_of(figures));
	json_add_number(json, "unfinished", figures->sums[UNFINISHED]);
	json_add_number(json, "untimed", figures->durations.untimed);
	json_add_number(json, "total_ns", figures->sums[TOTAL_NS]);
	json_add_number(json, "self_ns", figures->sums[SELF_NS]);
	report_percentiles_json(&figures->durations, json);
	report_errors_json(&figures->durations, json);
}

const struct breakdown_view calls_breakdown = {
	.read = read_calls,
	.has_functions = true,
	.rank = rank,
	.print_heading = print_heading,
	.add_columns = add_columns,
	.add_cells = add_cells,
	.add_json = add_json,
};
