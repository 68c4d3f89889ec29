#include "ctl/views/top_window.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/units.h"
#include "ctl/views/report.h"

#define CALLERS_MIN_PERCENT 1.0

/* In the order of enum hotspot_order. */
static const char *const hotspot_orders[] = { "self", "total", "name" };
static const char *const call_orders[] = {
	"total", "self", "calls", "median", "p99", "max", "name"
};

static int load_mode(struct top_window *window, enum mode mode, struct error *error)
{
	int r = profile_build(window->source, mode, &window->profiles[mode], error);

	if (r < 0)
		return r;
	if (mode != MODE_CALLS) {
		window->spots[mode] = hotspots_find(window->profiles[mode], HOTSPOT_FUNCTION);
		return 0;
	}
	source_begin(window->source, MODE_BIT(mode));
	return call_figures_read(&window->calls, window->source, false, error);
}

int top_window_load(const char *const *paths, size_t count, const struct event_selection *selection,
		    struct top_window **out, struct error *error)
{
	CLEANUP(top_window_freep) struct top_window *window = xcalloc(1, sizeof(*window));
	int r = source_open(paths, count, selection, NULL, &window->source, error);

	for (int mode = 0; r >= 0 && mode < MODE_COUNT; mode++) {
		if ((source_modes(window->source) & MODE_BIT(mode)) && profile_mode(mode))
			r = load_mode(window, mode, error);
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
		vec_free(&window->spots[mode]);
		profile_free(window->profiles[mode]);
	}
	call_figures_clear(&window->calls);
	source_free(window->source);
	free(window);
}

const char *top_order_name(enum mode mode, unsigned int order)
{
	return mode == MODE_CALLS ? call_orders[order % ARRAY_SIZE(call_orders)]
				  : hotspot_orders[order % ARRAY_SIZE(hotspot_orders)];
}

static void list_hotspots(const hotspot_list *spots, struct weight all, size_t limit,
			  struct table *table, name_list *names)
{
	table_column(table, "Self", COLUMN_NUMBER);
	table_column(table, "Total", COLUMN_NUMBER);
	table_column(table, all.blocked ? "Blocked" : "", COLUMN_NUMBER);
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

static void add_call_row(struct table *table, const struct call_row *row, uint64_t duration_ns)
{
	const uint64_t latencies[] = { call_sum_quantile(&row->sum, 0.5),
				       call_sum_quantile(&row->sum, 0.99), row->sum.max_ns };
	double rate = (double)(row->sum.timed + row->sum.untimed) * NS_PER_SEC / (duration_ns ?: 1);

	if (row->throttled_ns)
		table_cell(table, "-");
	else if (rate < 100)
		table_cell(table, "%.1f", rate);
	else
		table_cell(table, "%s", count_text(rate).text);
	table_share(table, percent(row->sum.total_ns, duration_ns));
	table_cell(table, "%.1f%%", percent(row->sum.self_ns, duration_ns));
	for (size_t i = 0; i < ARRAY_SIZE(latencies); i++)
		table_duration(table, row->sum.timed, latencies[i]);
	table_cell(table, "%s", row->name);
	table_cell(table, "%s", row->throttled_ns ? "throttled" : "");
}

static void list_calls(const struct top_window *window, size_t limit, struct table *table,
		       name_list *names)
{
	static const char *const titles[] = { "Calls/s", "Total", "Self", "Median", "p99", "Max" };

	for (size_t i = 0; i < ARRAY_SIZE(titles); i++)
		table_column(table, titles[i], COLUMN_NUMBER);
	table_column(table, "Function", COLUMN_SYMBOL);
	table_column(table, "", COLUMN_FIXED);
	for (size_t i = 0; i < MIN(window->calls.rows.count, limit); i++) {
		add_call_row(table, &window->calls.rows.items[i],
			     source_span(window->source).duration_ns);
		vec_push(names, window->calls.rows.items[i].name);
	}
}

void top_window_functions(struct top_window *window, enum mode mode, unsigned int order,
			  size_t limit, struct table *table, name_list *names)
{
	if (mode == MODE_CALLS) {
		call_figures_sort(&window->calls, call_sort_key(top_order_name(mode, order)));
		list_calls(window, limit, table, names);
		return;
	}
	hotspots_sort(&window->spots[mode], order % ARRAY_SIZE(hotspot_orders), STATE_ANY);
	list_hotspots(&window->spots[mode], profile_total(window->profiles[mode]), limit, table,
		      names);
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
	uint64_t duration_ns = source_span(window->source).duration_ns, count = 0;
	uint64_t lost = trace_reader_summary(profile->reader)->mode_counts[mode].lost;
	AUTO_FREE char *load =
		xasprintf(", %.0f%% %s",
			  percent(profile_ns(profile, profile_total(profile).running), duration_ns),
			  mode == MODE_GPU ? "GPU" : "CPU");
	AUTO_FREE char *losses = xasprintf(", %s LOST", count_text(lost).text);

	if (mode == MODE_CALLS) {
		vec_foreach(row, &window->calls.rows)
			count += row->sum.timed + row->sum.untimed;
	} else {
		vec_foreach(entry, &profile->entries)
			count += entry->count;
	}
	return xasprintf("%s %s in %s%s%s", count_text(count).text, profile_mode(mode)->count_name,
			 duration_text(duration_ns).text, mode == MODE_CALLS ? "" : load,
			 lost ? losses : "");
}
