/* Memory mode as the reading commands see it, and its table in `top`. */
#include "ctl/modes/memory/memory.h"

#include "base/alloc.h"

/* In the order of enum memory_order. */
static const char *const orders[] = { "live", "resident", "allocated" };

static int load(const struct profile *profile, void **rows, struct error *error)
{
	*rows = xcalloc(1, sizeof(struct memory_summary));
	return memory_summarize(profile->source, *rows, error);
}

static void free_rows(void *rows)
{
	memory_summary_clear(rows);
	free(rows);
}

static int compare_live(const void *left, const void *right)
{
	const struct memory_row *a = left, *b = right;

	return COMPARE(b->live.bytes, a->live.bytes) ?: COMPARE(b->resident.bytes, a->resident.bytes) ?:
	       strcmp(a->name, b->name);
}

static void list(void *rows, UNUSED const struct profile *profile, size_t order, size_t limit,
		 struct table *table, name_list *names)
{
	struct memory_summary *summary = rows;
	bool has_heap = summary->usage.has_heap;

	if (order == MEMORY_BY_GROWTH)
		vec_sort(&summary->functions, compare_live);
	else
		memory_rows_sort(&summary->functions, order);
	if (has_heap)
		table_number_columns(table, "Live", "Allocated");
	table_number_columns(table, "Resident");
	table_column(table, "Trend", COLUMN_FIXED);
	memory_function_columns(table);
	for (size_t i = 0; i < MIN(summary->functions.count, limit); i++) {
		const struct memory_row *row = &summary->functions.items[i];

		if (has_heap) {
			memory_bytes_cell(table, (int64_t)row->live.bytes, false);
			memory_bytes_cell(table, (int64_t)row->allocated_bytes, false);
		}
		memory_bytes_cell(table, (int64_t)row->resident.bytes, false);
		memory_trend_cell(table, has_heap ? &row->live : &row->resident);
		memory_function_cells(table, row);
		vec_push(names, row->name);
	}
}

static const struct top_table top = { orders, ARRAY_SIZE(orders), load, free_rows, list, NULL };

/* A record stands until the next of its site, and counts from the start of its file. */
static bool keeps(struct source *source, UNUSED const struct trace_event *event,
		  UNUSED bool whole_files)
{
	if (source->from_ns && !source->caveats_are_told)
		notify(source->notifier,
		       "with --from, the copy lacks memory that has not changed since then, and "
		       "counts allocations from before; give --from to 'report' instead");
	source->caveats_are_told = true;
	return true;
}

perfetto_part perfetto_write_memory;

const struct mode_views memory_views = {
	.profile = &live_profile,
	.report = memory_report,
	.breakdown = &memory_breakdown,
	.perfetto = perfetto_write_memory,
	.copy = &(const struct copy_rules){ .keeps = keeps },
	.top = &top,
};
