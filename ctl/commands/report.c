/* tracectl report: a summary of each mode in a trace. */
#include "ctl/views/report.h"
#include "ctl/command.h"
#include "ctl/input.h"
#include "ctl/terminal/terminal.h"
#include "ctl/views/stack_advice.h"

#include <malloc.h>

#define DEFAULT_ROWS 25
#define DEFAULT_ROWS_AN_INTERVAL 5
#define DEFAULT_MIN_PERCENT 1.0
#define UNSET (UINT64_MAX - 1)

struct settings {
	struct input input;
	struct report_options options;
	bool json;
};

static int check_views(const struct report_options *options, uint32_t modes)
{
	bool lists_functions = false;
	const char *view = options->tree ? "--tree" : options->callers ? "--callers" : NULL;
	bool has_lines = false;

	foreach_mode_in(mode, modes) {
		lists_functions |= mode_views(mode)->sorts_functions;
		has_lines |= mode_views(mode)->has_lines;
		if (options->breaks_down && !mode_views(mode)->breakdown)
			return print_error(
				"%s mode has no --by or --every; choose others with --mode",
				mode_name(mode));
	}
	if (view && !first_profile(modes))
		return print_error("%s needs stacks, which only %s mode have", view,
				   modes_with_stacks().text);
	if ((options->sort || options->per_thread) && !lists_functions)
		return print_error("--sort and --per-thread need sampling or trace mode");
	if (options->lines && !has_lines)
		return print_error(
			"--lines needs sampling or gpu mode; for coverage, --missed lists lines");
	return EXIT_SUCCESS;
}

static int report_modes(struct source *source, const struct settings *settings)
{
	AUTO_JSON struct json_object *json = settings->json ? json_object_new_object() : NULL;
	struct error error;
	int r = check_views(&settings->options, source_modes(source));

	if (r != EXIT_SUCCESS)
		return r;
	/* So that what the thread that counts samples frees is of use to this one. */
	mallopt(M_ARENA_MAX, 1);
	source->counts_stacks = true;
	source->leaves_stacks_in_place = true;
	source->frames.folds |= json ? 0 : FOLD_LIBRARIES;
	if (source->frames.folds && !settings->options.tree && !settings->options.callers)
		source->frames.folds |= FOLD_GENERICS;
	r = report_all(source, &settings->options, json, &error);
	if (r < 0)
		return print_error("%s", error.text);
	if (json)
		json_print(json, stdout);
	fflush(stdout);
	input_warn_of_losses(source);
	stack_advice_print(source);
	return r == REPORT_FELL_SHORT ? print_error("%s", error.text) : EXIT_SUCCESS;
}

static int report(void *parsed, const struct operands *operands)
{
	struct settings *settings = parsed;
	CLEANUP(source_freep) struct source *source = NULL;
	struct report_options *options = &settings->options;
	uint32_t *modes = &settings->input.selection.modes;
	bool as_tree = options->tree || options->callers;

	if (options->tree + options->callers + options->lines > 1)
		return usage_error("report", "choose one of --tree, --callers and --lines");
	options->breaks_down = options->every_ns || settings->input.selection.keys.count;
	if (options->every_ns && as_tree)
		return usage_error("report", "--every does not go with --tree or --callers");
	if (options->breaks_down && options->lines)
		return usage_error("report", "--lines does not go with --by or --every");
	for (int mode = 0; mode < MODE_COUNT; mode++) {
		const struct mode_views *views = mode_views(mode);

		if (views->check_report_flags && views->check_report_flags(options, modes))
			return EXIT_USAGE;
	}
	if (options->min_percent >= 0 && !as_tree)
		return usage_error("report", "--min-percent goes with --tree or --callers");
	if (options->min_percent < 0)
		options->min_percent = settings->json ? 0 : DEFAULT_MIN_PERCENT;
	if (options->top == UNSET && options->every_ns && !settings->json)
		options->top = DEFAULT_ROWS_AN_INTERVAL;
	if (options->top == UNSET)
		options->top = settings->json || as_tree || options->missed ? 0 : DEFAULT_ROWS;
	if (options->top == 0)
		options->top = UINT64_MAX;
	return input_open(&settings->input, operands, &source) ?: report_modes(source, settings);
}

