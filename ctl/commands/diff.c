/* tracectl diff: what got slower or faster between two traces, or two windows of time. */
#include "analysis/diff.h"
#include "base/alloc.h"
#include "ctl/command.h"
#include "ctl/input.h"
#include "ctl/modes/mode.h"
#include "ctl/output.h"
#include "ctl/terminal/table.h"
#include "export/flamegraph.h"

#include <math.h>
#include <strings.h>

#define DEFAULT_ROWS 25
#define UNSET UINT64_MAX

enum diff_format {
	DIFF_TABLE,
	DIFF_JSON,
	DIFF_FLAMEGRAPH,
};

static const char *const format_names[] = { "table", "json", "flamegraph", NULL };
static const char *const normalization_names[] = { "share", "rate", "none", NULL };

static const char *const verdict_names[] = {
	[DIFF_SAME] = "",   [DIFF_MORE] = "more", [DIFF_LESS] = "less",
	[DIFF_NEW] = "new", [DIFF_GONE] = "gone",
};

struct window {
	const char *text; /* as it was typed; NULL if it was not */
	struct time_bound from, to;
};

struct settings {
	struct input input;
	struct window before, after;
	int format, normalization;
	uint64_t top;
	const char *output;
	bool json, only_new, has_normalization;
};

struct side {
	char *name;	    /* for messages */
	struct input input; /* a shallow copy of the settings' */
	struct source *source;
	struct profile *profile;
};

struct comparison {
	const struct settings *settings;
	struct profile *before, *after;
};

static void add_change(struct json_object *parent, const char *key, struct change change,
		       enum normalization normalization)
{
	struct json_object *json = json_add_object(parent, key);
	double factor = normalization == NORMALIZE_NONE ? 1 : 100;

	json_add_real(json, "before", factor * change.before);
	json_add_real(json, "after", factor * change.after);
	json_add_real(json, "change", factor * (change.after - change.before));
}

static uint64_t total_value(const struct profile *profile)
{
	return profile_value(profile, weight_sum(profile_total(profile)));
}

static void add_value(struct json_object *json, const char *name, const struct profile *profile,
		      uint64_t value)
{
	AUTO_FREE char *key = xasprintf("%s_%s", name, profile->type->unit->symbol);

	json_add_number(json, key, value);
}

static void add_side(struct json_object *json, const struct profile *profile)
{
	struct span span = source_span(profile->source);

	add_value(json, "total", profile, total_value(profile));
	json_add_number(json, "wall_ns", source_wall_time(profile->source, span.start_ns));
	json_add_number(json, "duration_ns", span.duration_ns);
}

static void write_json(const struct comparison *comparison, const diff_list *rows, FILE *stream)
{
	const struct settings *settings = comparison->settings;
	AUTO_JSON struct json_object *json = json_object_new_object();
	struct json_object *list;

	json_add_text(json, "mode", mode_name(comparison->after->type->mode));
	if (comparison->after->type->metric) {
		json_add_text(json, "metric", comparison->after->type->metric);
		json_add_bool(json, "estimated",
			      comparison->before->caveat || comparison->after->caveat);
	}
	json_add_text(json, "normalize", normalization_names[settings->normalization]);
	add_side(json_add_object(json, "before"), comparison->before);
	add_side(json_add_object(json, "after"), comparison->after);
	list = json_add_array(json, "functions");
	for (size_t i = 0; i < MIN(rows->count, settings->top); i++) {
		const struct diff_row *row = &rows->items[i];
		struct json_object *item = json_add_object(list, NULL);

		json_add_text(item, "name", row->name);
		json_add_text(item, "object", row->object);
		add_change(item, "self", row->self, settings->normalization);
		add_change(item, "total", row->total, settings->normalization);
		add_value(item, "self_before", comparison->before, row->self_before);
		add_value(item, "self_after", comparison->after, row->self_after);
		json_add_bool(item, "significant", row->significant);
		json_add_text(item, "verdict", row->verdict ? verdict_names[row->verdict] : NULL);
	}
	json_print(json, stream);
}

/* Without a unit, the value is a fraction. */
static void add_amount(struct table *table, const char *sign, double value,
		       const struct value_unit *unit)
{
	if (unit)
		table_cell(table, "%s%s", sign, unit->text(fmin(value, INT64_MAX)).text);
	else
		table_cell(table, "%s%.1f%%", sign, 100 * value);
}

static void add_difference(struct table *table, struct change change, const struct value_unit *unit)
{
	double difference = change.after - change.before;

	if (difference == 0)
		table_cell(table, "=");
	else
		add_amount(table, difference > 0 ? "+" : "-", fabs(difference), unit);
}

