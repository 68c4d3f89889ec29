/* Memory mode under --by and --every. The sums are changes, and so may be below zero. */
#include "ctl/modes/memory/memory.h"

enum {
	LIVE,
	RESIDENT,
	ALLOCATED,
};

static void add_change(void *breakdown, const struct usage_change *change)
{
	bool is_heap = usage_is_heap(change->site);
	struct figures *figures = breakdown_figures(breakdown, change->time_ns, change->thread, 0);

	figures->sums[is_heap ? LIVE : RESIDENT] += change->live_bytes;
	figures->sums[ALLOCATED] += is_heap ? change->allocated_bytes : 0;
}

static int read_changes(struct breakdown *breakdown, struct error *error)
{
	CLEANUP(usage_clear) struct usage usage = { .changed = add_change, .context = breakdown };
	int r;

	source_begin_without_stacks(breakdown->source, MODE_BIT(MODE_MEMORY));
	r = usage_read(&usage, breakdown->source, error);
	usage_caveats(&usage, breakdown->source->notifier);
	return r;
}

static void print_heading(const struct breakdown *breakdown, const struct slice *all)
{
	if (!all->cell_count)
		report_nothing(breakdown->source, &resident_profile);
	else
		report_heading("Memory", "what has grown in %s",
			       duration_text(all->recorded_ns).text);
}

static void add_columns(UNUSED const struct figures *all, struct table *table)
{
	table_number_columns(table, "Live heap", "Resident", "Allocated");
}

/* An estimate of all that has been allocated can fall, which hides what was allocated meanwhile. */
static bool is_revised(const struct figures *figures)
{
	return (int64_t)figures->sums[ALLOCATED] < 0;
}

static void add_cells(const struct breakdown_row *row, struct table *table)
{
	const struct figures *figures = &row->slice->figures;

	memory_bytes_cell(table, (int64_t)figures->sums[LIVE], true);
	memory_bytes_cell(table, (int64_t)figures->sums[RESIDENT], true);
	if (is_revised(figures))
		table_cell(table, "unknown");
	else
		memory_bytes_cell(table, (int64_t)figures->sums[ALLOCATED], false);
}

static void add_json(UNUSED const struct breakdown *breakdown, const struct figures *figures,
		     struct json_object *json)
{
	json_add_signed(json, "grown_bytes", (int64_t)figures->sums[LIVE]);
	json_add_signed(json, "resident_grown_bytes", (int64_t)figures->sums[RESIDENT]);
	json_add(json, "allocated_bytes",
		 is_revised(figures) ? NULL : json_object_new_uint64(figures->sums[ALLOCATED]));
}

const struct breakdown_view memory_breakdown = {
	.read = read_changes,
	.print_heading = print_heading,
	.add_columns = add_columns,
	.add_cells = add_cells,
	.add_json = add_json,
};
