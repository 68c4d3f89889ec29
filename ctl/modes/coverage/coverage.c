/* The report of coverage mode: covered of possible, and what never ran. */
#include "analysis/coverage/coverage.h"
#include "base/alloc.h"
#include "base/text.h"
#include "base/units.h"
#include "ctl/command.h"
#include "ctl/views/object_labels.h"
#include "ctl/views/report.h"

#define UNDECODED_ROWS 5

/* Rounded down, so that 100.0% means all. */
static double share(struct coverage_count tally)
{
	uint64_t permille = tally.possible ? tally.covered * 1000 / tally.possible : 0;

	return (double)permille / 10;
}

static bool is_missed(const struct covered_function *function)
{
	return !function->hit && !function->unprobed;
}

static void add_tally(struct json_object *json, struct coverage_count tally)
{
	json_add_number(json, "covered", tally.covered);
	json_add_number(json, "possible", tally.possible);
}

static void add_totals(struct json_object *json, const struct coverage_result *result,
		       const struct coverage_totals *totals)
{
	struct json_object *units;

	add_tally(json, coverage_tally(result, totals));
	units = json_add_object(json, "totals");
	add_tally(json_add_object(units, "functions"), totals->functions);
	if (!result->by_block)
		return;
	add_tally(json_add_object(units, "blocks"), totals->blocks);
	add_tally(json_add_object(units, "lines"), totals->lines);
}

static void add_function(struct json_object *item, struct source *source,
			 const struct coverage_result *result,
			 const struct covered_function *function)
{
	const struct covered_object *object = &result->objects.items[function->object];

	json_add_text(item, "name", function->name);
	json_add_text(item, "object", path_base(object->path));
	if (object->has_other_build)
		json_add_text(item, "build_id", object->build_id);
	json_add_text(item, "file", *function->file ? function->file : NULL);
	json_add_number(item, "line", function->line);
	json_add_number(item, "offset", function->offset);
	if (function->unprobed)
		return;
	json_add_bool(item, "hit", function->hit);
	if (function->hit) {
		json_add_number(item, "first_hit_ns", function->first_hit_ns);
		json_add_number(item, "tid", trace_thread(source->reader, function->thread)->tid);
	}
	if (result->by_block) {
		add_tally(json_add_object(item, "blocks"), function->blocks);
		json_add_bool(item, "decoded", !function->undecoded);
	}
}

static void add_sources(struct json_object *list, const struct coverage_result *result)
{
	vec_foreach(source, &result->sources) {
		struct json_object *item = json_add_object(list, NULL), *missed;

		json_add_text(item, "file", *source->path ? source->path : NULL);
		add_totals(item, result, &source->totals);
		if (!result->by_block)
			continue;
		missed = json_add_array(item, "missed_lines");
		for (size_t i = source->first_line; i < source->first_line + source->line_count;
		     i++)
			if (!result->lines.items[i].hit)
				json_add_number(missed, NULL, result->lines.items[i].line);
	}
}

static void add_json(struct json_object *json, struct source *source,
		     const struct coverage_result *result, const struct report_options *options)
{
	struct json_object *objects, *functions, *unprobed;
	uint64_t listed = 0;

	json_add_text(json, "granularity", result->by_block ? "block" : "function");
	add_totals(json, result, &result->totals);
	objects = json_add_array(json, "objects");
	vec_foreach(object, &result->objects) {
		struct json_object *item = json_add_object(objects, NULL);

		json_add_text(item, "path", object->path);
		json_add_text(item, "build_id", object->build_id);
		add_totals(item, result, &object->totals);
	}
	add_sources(json_add_array(json, "files"), result);
	functions = json_add_array(json, "functions");
	unprobed = json_add_array(json, "unprobed");
	vec_foreach(function, &result->functions) {
		if (function->unprobed)
			add_function(json_add_object(unprobed, NULL), source, result, function);
		else if ((!options->missed || !function->hit) && listed++ < options->top)
			add_function(json_add_object(functions, NULL), source, result, function);
	}
}

static void tally_columns(struct table *table, const struct coverage_result *result)
{
	static const char *const units[] = { "Functions", "Blocks", "Lines" };

	for (size_t i = 0; i < (result->by_block ? ARRAY_SIZE(units) : 1); i++)
		table_number_columns(table, units[i], "");
}

