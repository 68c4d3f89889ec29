#include "ctl/exporting.h"

#include "ctl/command.h"
#include "ctl/input.h"
#include "ctl/output.h"
#include "ctl/terminal/terminal.h"

const struct exporter *export_find_format(const char *format)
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

int export_source(struct source *source, const struct exporter *exporter, const char *path)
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
	const struct exporter *exporter = export_find_format(format);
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
	const struct exporter *exporter = export_find_format(format);
	CLEANUP(source_freep) struct source *source = NULL;
	const struct input everything = { 0 };

	if (!exporter)
		return EXIT_USAGE;
	return input_open_file(&everything, trace_path, &source)
		       ?: export_source(source, exporter, output);
}
