/* report --by and --every, for any mode. */
#include "base/alloc.h"
#include "ctl/terminal/chart.h"
#include "ctl/views/report.h"
#include "export/values_json.h"

#include <ctype.h>

struct printer {
	const struct breakdown *breakdown;
	const struct breakdown_view *view;
	const struct grouping *groups;
	const struct slice *all;
	uint64_t top;
	bool draws_charts;
};

struct row {
	struct slice slice;
	struct figures whole; /* the sums of what it is a part of */
	size_t omitted;	      /* if not 0, it only says that so many rows were left out */
};

typedef VEC(struct row) row_list;

static void add_text_or_null(struct json_object *json, const char *key, const char *text)
{
	json_add_text(json, key, *text ? text : NULL);
}

static void add_key(const struct printer *printer, uint32_t id, struct json_object *item)
{
	const struct group *group = grouping_group(printer->groups, id);
	struct json_object *json = json_add_object(item, "key");

	for (size_t i = 0; i < printer->groups->keys->count; i++) {
		const struct group_key *key = &printer->groups->keys->items[i];
		struct trace_value value;

		if (key->kind == KEY_VALUE && grouping_value(printer->groups, id, i, &value))
			value_json_add(json, key->name, &value, item);
		else if (*group->values[i] && (key->kind == KEY_PID || key->kind == KEY_TID))
			json_add_number(json, key->name, strtoul(group->values[i], NULL, 10));
		else
			add_text_or_null(json, key->name, group->values[i]);
	}
	if (*group->pod)
		json_add_text(json, "pod", group->pod);
	if (*group->namespace)
		json_add_text(json, "namespace", group->namespace);
}

static void add_figures(const struct printer *printer, const struct slice *slice,
			struct json_object *json)
{
	const struct trace_reader *reader = printer->breakdown->source->reader;
	CLEANUP(slice_list_clear) slice_list parts = { 0 };
	struct json_object *list;

	printer->view->add_json(printer->breakdown, &slice->figures, json);
	if (!printer->view->has_functions)
		return;
	parts = breakdown_split(printer->breakdown, slice, SPLIT_FUNCTIONS);
	list = json_add_array(json, "functions");
	for (size_t i = 0; i < MIN(parts.count, printer->top); i++) {
		uint32_t function = parts.items[i].key.function;
		struct json_object *item = json_add_object(list, NULL);

		json_add_text(item, "name", trace_function_name(reader, function));
		json_add_text(item, "object",
			      path_base(trace_function_object(reader, function)->path));
		printer->view->add_json(printer->breakdown, &parts.items[i].figures, item);
	}
}

static void add_groups(const struct printer *printer, const struct slice *whole,
		       struct json_object *json)
{
	CLEANUP(slice_list_clear)
	slice_list parts = breakdown_split(printer->breakdown, whole, SPLIT_GROUPS);
	struct json_object *list = json_add_array(json, "groups");

	for (size_t i = 0; i < MIN(parts.count, printer->top); i++) {
		struct json_object *item = json_add_object(list, NULL);

		add_key(printer, parts.items[i].key.group, item);
		add_figures(printer, &parts.items[i], item);
	}
}

static void add_intervals(const struct printer *printer, struct json_object *json)
{
	CLEANUP(slice_list_clear)
	slice_list parts = breakdown_split(printer->breakdown, printer->all, SPLIT_INTERVALS);
	struct json_object *list = json_add_array(json, "intervals");

	vec_foreach(part, &parts) {
		struct json_object *item = json_add_object(list, NULL);

		json_add_number(item, "wall_ns",
				breakdown_wall_time(printer->breakdown, part->key.interval));
		json_add_number(item, "duration_ns", printer->breakdown->every_ns);
		json_add_number(item, "recorded_ns", part->recorded_ns);
		add_figures(printer, part, item);
		if (printer->groups->keys->count)
			add_groups(printer, part, item);
	}
}

/* Takes the figures of `slice`, or splits it by each dimension from `next` on that is in use. */
static void list_rows(const struct printer *printer, struct slice *slice, const struct slice *whole,
		      enum dimension next, row_list *rows)
{
	CLEANUP(slice_list_clear) slice_list parts = { 0 };

	next += next == SPLIT_GROUPS && !printer->groups->keys->count;
	next += next == SPLIT_FUNCTIONS && !printer->view->has_functions;
	if (next > SPLIT_FUNCTIONS || !slice->cell_count) {
		vec_push(rows, { .slice = *slice });
		memcpy(vec_last(rows).whole.sums, whole->figures.sums, sizeof(whole->figures.sums));
		slice->figures.durations = (struct call_sum){ 0 };
		return;
	}
	parts = breakdown_split(printer->breakdown, slice, next);
	for (size_t i = 0; i < MIN(parts.count, printer->top); i++)
		list_rows(printer, &parts.items[i], slice, next + 1, rows);
	if (parts.count > printer->top)
		vec_push(rows, { .slice.key = slice->key, .omitted = parts.count - printer->top });
}

static void row_list_clear(row_list *rows)
{
	vec_foreach(row, rows)
		slice_clear(&row->slice);
	vec_free(rows);
}

/* For each nanosecond that was recorded, so that a part of an interval compares with a whole one.
 */
static double rate_of(const struct printer *printer, const struct slice *slice)
{
	uint64_t sum = slice->figures.sums[printer->all->figures.sums[0] ? 0 : 1];

	return slice->recorded_ns ? (double)sum / slice->recorded_ns : 0;
}

static void add_name_columns(const struct printer *printer, struct table *table)
{
	vec_foreach(key, printer->groups->keys) {
		AUTO_FREE char *title = xstrdup(key->name);

		title[0] = toupper(title[0]);
		table_column(table, title, COLUMN_TEXT);
	}
	if (printer->view->has_functions)
		table_column(table, "Function", COLUMN_SYMBOL);
}