static void print_window(const char *title, const struct source *source, FILE *stream)
{
	struct span span = source_span(source);

	fprintf(stream, "%-7s %s to %s\n", title,
		wall_time_text(source_wall_time(source, span.start_ns), NS_PER_SEC).text,
		wall_time_text(source_wall_time(source, span.end_ns), NS_PER_SEC).text);
}

static void write_table(const struct comparison *comparison, const diff_list *rows, FILE *stream)
{
	static const char *const explanations[] = {
		[NORMALIZE_SHARE] = "as a share of each trace's total",
		[NORMALIZE_RATE] = "per second of recording, 100% being one thread",
		[NORMALIZE_NONE] = "as measured",
	};
	enum normalization normalization = comparison->settings->normalization;
	const struct value_unit *unit = comparison->after->type->unit;
	const struct value_unit *row_unit = normalization == NORMALIZE_NONE ? unit : NULL;
	uint64_t before = total_value(comparison->before), after = total_value(comparison->after);
	size_t count = MIN(rows->count, comparison->settings->top);
	AUTO_TABLE struct table table = { 0 };

	if (comparison->settings->before.text) {
		print_window("Before:", comparison->before->source, stream);
		print_window("After:", comparison->after->source, stream);
	}
	if (comparison->settings->only_new && !count) {
		fputs("No function is new.\n", stream);
		return;
	}
	fprintf(stream, "Total: %s before, %s after (%+.1f%%)\nSelf %s %s:\n\n",
		unit->text(before).text, unit->text(after).text,
		percent((double)after - before, before), unit->measure,
		explanations[normalization]);
	table_number_columns(&table, "Before", "After", "Change");
	table_column(&table, "", COLUMN_FIXED);
	table_column(&table, "With callees", COLUMN_NUMBER);
	table_column(&table, "Function", COLUMN_SYMBOL);
	table_column(&table, "Object", COLUMN_TEXT);
	for (const struct diff_row *row = rows->items; row < rows->items + count; row++) {
		enum style colour = row->self.after > row->self.before ? STYLE_RED : STYLE_GREEN;

		add_amount(&table, "", row->self.before, row_unit);
		add_amount(&table, "", row->self.after, row_unit);
		add_difference(&table, row->self, row_unit);
		table_style(&table, row->significant ? colour : STYLE_DIM);
		table_cell(&table, "%s", verdict_names[row->verdict]);
		add_difference(&table, row->total, row_unit);
		table_cell(&table, "%s", row->name);
		table_cell(&table, "%s", row->object);
		table_style(&table, STYLE_DIM);
	}
	table_print(&table, stream);
	if (count < rows->count)
		fprintf(stream, "... and %s more functions; --top 0 shows all\n",
			count_text(rows->count - count).text);
	if (comparison->before->source->frames.has_folded_unnamed ||
	    comparison->after->source->frames.has_folded_unnamed)
		fputs("\nCode without a name counts under a named caller in the same file, if it "
		      "has "
		      "one; --raw-frames lists it.\n",
		      stream);
	if (comparison->after->period_ns && !comparison->settings->only_new)
		fputs("\nA change with no word beside it is within sampling noise.\n", stream);
}

static void write_result(const struct comparison *comparison, FILE *stream)
{
	const struct settings *settings = comparison->settings;
	const struct profile *before = comparison->before, *after = comparison->after;
	AUTO_VEC diff_list rows = { 0 };

	if (settings->format == DIFF_FLAMEGRAPH) {
		double unit = diff_scale(after, settings->normalization);

		flamegraph_write_diff(
			before, after,
			unit > 0 ? diff_scale(before, settings->normalization) / unit : 1, stream);
		return;
	}
	rows = diff_profiles(before, after, settings->normalization);
	if (settings->only_new)
		diff_keep_new(&rows);
	(settings->format == DIFF_JSON ? write_json : write_table)(comparison, &rows, stream);
}

static void side_clear(struct side *side)
{
	profile_free(side->profile);
	source_free(side->source);
	free(side->name);
}

static int open_side(struct side *side, const struct settings *settings,
		     const struct operands *operands, bool is_after)
{
	const struct window *window = is_after ? &settings->after : &settings->before;

	side->input = settings->input;
	if (!window->text) {
		side->name = xstrdup(operands->words[is_after]);
		return input_open_file(&side->input, side->name, &side->source);
	}
	side->name = xasprintf("--%s %s", is_after ? "after" : "before", window->text);
	side->input.selection.from = window->from;
	side->input.selection.to = window->to;
	return input_open(&side->input, operands, &side->source);
}