static void tally_cells(struct table *table, const struct coverage_result *result,
			const struct coverage_totals *totals)
{
	const struct coverage_count tallies[] = { totals->functions, totals->blocks,
						  totals->lines };

	for (size_t i = 0; i < (result->by_block ? ARRAY_SIZE(tallies) : 1); i++) {
		if (!tallies[i].possible) {
			table_cell(table, "-");
			table_cell(table, "%s", "");
			continue;
		}
		table_cell(table, "%s/%s", count_text(tallies[i].covered).text,
			   count_text(tallies[i].possible).text);
		table_cell(table, "%.1f%%", share(tallies[i]));
	}
}

static void print_objects(const struct coverage_result *result)
{
	AUTO_TABLE struct table table = { 0 };

	tally_columns(&table, result);
	table_column(&table, "Object", COLUMN_PATH);
	vec_foreach(object, &result->objects) {
		tally_cells(&table, result, &object->totals);
		if (object->has_other_build)
			table_cell(&table, "%s (build %.12s)", object->path, object->build_id);
		else
			table_cell(&table, "%s", object->path);
	}
	table_print(&table, stdout);
}

static uint64_t missed_in(const struct covered_source *source)
{
	struct coverage_count tally =
		source->totals.lines.possible ? source->totals.lines : source->totals.functions;

	return tally.possible - tally.covered;
}

static int compare_by_missed(const void *left, const void *right)
{
	const struct covered_source *a = left, *b = right;

	return COMPARE(!*a->path, !*b->path) ?: COMPARE(missed_in(b), missed_in(a)) ?:
						strcmp(a->path, b->path);
}

static void print_sources(struct coverage_result *result, uint64_t top)
{
	AUTO_TABLE struct table table = { 0 };
	size_t shown = MIN(result->sources.count, top);

	if (result->sources.count == 1 && !*result->sources.items[0].path)
		return;
	vec_sort(&result->sources, compare_by_missed);
	tally_columns(&table, result);
	table_column(&table, "Source file", COLUMN_PATH);
	for (const struct covered_source *source = result->sources.items;
	     source < result->sources.items + shown; source++) {
		tally_cells(&table, result, &source->totals);
		table_cell(&table, "%s", *source->path ? source->path : "(no line information)");
	}
	report_table(NULL, &table);
	report_omitted(shown, result->sources.count, "source files");
}

static void print_missed_functions(const struct coverage_result *result, uint64_t top,
				   bool has_gaps)
{
	AUTO_TABLE struct table table = { 0 };
	CLEANUP(object_labels_clear) struct object_labels labels = { 0 };
	size_t count = 0;

	vec_foreach(object, &result->objects)
		object_labels_add(&labels, object->path, object->build_id);
	table_column(&table, has_gaps ? "Not seen to run" : "Never ran", COLUMN_SYMBOL);
	table_column(&table, "Object", COLUMN_PATH);
	table_column(&table, "Source", COLUMN_PATH);
	vec_foreach(function, &result->functions) {
		const struct covered_object *object = &result->objects.items[function->object];
		AUTO_FREE char *label = NULL;

		if (!is_missed(function) || count++ >= top)
			continue;
		label = object_label(&labels, object->path, object->build_id);
		table_cell(&table, "%s", function->name);
		table_cell(&table, "%s", label);
		table_style(&table, STYLE_DIM);
		table_cell_if(&table, *function->file, "%s:%u", function->file, function->line);
	}
	if (count)
		table_print(&table, stdout);
	else
		puts("Every function ran.");
	report_omitted(top, count, "functions");
}

/* "file: 3-9, 14", where a range is broken only by a line that ran. */
static void print_missed_lines(const struct coverage_result *result,
			       const struct covered_source *source)
{
	const struct covered_line *lines = result->lines.items + source->first_line;
	AUTO_FREE char *path = text_escape(source->path);
	const char *separator = ": ";

	fputs(path, stdout);
	for (size_t first = 0, end; first < source->line_count; first = end + 1) {
		for (end = first; end < source->line_count && !lines[end].hit;)
			end++;
		if (end == first)
			continue;
		printf("%s%u", separator, lines[first].line);
		if (end - first > 1)
			printf("-%u", lines[end - 1].line);
		separator = ", ";
	}
	putchar('\n');
}