static void add_names(const struct printer *printer, struct cell_key key, struct table *table)
{
	for (size_t i = 0; i < printer->groups->keys->count; i++) {
		AUTO_FREE char *title = grouping_title(printer->groups, key.group, i);

		table_cell(table, "%s", title);
		if (!*grouping_group(printer->groups, key.group)->values[i])
			table_style(table, STYLE_DIM);
	}
	if (printer->view->has_functions)
		table_cell(table, "%s", trace_function_name(printer->groups->reader, key.function));
}

/* Ends a row with empty cells, but for a remark in its last. */
static void end_row(struct table *table, const char *remark)
{
	while ((table->cells.count + 1) % table->columns.count)
		table_cell(table, "%s", "");
	table_cell(table, "%s", remark);
	table_style(table, STYLE_DIM);
}

static void add_omitted(struct table *table, size_t count)
{
	AUTO_FREE char *remark = xasprintf("... and %s more", count_text(count).text);

	end_row(table, remark);
}

static void print_intervals(const struct printer *printer)
{
	const struct breakdown *breakdown = printer->breakdown;
	CLEANUP(slice_list_clear)
	slice_list parts = breakdown_split(breakdown, printer->all, SPLIT_INTERVALS);
	CLEANUP(row_list_clear) row_list rows = { 0 };
	AUTO_TABLE struct table table = { 0 };
	bool has_names = printer->groups->keys->count || printer->view->has_functions;
	double highest = 0;

	vec_foreach(part, &parts)
		list_rows(printer, part, printer->all, SPLIT_GROUPS, &rows);
	vec_foreach(row, &rows)
		highest = MAX(highest, rate_of(printer, &row->slice));
	table_column(&table, "From", COLUMN_FIXED);
	printer->view->add_columns(&printer->all->figures, &table);
	table_column(&table, "", COLUMN_FIXED);
	add_name_columns(printer, &table);
	vec_foreach(row, &rows) {
		const struct slice *slice = &row->slice;

		table_cell(&table, "%s",
			   wall_time_text(breakdown_wall_time(breakdown, slice->key.interval),
					  breakdown->every_ns)
				   .text);
		if (row->omitted) {
			add_omitted(&table, row->omitted);
			continue;
		}
		if (!slice->cell_count && !slice->recorded_ns) {
			end_row(&table, "not recorded");
			continue;
		}
		printer->view->add_cells(&(struct breakdown_row){ breakdown, slice, &row->whole },
					 &table);
		chart_bar(&table, printer->draws_charts ? rate_of(printer, slice) : 0, highest);
		if (slice->cell_count)
			add_names(printer, slice->key, &table);
		else if (has_names)
			end_row(&table, "");
	}
	table_print(&table, stdout);
}

static void add_history(const struct printer *printer, const struct slice *slice,
			struct table *table)
{
	CLEANUP(slice_list_clear) slice_list parts = { 0 };
	AUTO_VEC VEC(double) rates = { 0 };

	if (printer->draws_charts)
		parts = breakdown_split(printer->breakdown, slice, SPLIT_INTERVALS);
	vec_foreach(part, &parts)
		vec_push(&rates, rate_of(printer, part));
	chart_sparkline(table, rates.items, rates.count);
}

static void print_groups(const struct printer *printer)
{
	struct slice all = *printer->all;
	CLEANUP(row_list_clear) row_list rows = { 0 };
	AUTO_TABLE struct table table = { 0 };

	list_rows(printer, &all, &all, SPLIT_GROUPS, &rows);
	printer->view->add_columns(&all.figures, &table);
	table_column(&table, printer->draws_charts ? "Over time" : "", COLUMN_FIXED);
	add_name_columns(printer, &table);
	vec_foreach(row, &rows) {
		if (row->omitted) {
			add_omitted(&table, row->omitted);
			continue;
		}
		printer->view->add_cells(
			&(struct breakdown_row){ printer->breakdown, &row->slice, &row->whole },
			&table);
		add_history(printer, &row->slice, &table);
		add_names(printer, row->slice.key, &table);
	}
	table_print(&table, stdout);
}

static void print_tables(const struct printer *printer)
{
	bool has_intervals = printer->breakdown->every_ns;

	report_gaps(printer->breakdown->source);
	printer->view->print_heading(printer->breakdown, printer->all);
	if (!printer->all->cell_count)
		return;
	if (has_intervals)
		print_intervals(printer);
	if (!printer->groups->keys->count)
		return;
	if (has_intervals)
		putchar('\n');
	print_groups(printer);
}

int report_breakdown(struct source *source, const struct breakdown_view *view,
		     const struct report_options *options, struct json_object *json,
		     struct error *error)
{
	CLEANUP(breakdown_clear)
	struct breakdown breakdown = { .source = source,
				       .every_ns = options->every_ns,
				       .rank = options->sort ? view->rank : NULL,
				       .rank_key = options->sort };
	CLEANUP(slice_clear) struct slice all = { 0 };
	const struct printer printer = { .breakdown = &breakdown,
					 .view = view,
					 .groups = &source->groups,
					 .all = &all,
					 .top = options->top,
					 .draws_charts =
						 options->every_ns && isatty(STDOUT_FILENO) };
	int r = breakdown_build(&breakdown, view->read, error);

	if (r < 0)
		return r;
	all = breakdown_whole(&breakdown);
	if (!json) {
		print_tables(&printer);
		return 0;
	}
	if (view->add_summary)
		view->add_summary(&breakdown, &all.figures, json);
	if (source->groups.keys->count)
		add_groups(&printer, &all, json);
	if (options->every_ns)
		add_intervals(&printer, json);
	return 0;
}
