/* Views of any profile: its heading, its call trees and its hot lines. */
#include "analysis/source_line.h"
#include "base/alloc.h"
#include "base/text.h"
#include "ctl/views/report.h"

#define MAX_INDENT 60

bool report_profile_heading(const struct profile *profile)
{
	const struct profile_type *type = profile->type;
	struct weight total = profile_total(profile);
	uint64_t all = weight_sum(total);
	struct quantity value = type->unit->text(profile_value(profile, all));
	struct quantity span = duration_text(source_span(profile->source).duration_ns);

	if (!all)
		report_nothing(profile->source, type);
	else if (profile->period_ns)
		report_heading(type->title, "%s samples, %s of %s time in %s", count_text(all).text,
			       value.text, total.blocked ? "thread" : "CPU", span.text);
	else
		report_heading(type->title, "%s in %s%s%s", value.text, span.text,
			       profile->caveat ? ", " : "", profile->caveat ?: "");
	return all;
}

struct json_object *report_hotspot_json(const struct hotspot *spot, struct json_object *list)
{
	struct json_object *item = json_add_object(list, NULL);

	json_add_text(item, "name", spot->name);
	json_add_text(item, "object", spot->object);
	json_add_number(item, "self", weight_sum(spot->self));
	json_add_number(item, "total", weight_sum(spot->total));
	json_add_number(item, "self_blocked", spot->self.blocked);
	json_add_number(item, "total_blocked", spot->total.blocked);
	json_add_text(item, "file", *spot->file ? spot->file : NULL);
	json_add_number(item, "line", spot->line);
	return item;
}

/* The nodes that the options leave, depth first. */
static id_list visible_nodes(const struct call_tree *tree, const struct report_options *options)
{
	const struct call_node *nodes = tree->nodes.items;
	double lightest = options->min_percent / 100 * weight_sum(nodes[0].total);
	AUTO_VEC VEC(uint64_t) siblings = { 0 }; /* seen so far, at each depth */
	id_list visible = { 0 };
	bool shown = true;

	for (uint32_t id = 0; (id = call_tree_next(tree, id, shown));) {
		uint32_t depth = nodes[id].depth;

		vec_extend(&siblings, (size_t)depth + 2);
		siblings.items[depth + 1] = 0;
		shown = siblings.items[depth]++ < options->top &&
			weight_sum(nodes[id].total) >= lightest;
		if (shown)
			vec_push(&visible, id);
	}
	return visible;
}

void report_tree_table(const struct call_tree *tree, const struct report_options *options,
		       struct table *table)
{
	AUTO_VEC id_list visible = visible_nodes(tree, options);
	AUTO_VEC VEC(int) indents = { 0 }; /* by depth */
	AUTO_FREE uint32_t *children = xcalloc(tree->nodes.count, sizeof(*children));
	struct weight all = tree->nodes.items[0].total;

	vec_foreach(id, &visible)
		children[tree->nodes.items[*id].parent]++;
	table_number_columns(table, "Total", options->callers ? "" : "Self",
			     all.blocked ? "Blocked" : "");
	table_column(table, options->callers ? "Function, then its callers" : "Function",
		     COLUMN_SYMBOL);
	table_column(table, "Object", COLUMN_TEXT);
	vec_foreach(id, &visible) {
		const struct call_node *node = &tree->nodes.items[*id];
		/* Only children stay in one column, or deep stacks would run off the screen. */
		bool branch = !node->parent || children[node->parent] > 1;
		int indent;

		vec_extend(&indents, (size_t)node->depth + 1);
		indent = indents.items[node->depth - 1] + (branch && node->parent);
		indents.items[node->depth] = indent;
		table_share(table, percent(weight_sum(node->total), weight_sum(all)));
		table_cell_if(table, !options->callers && weight_sum(node->self), "%.1f%%",
			      percent(weight_sum(node->self), weight_sum(all)));
		table_cell_if(table, node->total.blocked, "%.1f%%",
			      percent(node->total.blocked, weight_sum(all)));
		table_cell(table, "%*s%s%s", MIN(indent * 2, MAX_INDENT), "", branch ? "- " : "  ",
			   node->name);
		table_cell(table, "%s", node->object);
		table_style(table, STYLE_DIM);
	}
}

