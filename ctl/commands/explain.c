/* tracectl explain: what held the slowest calls up. */
#include "ctl/views/explain.h"
#include "base/alloc.h"
#include "ctl/command.h"
#include "ctl/input.h"
#include "ctl/terminal/terminal.h"
#include "ctl/views/report.h"

#define DEFAULT_SLOWEST 3
#define MAX_SLOWEST 10000

struct settings {
	struct input input;
	const char *function;
	uint64_t slowest;
	bool json;
};

/* The trace's own options, without those that --explain replaces. */
static char *record_command(const struct source *source, bool needs_calls)
{
	static const char *const targets[] = { "--pid ",    "--container ", "--pod ",
					       "--cgroup ", "--unit ",	    "--all" };
	const char *options = trace_reader_header(source->reader, 0)->options;
	char *line = xstrdup("tracectl record --explain");
	bool has_target = false;

	while (*options) {
		const char *next = strstr(options, " --") ?: options + strlen(options);
		bool is_target = false;

		for (size_t i = 0; i < ARRAY_SIZE(targets); i++)
			is_target |= !!text_after(options, targets[i]);
		if (is_target || text_after(options, "--function ") ||
		    text_after(options, "--span ") || text_after(options, "--arg ")) {
			AUTO_FREE char *start = line;

			line = xasprintf("%s %.*s", start, (int)(next - options), options);
		}
		has_target |= is_target;
		options = next + (*next == ' ');
	}
	AUTO_FREE char *start = line;
	bool has_calls = strstr(start, " --function ") || strstr(start, " --span ");

	return xasprintf("%s%s%s", start,
			 !has_calls && (needs_calls || has_target) ? " --function FUNCTION" : "",
			 has_target ? "" : " -- COMMAND...");
}

static int explain_absence(const struct source *source, const struct subjects *subjects)
{
	AUTO_FREE char *command = record_command(source, true);

	if (*source->why_outside.text)
		return print_error("nothing to explain: %s", source->why_outside.text);
	if (!subjects_can_be_calls(source))
		return print_error("the trace has %s; record with: %s",
				   subjects->function || source->narrowed
					   ? "no traced calls"
					   : "no traced calls, and is not of a command",
				   command);
	if (subjects->unrecorded)
		return print_error(
			"those calls were all too short to be recorded; record with a lower "
			"--threshold");
	return print_error("no recorded call %s; 'tracectl report' lists those of the trace",
			   subjects->function ? "matches --function"
			   : source->narrowed ? "matches the filters"
					      : "is in the trace");
}

static void show(struct explanation *explanation, struct source *source, bool as_json)
{
	AUTO_JSON struct json_object *json = as_json ? json_object_new_object() : NULL;
	struct json_object *calls = json ? json_add_array(json, "calls") : NULL;

	if (!json)
		report_gaps(source);
	vec_foreach(slow, &explanation->subjects.slowest) {
		if (json) {
			explain_add_json(&explanation->graph, slow, json_add_object(calls, NULL));
			continue;
		}
		if (slow != explanation->subjects.slowest.items)
			fputs("\n\n", stdout);
		explain_print(&explanation->graph, slow);
	}
	if (json) {
		report_gaps_json(source, json);
		json_print(json, stdout);
	}
	fflush(stdout);
	input_warn_of_losses(source);
}

static int explain_source(struct source *source, const struct settings *settings)
{
	CLEANUP(explanation_clear) struct explanation explanation = { 0 };
	AUTO_FREE char *command = record_command(source, settings->function);
	struct error error;
	int r = explanation_read(&explanation, source, settings->function, settings->slowest,
				 &error);

	if (r == -ENODATA)
		return print_error("%s; record with: %s", error.text, command);
	if (r < 0)
		return print_error("%s", error.text);
	if (!explanation.subjects.slowest.count)
		return explain_absence(source, &explanation.subjects);
	if (subjects_can_be_calls(source) &&
	    explanation.subjects.slowest.items->subject.kind == SUBJECT_COMMAND)
		print_warning(
			"no call of the chosen functions was recorded, so this is of the command");
	show(&explanation, source, settings->json);
	return EXIT_SUCCESS;
}

static int explain(void *parsed, const struct operands *operands)
{
	const struct settings *settings = parsed;
	CLEANUP(source_freep) struct source *source = NULL;

	if (settings->slowest < 1 || settings->slowest > MAX_SLOWEST)
		return usage_error("explain", "--slowest takes a number from 1 to %d", MAX_SLOWEST);
	return input_open(&settings->input, operands, &source) ?: explain_source(source, settings);
}

static const struct flag flags[] = {
	{ "function", 'f', FLAG_TEXT, offsetof(struct settings, function), "GLOB",
	  .help = "Only the calls and spans of this name" },
	{ "slowest", 'n', FLAG_NUMBER, offsetof(struct settings, slowest), "N",
	  .help = "How many calls to explain", .fallback = "3" },
	{ 0 },
};

static const struct flag_table table = { .flags = flags };

COMMAND(.name = "explain", .group = COMMANDS_READING, .run = explain,
	.settings = &(struct settings){ .slowest = DEFAULT_SLOWEST },
	.summary = "Show what held the slowest calls up, in any thread or process",
	.usage = "[OPTIONS] [FILE...]",
	.description =
		"Follows each wait of the slowest calls or spans back through the threads that "
		"ended it, and prints that critical path beside a median call's. With no traced "
		"calls it explains the recorded command, process by process. The trace, by "
		"default tracectl.trace, is one of 'tracectl record --explain'.\n"
		"Filters choose the calls. Their paths go through any thread of the trace.",
	.flags = FLAGS({ &table, 0 }, { &json_flag, offsetof(struct settings, json) },
		       { &subject_flags, offsetof(struct settings, input) },
		       { &frame_flags, offsetof(struct settings, input) },
		       { &stored_capture_flags, offsetof(struct settings, input) }),
	.examples = EXAMPLES(
		{ "The three slowest calls", "tracectl explain" },
		{ "The slowest call of one function", "tracectl explain -f lookup --slowest 1" },
		{ "The call that triggered a snapshot", "tracectl explain app.trace.1" }));
