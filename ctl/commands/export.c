/* tracectl export: a trace in another tool's format. */
#include "export/export.h"
#include "base/text.h"
#include "ctl/command.h"
#include "ctl/exporting.h"
#include "ctl/input.h"
#include "ctl/output.h"
#include "ctl/terminal/terminal.h"

struct settings {
	struct input input;
	const char *format, *output;
};

static const struct exporter *find_format(const char *format)
{
	const struct exporter *exporter = exporter_find(format);
	struct suggestion suggestion = { .typed = format };

	if (exporter)
		return exporter;
	for (size_t i = 0; exporter_at(i); i++)
		suggestion_consider(&suggestion, exporter_at(i)->name);
	if (suggestion.best)
		print_error("unknown format '%s'; did you mean '%s'?", format, suggestion.best);
	else
		print_error("unknown format '%s'; the formats are: " EXPORT_FORMATS, format);
	return NULL;
}

static int export_source(struct source *source, const struct exporter *exporter, const char *path)
{
	struct output output;
	struct error error;
	int status = output_open(&output, path, exporter->binary);

	if (status != EXIT_SUCCESS)
		return status;
	if (isatty(fileno(output.stream)))
		source_set_progress(source, NULL);
	if (exporter->write(source, output.stream, &error) < 0)
		status = print_error("%s", error.text);
	status = output_close(&output, status);
	if (status == EXIT_SUCCESS)
		input_warn_of_losses(source);
	return status;
}

int export_check_format(const char *format, uint32_t modes, const char *output)
{
	const struct exporter *exporter = find_format(format);
	struct error error;

	if (!exporter)
		return EXIT_USAGE;
	if (exporter->check_modes && exporter->check_modes(modes, &error) < 0) {
		print_error("--format %s: %s", exporter->name, error.text);
		return EXIT_USAGE;
	}
	return output_check(output, exporter->binary);
}

int export_trace_file(const char *trace_path, const char *format, const char *output)
{
	const struct exporter *exporter = find_format(format);
	CLEANUP(source_freep) struct source *source = NULL;
	const struct input everything = { 0 };

	if (!exporter)
		return EXIT_USAGE;
	return input_open_file(&everything, trace_path, &source)
		       ?: export_source(source, exporter, output);
}

static int export(void *parsed, const struct operands *operands)
{
	const struct settings *settings = parsed;
	CLEANUP(source_freep) struct source *source = NULL;
	const struct exporter *exporter;

	if (!settings->format)
		return usage_error("export", "choose a --format: " EXPORT_FORMATS);
	exporter = find_format(settings->format);
	if (!exporter)
		return EXIT_USAGE;
	return input_open(&settings->input, operands, &source)
		       ?: export_source(source, exporter, settings->output);
}

static int run(int argc, char **argv)
{
	return flags_run(argc, argv, &(struct settings){ 0 }, export);
}

static const struct flag flags[] = {
	{ "format", 0, FLAG_TEXT, offsetof(struct settings, format), "FORMAT",
	  .help = "One of: " EXPORT_FORMATS, .choices = EXPORT_FORMATS },
	{ "output", 'o', FLAG_TEXT, offsetof(struct settings, output), "FILE",
	  .help = "Where to write", .fallback = "standard output" },
	{ 0 },
};

static const struct flag_table table = { .flags = flags };

COMMAND(.name = "export", .group = COMMANDS_READING, .run = run,
	.summary = "Write a trace as a flame graph, or for another tool",
	.usage = "[FILE...] --format FORMAT [-o OUT]",
	.description =
		"Converts traces, by default tracectl.trace. Several files are merged.\n"
		"flamegraph is one HTML page that works offline, and folded is the text that "
		"other flame graph tools read; both show the first of sampling, trace and gpu "
		"mode that the trace has. perfetto is for ui.perfetto.dev, pprof for 'go tool "
		"pprof', lcov for genhtml, and jsonl has every event in time order.",
	.flags = FLAGS({ &table, 0 }, INPUT_FLAGS(struct settings)),
	.examples = EXAMPLES(
		{ "A flame graph for the browser",
		  "tracectl export --format flamegraph -o flame.html" },
		{ "The last two seconds on a timeline",
		  "tracectl export app.trace --from -2s --format perfetto -o app.pftrace" },
		{ "Calls that took over a millisecond",
		  "tracectl export --format jsonl | jq 'select(.duration_ns > 1e6)'" }));
