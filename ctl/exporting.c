#include "ctl/exporting.h"

#include "ctl/command.h"
#include "ctl/input.h"
#include "ctl/modes/mode.h"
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

static int check_modes(const struct exporter *exporter, uint32_t modes, struct error *error)
{
	if (exporter->needs_stacks && !first_profile(modes))
		return error_set(error, ENODATA,
				 "there are no stacks to show: only %s mode have them",
				 modes_with_stacks().text);
	foreach_mode_in(mode, modes)
		if (exporter->needs_timeline && modes == MODE_BIT(mode) &&
		    !mode_views(mode)->perfetto)
			return error_set(error, ENODATA, "%s has no timeline; use --format %s",
					 mode_name(mode), mode_views(mode)->own_format);
	return exporter->check_modes ? exporter->check_modes(modes, error) : 0;
}

int export_source(struct source *source, const struct exporter *exporter, const char *path)
{
	struct export_modes modes = modes_for_export(source_modes(source));
	struct output output;
	struct error error;
	int status = output_open(&output, path, exporter->binary);

	if (status != EXIT_SUCCESS)
		return status;
	if (exporter->is_trace)
		output_make_private(&output);
	if (isatty(fileno(output.stream)))
		source->show_progress = NULL;
	if (check_modes(exporter, source_modes(source), &error) < 0 ||
	    exporter->write(source, &modes, output.stream, &error) < 0)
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
	if (check_modes(exporter, modes, &error) < 0) {
		print_error("--format %s: %s", exporter->name, error.text);
		return EXIT_USAGE;
	}
	return output_check(output, exporter->binary);
}

int export_trace_file(const char *trace_path, const char *format, const char *output)
{
	CLEANUP(source_freep) struct source *source = NULL;
	const struct input everything = { 0 };

	return input_open_file(&everything, trace_path, &source)
		       ?: export_source(source, exporter_find(format), output);
}