static void print_missed(const struct coverage_result *result, uint64_t top, bool has_gaps)
{
	size_t count = 0;

	print_missed_functions(result, top, has_gaps);
	if (result->totals.lines.covered < result->totals.lines.possible)
		printf("\n%sLines that %s%s\n", style(stdout, STYLE_BOLD),
		       has_gaps ? "were not seen to run" : "never ran", style(stdout, STYLE_PLAIN));
	vec_foreach(source, &result->sources)
		if (source->totals.lines.covered < source->totals.lines.possible && count++ < top)
			print_missed_lines(result, source);
	report_omitted(top, count, "source files");
}

static void print_limits(const struct coverage_result *result, bool undecoded, const char *what)
{
	size_t count = 0;

	vec_foreach(function, &result->functions) {
		AUTO_FREE char *escaped = NULL;
		AUTO_FREE char *name = NULL;

		if (!(undecoded ? function->undecoded : function->unprobed) ||
		    count++ >= UNDECODED_ROWS)
			continue;
		escaped = text_escape(function->name);
		name = text_shorten(escaped, COLUMN_SYMBOL, 60);
		if (count == 1)
			printf("\n%s: %s", what, name);
		else
			printf(", %s", name);
	}
	if (count > UNDECODED_ROWS)
		printf(" and %s more", count_text(count - UNDECODED_ROWS).text);
	if (count)
		putchar('\n');
}

static void print_text(struct source *source, struct coverage_result *result,
		       const struct report_options *options)
{
	struct coverage_count tally = coverage_tally(result, &result->totals);
	bool has_gaps = source->gaps.count > 0;

	report_gaps(source);
	report_heading("Coverage", "%s of %s %s %s (%.1f%%)", count_text(tally.covered).text,
		       count_text(tally.possible).text, result->by_block ? "blocks" : "functions",
		       has_gaps ? "were seen to run" : "ran", share(tally));
	if (!result->functions.count)
		return;
	if (options->missed) {
		print_missed(result, options->top, has_gaps);
	} else {
		print_objects(result);
		print_sources(result, options->top);
	}
	print_limits(result, true, "Could not be decoded, so only the entry counts");
	print_limits(result, false, "Could not be probed, and not counted");
}

static int report(struct source *source, const struct report_options *options,
		  struct json_object *json, struct error *error)
{
	CLEANUP(coverage_clear) struct coverage_result result = { 0 };
	int r = coverage_build(source, &result, error);
	struct coverage_count tally;

	if (r < 0)
		return r;
	if (json)
		add_json(json, source, &result, options);
	else
		print_text(source, &result, options);
	tally = coverage_tally(&result, &result.totals);
	if (options->fail_under <= 0 ||
	    (tally.possible && 100.0 * tally.covered / tally.possible >= options->fail_under))
		return 0;
	error_format(error, "coverage is %.1f%%, under the %g%% of --fail-under", share(tally),
		     options->fail_under);
	return REPORT_FELL_SHORT;
}

static const struct flag flags[] = {
	{ "missed", 0, FLAG_SWITCH, REPORT_FIELD(missed), .help = "Coverage: list what never ran" },
	{ "fail-under", 0, FLAG_CUSTOM, REPORT_FIELD(fail_under), "PCT",
	  .help = "Coverage: exit with status 1 if less than this ran" },
	{ 0 },
};

static int check_flags(const struct report_options *options, uint32_t *modes)
{
	if (!options->missed && options->fail_under < 0)
		return 0;
	if (options->breaks_down)
		return usage_error("report",
				   "--missed and --fail-under do not go with --by or --every");
	*modes = *modes ?: MODE_BIT(MODE_COVERAGE);
	if (options->tree || options->callers || options->lines ||
	    !(*modes & MODE_BIT(MODE_COVERAGE)))
		return usage_error("report",
				   "--missed and --fail-under are for the report of coverage mode");
	return 0;
}

extern const struct breakdown_view coverage_breakdown;

const struct mode_views coverage_views = {
	.report = report,
	.breakdown = &coverage_breakdown,
	.report_flags = flags,
	.check_report_flags = check_flags,
	.own_format = "lcov",
};
