/* tracectl timeline: what happened, in order. */
#include "ctl/command.h"
#include "ctl/input.h"
#include "ctl/modes/mode.h"
#include "ctl/terminal/terminal.h"

#include <strings.h>

#define DEFAULT_ROWS 500
#define DEFAULT_JSON_ROWS 100000
#define UNSET (UINT64_MAX - 1)

struct settings {
	struct input input;
	struct timeline_options options;
	const char *sort;
	bool json;
};

static int show_modes(struct source *source, const struct settings *settings)
{
	AUTO_JSON struct json_object *json = settings->json ? json_object_new_object() : NULL;
	bool sorts = settings->options.longest_first || settings->options.min_duration_ns;
	bool first = true;
	struct error error;

	foreach_mode_in(mode, source_modes(source)) {
		timeline_view *view = mode_views(mode)->timeline;

		if (!view || (sorts && !mode_views(mode)->timeline_sorts))
			continue;
		if (!json && !first)
			putchar('\n');
		first = false;
		source_begin(source, MODE_BIT(mode));
		if (view(source, &settings->options,
			 json ? json_add_object(json, mode_name(mode)) : NULL, &error) < 0)
			return print_error("%s", error.text);
	}
	if (first && sorts)
		return print_error(
			"--sort duration and --min-duration are for traced calls, and none "
			"are selected; record with --function or --span");
	if (first && settings->input.selection.modes)
		return usage_error(
			"timeline",
			"a timeline shows calls or GPU jobs, so --mode needs trace or gpu");
	if (first)
		return print_error(
			"a timeline shows calls or GPU jobs, and this trace has neither; "
			"record with --function or --mode gpu, or try 'tracectl report'");
	if (json)
		json_print(json, stdout);
	fflush(stdout);
	input_warn_of_losses(source);
	return EXIT_SUCCESS;
}

static int timeline(void *parsed, const struct operands *operands)
{
	struct settings *settings = parsed;
	struct timeline_options *options = &settings->options;
	CLEANUP(source_freep) struct source *source = NULL;

	options->longest_first = strcasecmp(settings->sort, "duration") == 0;
	if (!options->longest_first && strcasecmp(settings->sort, "time") != 0)
		return usage_error("timeline", "--sort takes time or duration, not '%s'",
				   settings->sort);
	if (options->max_rows == UNSET)
		options->max_rows = settings->json ? DEFAULT_JSON_ROWS : DEFAULT_ROWS;
	if (options->max_rows == 0)
		options->max_rows = UINT64_MAX;
	return input_open(&settings->input, operands, &source) ?: show_modes(source, settings);
}

static const struct flag flags[] = {
	{ "max-rows", 'n', FLAG_NUMBER, offsetof(struct settings, options.max_rows), "N",
	  .help = "At most this many rows, the earliest or the longest; 0 for all",
	  .fallback = "500; 100000 in JSON" },
	{ "sort", 0, FLAG_TEXT, offsetof(struct settings, sort), "KEY",
	  .help = "With duration, the longest calls of all threads come first", .fallback = "time",
	  .choices = "time duration" },
	{ "min-duration", 0, FLAG_DURATION, offsetof(struct settings, options.min_duration_ns),
	  "TIME", .help = "Leave out shorter calls" },
	{ 0 },
};

static const struct flag_table table = { .flags = flags };

COMMAND(.name = "timeline", .group = COMMANDS_READING, .run = timeline,
	.settings = &(struct settings){ .options.max_rows = UNSET, .sort = "time" },
	.summary = "Show calls or GPU jobs in the order of time", .usage = "[OPTIONS] [FILE...]",
	.description = "Shows the recorded calls of each thread in a trace (by default "
		       "tracectl.trace), nested as they were made, with their durations. Draws "
		       "each GPU job or ROCm kernel as a row of letters under a time ruler.",
	.flags = FLAGS({ &table, 0 }, { &json_flag, offsetof(struct settings, json) },
		       INPUT_FLAGS(struct settings)),
	.examples = EXAMPLES({ "The first calls", "tracectl timeline" },
			     { "The ten slowest", "tracectl timeline --sort duration -n 10" },
			     { "One thread's last 50 ms",
			       "tracectl timeline app.trace --tid 4242 --from -50ms" }));
