/* Coverage mode under --by and --every: who was first to run each function, and when. */
#include "ctl/views/report.h"

/* Each rotated file repeats the hits of those before it. */
static int read_hits(struct breakdown *breakdown, struct error *error)
{
	CLEANUP(idmap_clear) struct idmap counted = { 0 };
	struct source *source = breakdown->source;
	struct trace_event event;
	int r;

	source_begin(source, MODE_BIT(MODE_COVERAGE));
	while ((r = source_next(source, &event, error)) > 0) {
		uint64_t key;

		if (event.kind != TRACE_COVERAGE_HIT)
			continue;
		key = idmap_pair(grouping_find(&source->groups, event.thread),
				 event.coverage_hit.function);
		if (!idmap_get(&counted, key))
			breakdown_figures(breakdown, event.time_ns, event.thread, 0)->sums[0]++;
		idmap_set(&counted, key, true);
	}
	return r;
}

static void print_heading(UNUSED const struct breakdown *breakdown, const struct slice *all)
{
	report_heading("Coverage", "%s",
		       all->cell_count ? "a capture sees only the first run of each function"
				       : "no function was seen to run");
}

static void add_columns(UNUSED const struct figures *all, struct table *table)
{
	table_number_columns(table, "Functions first run");
}

static void add_cells(const struct breakdown_row *row, struct table *table)
{
	table_cell(table, "%s", count_text(row->slice->figures.sums[0]).text);
}

static void add_json(UNUSED const struct breakdown *breakdown, const struct figures *figures,
		     struct json_object *json)
{
	json_add_number(json, "first_runs", figures->sums[0]);
}

const struct breakdown_view coverage_breakdown = {
	.read = read_hits,
	.print_heading = print_heading,
	.add_columns = add_columns,
	.add_cells = add_cells,
	.add_json = add_json,
};