static int set_percent(void *settings, const struct flag *flag, const char *value,
		       struct error *error)
{
	char *end;
	double number = strtod(value, &end);

	if (end == value || end[*end == '%'] || !(number >= 0 && number <= 100))
		return error_set(error, EINVAL, "--%s takes a number from 0 to 100, not '%s'",
				 flag->name, value);
	*(double *)((char *)settings + flag->offset) = number;
	return 0;
}

static int set_flag(void *settings, const struct flag *flag, const char *value, struct error *error)
{
	struct report_options *options = settings;

	if (flag->offset != REPORT_FIELD(every_ns))
		return set_percent(settings, flag, value, error);
	if (duration_parse(value, &options->every_ns) < 0 || !options->every_ns)
		return error_set(error, EINVAL,
				 "--every takes a duration above 0, such as 1m or 1h, not '%s'",
				 value);
	return 0;
}

static const struct flag flags[] = {
	{ "tree", 0, FLAG_SWITCH, REPORT_FIELD(tree),
	  .help = "A call tree, from the outermost function in" },
	{ "callers", 0, FLAG_SWITCH, REPORT_FIELD(callers),
	  .help = "A call tree, from the hot functions out to their callers" },
	{ "lines", 0, FLAG_SWITCH, REPORT_FIELD(lines),
	  .help = "Source lines in place of functions" },
	{ "every", 0, FLAG_CUSTOM, REPORT_FIELD(every_ns), "DURATION",
	  .help = "A row for each interval of the wall clock, with a chart on a terminal" },
	{ "top", 'n', FLAG_NUMBER, REPORT_FIELD(top), "N",
	  .help = "At most this many rows, or branches at each fork of a tree; 0 for all",
	  .fallback = "25; 5 with --every; all in JSON and trees" },
	{ "min-percent", 0, FLAG_CUSTOM, REPORT_FIELD(min_percent), "PCT",
	  .help = "Leave lighter branches out of a tree", .fallback = "1; 0 in JSON" },
	{ 0 },
};

/* The flags above, and then each mode's own. */
static bool get_flag(UNUSED const struct flag_table *table, size_t index, struct flag *out)
{
	for (int mode = -1; mode < MODE_COUNT; mode++) {
		const struct flag *flag = mode < 0 ? flags : mode_views(mode)->report_flags;

		for (; flag && flag->name; flag++) {
			*out = *flag;
			if (!index--)
				return true;
		}
	}
	return false;
}

static const struct flag_table table = { .get = get_flag, .set = set_flag };

COMMAND(.name = "report", .group = COMMANDS_READING, .run = report,
	.settings = &(struct settings){ .options = { .top = UNSET,
						     .min_percent = -1,
						     .fail_under = -1 } },
	.summary = "Show where the time went", .usage = "[OPTIONS] [FILE...]",
	.description = "Summarises each mode of a trace, by default tracectl.trace. Several files "
		       "are merged. Self is the time in a function's own code; total includes all "
		       "that it called.",
	.flags = FLAGS({ &table, offsetof(struct settings, options) },
		       { &group_flags, offsetof(struct settings, input) },
		       { &json_flag, offsetof(struct settings, json) },
		       INPUT_FLAGS(struct settings)),
	.examples = EXAMPLES({ "The hottest functions", "tracectl report" },
			     { "Who calls them", "tracectl report app.trace --callers" },
			     { "The last ten minutes of a capture in the daemon",
			       "tracectl report --capture fleet --from -10m" },
			     { "Which container used the CPU, hour by hour",
			       "tracectl report --capture fleet --by container --every 1h" }));