/* Flat, since stacks run deeper than JSON parsers nest. */
static void add_tree(const struct call_tree *tree, const struct report_options *options,
		     struct json_object *list)
{
	AUTO_VEC id_list visible = visible_nodes(tree, options);

	vec_foreach(id, &visible) {
		const struct call_node *node = &tree->nodes.items[*id];
		struct json_object *item = json_add_object(list, NULL);

		json_add_number(item, "depth", node->depth - 1);
		json_add_text(item, "name", node->name);
		json_add_text(item, "object", node->object);
		if (options->tree)
			json_add_number(item, "self", weight_sum(node->self));
		json_add_number(item, "total", weight_sum(node->total));
		json_add_number(item, "total_blocked", node->total.blocked);
	}
}

void report_tree(const struct profile *profile, const struct report_options *options,
		 struct json_object *json)
{
	CLEANUP(call_tree_clear) struct call_tree tree = { 0 };
	AUTO_TABLE struct table table = { 0 };

	call_tree_add(&tree, profile, options->callers ? CALL_TREE_INVERTED : CALL_TREE_PROCESSES);
	call_tree_sort(&tree, CALL_TREE_BY_WEIGHT);
	if (json) {
		add_tree(&tree, options,
			 json_add_array(json, options->callers ? "callers" : "tree"));
	} else if (report_profile_heading(profile)) {
		report_tree_table(&tree, options, &table);
		table_print(&table, stdout);
	}
}

static void print_lines(const hotspot_list *spots, struct weight all, uint64_t top)
{
	AUTO_TABLE struct table table = { 0 };
	size_t count = MIN(spots->count, top);

	table_number_columns(&table, "Self", all.blocked ? "Blocked" : "");
	table_column(&table, "Line", COLUMN_PATH);
	table_column(&table, "Function", COLUMN_TEXT);
	table_column(&table, "Source", COLUMN_TEXT);
	for (const struct hotspot *spot = spots->items; spot < spots->items + count; spot++) {
		AUTO_FREE char *source = source_line_read(spot->file, spot->line);

		table_share(&table, percent(weight_sum(spot->self), weight_sum(all)));
		table_cell_if(&table, spot->self.blocked, "%.1f%%",
			      percent(spot->self.blocked, weight_sum(all)));
		if (*spot->file)
			table_cell(&table, "%s:%u", path_base(spot->file), spot->line);
		else
			table_cell(&table, "%s", spot->object);
		table_style(&table, *spot->file ? STYLE_BLUE : STYLE_DIM);
		table_cell(&table, "%s", spot->name);
		table_cell(&table, "%s", source ?: "");
	}
	table_print(&table, stdout);
	report_omitted(count, spots->count, "lines");
}

void report_lines(const struct profile *profile, const struct report_options *options,
		  struct json_object *json)
{
	AUTO_VEC hotspot_list spots = hotspots_find(profile, HOTSPOT_LINE);
	struct json_object *list = json ? json_add_array(json, "lines") : NULL;
	bool any_line = false;

	while (spots.count && !weight_sum(vec_last(&spots).self))
		spots.count--;
	vec_foreach(spot, &spots)
		any_line |= spot->line != 0;
	if (spots.count && !any_line)
		print_warning("the trace has no source lines; build with -g, or add them with "
			      "'tracectl symbolize'");
	for (size_t i = 0; list && i < MIN(spots.count, options->top); i++)
		report_hotspot_json(&spots.items[i], list);
	if (!list)
		print_lines(&spots, profile_total(profile), options->top);
}
