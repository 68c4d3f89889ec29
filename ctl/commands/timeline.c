/* tracectl timeline: what happened, in order. */
#include "ctl/command.h"
#include "ctl/input.h"
#include "ctl/modes/mode.h"
#include "ctl/terminal/terminal.h"

#define DEFAULT_ROWS 500
#define DEFAULT_JSON_ROWS 100000
#define UNSET (UINT64_MAX - 1)

struct settings {
	struct input input;
	uint64_t max_rows;
	bool json;
};

static int show_modes(struct source *source, const struct settings *settings)
{
	AUTO_JSON struct json_object *json = settings->json ? json_object_new_object() : NULL;
	bool first = true;
	struct error error;

	foreach_mode_in(mode, source_modes(source)) {
		timeline_view *view = mode_views(mode)->timeline;

		if (!view)
			continue;
		if (!json && !first)
			putchar('\n');
		first = false;
		source_begin(source, MODE_BIT(mode));
		if (view(source, settings->max_rows,
			 json ? json_add_object(json, mode_name(mode)) : NULL, &error) < 0)
			return print_error("%s", error.text);
	}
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
	CLEANUP(source_freep) struct source *source = NULL;

	if (settings->max_rows == UNSET)
		settings->max_rows = settings->json ? DEFAULT_JSON_ROWS : DEFAULT_ROWS;
	if (settings->max_rows == 0)
		settings->max_rows = UINT64_MAX;
	return input_open(&settings->input, operands, &source) ?: show_modes(source, settings);
}

static const struct flag flags[] = {
	{ "max-rows", 'n', FLAG_NUMBER, offsetof(struct settings, max_rows), "N",
	  .help = "At most this many rows, the earliest; 0 for all",
	  .fallback = "500; 100000 in JSON" },
	{ 0 },
};

static const struct flag_table table = { .flags = flags };

COMMAND(.name = "timeline", .group = COMMANDS_READING, .run = timeline,
	.settings = &(struct settings){ .max_rows = UNSET },
	.summary = "Show calls or GPU jobs in the order of time", .usage = "[OPTIONS] [FILE...]",
	.description = "Shows the recorded calls of each thread in a trace (by default "
		       "tracectl.trace), nested as they were made, with their durations. Draws "
		       "each GPU job or ROCm kernel as a row of letters under a time ruler.",
	.flags = FLAGS({ &table, 0 }, { &json_flag, offsetof(struct settings, json) },
		       INPUT_FLAGS(struct settings)),
	.examples = EXAMPLES({ "The first calls", "tracectl timeline" },
			     { "One thread's last 50 ms",
			       "tracectl timeline app.trace --tid 4242 --from -50ms" }));
