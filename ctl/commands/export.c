/* tracectl export: a trace in another tool's format. */
#include "ctl/command.h"
#include "ctl/exporting.h"
#include "ctl/input.h"

struct settings {
	struct input input;
	const char *format, *output;
	bool lines;
};

static int export(void *parsed, const struct operands *operands)
{
	const struct settings *settings = parsed;
	const struct event_selection *selection = &settings->input.selection;
	CLEANUP(source_freep) struct source *source = NULL;
	const struct exporter *exporter;
	int status;

	if (!settings->format)
		return usage_error("export", "choose a --format: " EXPORT_FORMATS);
	exporter = export_find_format(settings->format);
	if (!exporter)
		return EXIT_USAGE;
	if (selection->keys.count && !exporter->has_roots)
		return usage_error("export", "--by goes with --format folded or flamegraph");
	if (exporter->is_trace && (selection->frames.names.count || selection->frames.paths.count))
		return usage_error("export",
				   "a trace keeps every frame; hide them when you read it");
	if (exporter->is_trace && selection->frames.folded)
		return usage_error("export",
				   "a trace keeps every frame; fold them when you read it");
	if (settings->lines && !exporter->has_source_lines)
		return usage_error("export", "--lines goes with --format flamegraph");
	status = input_open(&settings->input, operands, &source);
	if (status != EXIT_SUCCESS)
		return status;
	source->wants_source_lines = settings->lines;
	return export_source(source, exporter, settings->output);
}

static const struct flag flags[] = {
	{ "format", 0, FLAG_TEXT, offsetof(struct settings, format), "FORMAT",
	  .help = "One of: " EXPORT_FORMATS, .choices = EXPORT_FORMATS },
	{ "output", 'o', FLAG_TEXT, offsetof(struct settings, output), "FILE",
	  .help = "Where to write", .fallback = "standard output" },
	{ "lines", 0, FLAG_SWITCH, offsetof(struct settings, lines),
	  .help = "Put the hot source lines, with their text, into the flame graph's page" },
	{ 0 },
};

static const struct flag_table table = { .flags = flags };

COMMAND(.name = "export", .group = COMMANDS_READING, .run = export,
	.settings = &(struct settings){ 0 },
	.summary = "Write a trace as a flame graph, or for another tool",
	.usage = "[FILE...] --format FORMAT [-o OUT]",
	.description =
		"Converts traces, by default tracectl.trace. Several files are merged.\n"
		"flamegraph is one HTML page that works offline, with every mode that has stacks. "
		"folded is the text that other flame graph tools read, of the first of sampling, "
		"trace, gpu and memory mode that the trace has. perfetto is for ui.perfetto.dev, "
		"pprof for 'go tool pprof', otlp for an OpenTelemetry receiver, lcov for genhtml, "
		"and jsonl has every event in time order. trace is the selected events as one "
		"file, for tracectl itself.",
	.flags = FLAGS({ &table, 0 }, { &group_flags, offsetof(struct settings, input) },
		       INPUT_FLAGS(struct settings)),
	.examples = EXAMPLES(
		{ "A flame graph for the browser",
		  "tracectl export --format flamegraph -o flame.html" },
		{ "The last two seconds on a timeline",
		  "tracectl export app.trace --from -2s --format perfetto -o app.pftrace" },
		{ "Half an hour of one unit, to hand on",
		  "tracectl export --capture fleet --unit nginx --from 03:00 --to 03:30 --format "
		  "trace -o night.trace" },
		{ "Calls that took over a millisecond",
		  "tracectl export --format jsonl | jq 'select(.duration_ns > 1e6)'" }));