/* Offsets differ from build to build, so code without a name is compared under its caller's. */
static void choose_frames(struct source *source, const struct settings *settings)
{
	source->leaves_stacks_in_place = true;
	if (settings->format != DIFF_JSON || source->frames.folds)
		source->frames.folds = FOLD_LIBRARIES | FOLD_UNNAMED |
				       (settings->format == DIFF_FLAMEGRAPH ? 0 : FOLD_GENERICS);
}

/* `other` is the first side's profile, or NULL for that side. */
static int build_side(struct side *side, const struct settings *settings,
		      const struct profile_type *type, const struct profile *other)
{
	struct error error;

	choose_frames(side->source, settings);
	if ((other ? profile_build_metric(side->source, other->type, &side->profile, &error)
		   : profile_build(side->source, type, &side->profile, &error)) < 0)
		return print_error("%s", error.text);
	type = side->profile->type;
	profile_drop_clone_suffixes(side->profile);
	input_warn_of_losses(side->source);
	if (!weight_sum(profile_total(side->profile)))
		return print_error("%s has no %s to compare: %s", side->name, type->count_name,
				   profile_why_empty(side->source, type));
	return EXIT_SUCCESS;
}

static bool has_blocked_time(const struct profile *profile)
{
	vec_foreach(entry, &profile->entries)
		if (entry->state != TRACE_RUNNING)
			return true;
	return false;
}

static void warn_of_overlap(const struct side *before, const struct side *after)
{
	uint64_t start = MAX(before->source->window.start, after->source->window.start);
	uint64_t end = MIN(before->source->window.end, after->source->window.end);

	if (start < end)
		print_warning("the windows overlap for %s from %s, which counts on both sides",
			      duration_text(end - start).text,
			      wall_time_text(start, NS_PER_SEC).text);
}

static int compare(struct settings *settings, const struct operands *operands)
{
	CLEANUP(side_clear) struct side before = { 0 };
	CLEANUP(side_clear) struct side after = { 0 };
	struct output output;
	const struct profile_type *type;
	int status = open_side(&before, settings, operands, false)
			     ?: open_side(&after, settings, operands, true);

	if (status != EXIT_SUCCESS || !before.source || !after.source)
		return status;
	if (settings->before.text)
		warn_of_overlap(&before, &after);
	type = first_profile(source_modes(before.source) & source_modes(after.source));
	if (!type)
		return print_error(
			"%s and %s share none of %s mode; record both with the same options",
			before.name, after.name, modes_with_stacks().text);
	status = build_side(&before, settings, type, NULL);
	if (status == EXIT_SUCCESS)
		status = build_side(&after, settings, type, before.profile)
				 ?: output_open(&output, settings->output, false);
	if (status != EXIT_SUCCESS)
		return status;
	/* A leak that has doubled may well have the same share. */
	if (!settings->has_normalization && type->unit == &unit_bytes)
		settings->normalization = NORMALIZE_NONE;
	if (has_blocked_time(before.profile) != has_blocked_time(after.profile))
		print_warning("only %s has blocked time (--clock wall); --state running compares "
			      "CPU time alone",
			      has_blocked_time(after.profile) ? after.name : before.name);
	write_result(&(struct comparison){ settings, before.profile, after.profile },
		     output.stream);
	return output_close(&output, EXIT_SUCCESS);
}

static int check_sides(const struct settings *settings, const struct operands *operands)
{
	size_t count = operands->count + operands->rest_count;

	if (!settings->before.text && !settings->after.text) {
		if (count != 2 || settings->input.capture || settings->input.state_dir)
			return usage_error("diff", "name two traces, BEFORE and AFTER, or two "
						   "windows with --before and --after");
		return EXIT_SUCCESS;
	}
	if (!settings->before.text || !settings->after.text)
		return usage_error("diff", "give both --before and --after");
	if (selection_limits_times(&settings->input.selection))
		return usage_error("diff", "--from and --to do not go with --before and --after");
	for (size_t i = 0; i < count; i++)
		if (streq(operands->words[i], "-"))
			return usage_error("diff", "standard input cannot be read for two windows; "
						   "save it to a file");
	return EXIT_SUCCESS;
}

