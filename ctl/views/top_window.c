#include "ctl/views/top_window.h"

#include "base/alloc.h"
#include "ctl/views/report.h"

#define CALLERS_MIN_PERCENT 1.0

/* In the order of enum hotspot_order. */
static const char *const hotspot_orders[] = { "self", "total", "name" };

static int load_hotspots(const struct profile *profile, void **rows, UNUSED struct error *error)
{
	hotspot_list *spots = *rows = xmalloc(sizeof(*spots));

	*spots = hotspots_find(profile, HOTSPOT_FUNCTION);
	return 0;
}

static void free_hotspots(void *rows)
{
	vec_free((hotspot_list *)rows);
	free(rows);
}

static void list_hotspots(void *rows, const struct profile *profile, size_t order, size_t limit,
			  struct table *table, name_list *names)
{
	struct weight all = profile_total(profile);
	hotspot_list *spots = rows;

	hotspots_sort(spots, order, STATE_ANY);
	table_number_columns(table, "Self", "Total", all.blocked ? "Blocked" : "");
	table_column(table, "Function", COLUMN_SYMBOL);
	table_column(table, "Object", COLUMN_TEXT);
	for (size_t i = 0; i < MIN(spots->count, limit); i++) {
		const struct hotspot *spot = &spots->items[i];

		table_share(table, percent(weight_sum(spot->self), weight_sum(all)));
		table_cell(table, "%.1f%%", percent(weight_sum(spot->total), weight_sum(all)));
		table_cell_if(table, spot->total.blocked, "%.1f%%",
			      percent(spot->total.blocked, weight_sum(all)));
		table_cell(table, "%s", spot->name);
		table_cell(table, "%s", spot->object);
		table_style(table, STYLE_DIM);
		vec_push(names, spot->name);
	}
}

static const struct top_table *table_of(enum mode mode)
{
	static const struct top_table hotspots = { hotspot_orders, ARRAY_SIZE(hotspot_orders),
						   load_hotspots,  free_hotspots,
						   list_hotspots,  NULL };

	return mode_views(mode)->top ?: &hotspots;
}

int top_window_load(const char *const *paths, size_t count, const struct event_selection *selection,
		    bool for_people, struct top_window **out, struct error *error)
{
	CLEANUP(top_window_freep) struct top_window *window = xcalloc(1, sizeof(*window));
	int r = source_open(paths, count, selection, NULL, &window->source, error);

	if (r < 0)
		return r;
	window->source->leaves_stacks_in_place = true;
	window->source->frames.folds |= for_people ? FOLD_LIBRARIES | FOLD_GENERICS : 0;
	for (int mode = 0; r >= 0 && mode < MODE_COUNT; mode++) {
		const struct profile_type *type = mode_views(mode)->profile;

		if (type && (source_modes(window->source) & MODE_BIT(mode)))
			r = profile_build(window->source, type, &window->profiles[mode], error)
				    ?: table_of(mode)->load(window->profiles[mode],
							    &window->rows[mode], error);
	}
	if (r < 0)
		return r;
	*out = TAKE(window);
	return 0;
}

void top_window_free(struct top_window *window)
{
	if (!window)
		return;
	for (int mode = 0; mode < MODE_COUNT; mode++) {
		if (window->rows[mode])
			table_of(mode)->free(window->rows[mode]);
		profile_free(window->profiles[mode]);
	}
	source_free(window->source);
	free(window);
}

const char *top_order_name(enum mode mode, unsigned int order)
{
	return table_of(mode)->orders[order % table_of(mode)->order_count];
}

void top_window_functions(struct top_window *window, enum mode mode, unsigned int order,
			  size_t limit, struct table *table, name_list *names)
{
	const struct top_table *top = table_of(mode);

	top->list(window->rows[mode], window->profiles[mode], order % top->order_count, limit,
		  table, names);
}

void top_window_callers(const struct top_window *window, enum mode mode, const char *function,
			struct table *table)
{
	const struct report_options options = { .top = UINT64_MAX,
						.callers = true,
						.min_percent = CALLERS_MIN_PERCENT };
	CLEANUP(call_tree_clear) struct call_tree tree = { 0 };

	call_tree_add_callers(&tree, window->profiles[mode], function);
	call_tree_sort(&tree, CALL_TREE_BY_WEIGHT);
	report_tree_table(&tree, &options, table);
}

char *top_window_summary(const struct top_window *window, enum mode mode)
{
	const struct profile *profile = window->profiles[mode];
	const struct top_table *top = table_of(mode);
	const char *device = mode_views(mode)->device;
	uint64_t duration_ns = source_span(window->source).duration_ns, count = 0;
	uint64_t lost = trace_reader_summary(profile->reader)->mode_counts[mode].lost;
	AUTO_FREE char *load = xasprintf(
		", %.0f%% %s",
		percent(profile_value(profile, profile_total(profile).running), duration_ns),
		device ?: "");
	AUTO_FREE char *losses = xasprintf(", %s LOST", count_text(lost).text);

	vec_foreach(entry, &profile->entries)
		count += entry->count;
	if (top->count)
		count = top->count(window->rows[mode]);
	return xasprintf("%s %s in %s%s%s%s%s%s", count_text(count).text, profile->type->count_name,
			 duration_text(duration_ns).text, device ? load : "",
			 profile->caveat ? ", " : "", profile->caveat ?: "", lost ? losses : "",
			 trace_reader_summary(profile->reader)->complete ? ""
									 : ", names still loading");
}
