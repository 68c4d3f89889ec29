/* Sampling mode under --by and --every: who used the CPU, and when. */
#include "analysis/sampling/profile.h"
#include "ctl/views/report.h"

enum {
	CPU_NS,
	BLOCKED_NS,
};

/* A sample that stands for a long wait is shared out among the intervals of its periods. */
static void add_sample(struct breakdown *breakdown, const struct trace_event *event)
{
	uint64_t period_ns = source_sample_period(breakdown->source), time_ns = event->time_ns;
	int sum = event->sample.state == TRACE_RUNNING ? CPU_NS : BLOCKED_NS;

	for (uint64_t left = (uint64_t)event->sample.extra_periods + 1, count; left;
	     left -= count) {
		count = left == 1 ? 1
				  : MIN(left, (breakdown_time_into_interval(breakdown, time_ns) -
					       1) / period_ns +
						      1);
		breakdown_figures(breakdown, time_ns, event->thread, 0)->sums[sum] +=
			count * period_ns;
		time_ns -= MIN(time_ns, count * period_ns);
	}
}

static int read_samples(struct breakdown *breakdown, struct error *error)
{
	struct source *source = breakdown->source;
	struct trace_event event;
	int r;

	breakdown->period_ns = source_common_period(source);
	source_begin_without_stacks(source, MODE_BIT(MODE_SAMPLING));
	while ((r = source_next(source, &event, error)) > 0)
		if (event.kind == TRACE_SAMPLE)
			add_sample(breakdown, &event);
	return r;
}

static uint64_t samples_of(const struct breakdown *breakdown, const struct figures *figures)
{
	return (figures->sums[CPU_NS] + figures->sums[BLOCKED_NS] + breakdown->period_ns / 2) /
	       breakdown->period_ns;
}

static void print_heading(const struct breakdown *breakdown, const struct slice *all)
{
	const uint64_t *sums = all->figures.sums;

	if (!all->cell_count)
		report_nothing(breakdown->source, &sampling_profile);
	else
		report_heading(sampling_profile.title, "%s samples, %s of %s time in %s",
			       count_text(samples_of(breakdown, &all->figures)).text,
			       duration_text(sums[CPU_NS] + sums[BLOCKED_NS]).text,
			       sums[BLOCKED_NS] ? "thread" : "CPU",
			       duration_text(all->recorded_ns).text);
}

static void add_columns(const struct figures *all, struct table *table)
{
	table_number_columns(table, "Share", "CPU time", "CPUs",
			     all->sums[BLOCKED_NS] ? "Blocked" : "", "Samples");
}

static void add_cells(const struct breakdown_row *row, struct table *table)
{
	const struct figures *figures = &row->slice->figures;
	uint64_t cpu_ns = figures->sums[CPU_NS];

	table_share(table, percent(cpu_ns, row->whole->sums[CPU_NS]));
	table_duration(table, cpu_ns, cpu_ns);
	table_cell(table, "%.2f", percent(cpu_ns, row->slice->recorded_ns) / 100);
	table_cell_if(table, figures->sums[BLOCKED_NS], "%s",
		      duration_text(figures->sums[BLOCKED_NS]).text);
	table_cell(table, "%s", count_text(samples_of(row->breakdown, figures)).text);
}

static void add_json(const struct breakdown *breakdown, const struct figures *figures,
		     struct json_object *json)
{
	json_add_number(json, "samples", samples_of(breakdown, figures));
	json_add_number(json, "cpu_ns", figures->sums[CPU_NS]);
	json_add_number(json, "blocked_ns", figures->sums[BLOCKED_NS]);
}

static void add_summary(const struct breakdown *breakdown, const struct figures *all,
			struct json_object *json)
{
	add_json(breakdown, all, json);
	json_add_number(json, "period_ns", breakdown->period_ns);
}

const struct breakdown_view sampling_breakdown = {
	.read = read_samples,
	.print_heading = print_heading,
	.add_columns = add_columns,
	.add_cells = add_cells,
	.add_json = add_json,
	.add_summary = add_summary,
};