static int diff(void *parsed, const struct operands *operands)
{
	struct settings *settings = parsed;

	if (check_sides(settings, operands))
		return EXIT_USAGE;
	if (settings->format == DIFF_FLAMEGRAPH &&
	    (settings->json || settings->top != UNSET || settings->only_new))
		return usage_error("diff", "--json, --top and --new do not go with a flame graph");
	if (settings->format != DIFF_FLAMEGRAPH && settings->input.selection.keys.count)
		return usage_error("diff", "--by goes with --format flamegraph");
	if (settings->json)
		settings->format = DIFF_JSON;
	if (settings->top == UNSET)
		settings->top = settings->format == DIFF_TABLE ? DEFAULT_ROWS : 0;
	if (settings->top == 0)
		settings->top = UINT64_MAX;
	return compare(settings, operands);
}

#define FIELD(name) offsetof(struct settings, name)

static int set_choice(void *settings, const struct flag *flag, const char *value,
		      struct error *error)
{
	const char *const *names =
		flag->offset == FIELD(format) ? format_names : normalization_names;

	for (int i = 0; names[i]; i++) {
		if (strcasecmp(names[i], value) == 0) {
			*(int *)((char *)settings + flag->offset) = i;
			return 0;
		}
	}
	return error_set(error, EINVAL, "--%s takes one of: %s; not '%s'", flag->name,
			 flag->choices, value);
}

/* "FROM..TO", of which one may be left out. */
static int set_window(struct window *window, const struct flag *flag, const char *value,
		      struct error *error)
{
	const char *dots = strstr(value, "..");
	AUTO_FREE char *from = dots ? xstrndup(value, dots - value) : NULL;

	if (!from || streq(value, ".."))
		return error_set(error, EINVAL,
				 "--%s takes FROM..TO, such as 13:00..14:00 or -1h.., not '%s'",
				 flag->name, value);
	*window = (struct window){ .text = value };
	if (*from && input_parse_time(flag, from, &window->from, error) < 0)
		return -EINVAL;
	return dots[2] ? input_parse_time(flag, dots + 2, &window->to, error) : 0;
}

static int set_flag(void *settings, const struct flag *flag, const char *value, struct error *error)
{
	if (flag->offset == FIELD(before) || flag->offset == FIELD(after))
		return set_window((struct window *)((char *)settings + flag->offset), flag, value,
				  error);
	((struct settings *)settings)->has_normalization |= flag->offset == FIELD(normalization);
	return set_choice(settings, flag, value, error);
}

static const struct flag flags[] = {
	{ "before", 0, FLAG_CUSTOM, FIELD(before), "FROM..TO",
	  .help = "The earlier window, in times as for --from; one end may be left out" },
	{ "after", 0, FLAG_CUSTOM, FIELD(after), "FROM..TO", .help = "The later window" },
	{ "new", 0, FLAG_SWITCH, FIELD(only_new),
	  .help = "Only the functions that did not run before, by their total time" },
	{ "normalize", 0, FLAG_CUSTOM, FIELD(normalization), "HOW",
	  .help = "share: of each trace's total; rate: per second, for a service under equal "
		  "load; none: as measured, for two runs of one job",
	  .fallback = "share; none for memory", .choices = "share rate none" },
	{ "format", 0, FLAG_CUSTOM, FIELD(format), "FORMAT", .help = "table, json or flamegraph",
	  .fallback = "table", .choices = "table json flamegraph" },
	{ "output", 'o', FLAG_TEXT, FIELD(output), "FILE", .help = "Where to write",
	  .fallback = "standard output" },
	{ "top", 'n', FLAG_NUMBER, FIELD(top), "N", .help = "At most this many rows; 0 for all",
	  .fallback = "25; all in JSON" },
	{ 0 },
};

static const struct flag_table table = { .flags = flags, .set = set_flag };

COMMAND(.name = "diff", .group = COMMANDS_READING, .run = diff,
	.settings = &(struct settings){ .top = UNSET }, .summary = "Show what got slower or faster",
	.usage = "[OPTIONS] (BEFORE AFTER | [FILE...] --before FROM..TO --after FROM..TO)",
	.description = "Compares two traces, or two windows of the same files, in the first of "
		       "sampling, trace, gpu and memory mode that both "
		       "have. Functions are matched by name, so the builds may differ. Filters "
		       "apply to both.",
	.flags = FLAGS({ &table, 0 }, { &group_flags, FIELD(input) }, { &json_flag, FIELD(json) },
		       INPUT_FLAGS(struct settings)),
	.examples = EXAMPLES(
		{ "Two runs of one job", "tracectl diff old.trace new.trace --normalize none" },
		{ "What is new since a deploy at 14:00",
		  "tracectl diff --capture fleet --before 13:00..14:00 --after 14:05.. --new" },
		{ "A flame graph, red where time grew",
		  "tracectl diff old.trace new.trace --format flamegraph -o diff.html" }));
