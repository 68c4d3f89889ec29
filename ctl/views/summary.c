#include "ctl/views/summary.h"

#include "base/alloc.h"
#include "base/text.h"
#include "base/units.h"
#include "ctl/modes/mode.h"
#include "ctl/terminal/terminal.h"
#include "options/settings.h"
#include "trace/rotated_name.h"

#include <stdarg.h>

PRINTF_LIKE(2, 3) static void append(struct summary *summary, const char *format, ...)
{
	size_t used = strlen(summary->text);
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(summary->text + used, sizeof(summary->text) - used, format, arguments);
	va_end(arguments);
}

struct summary summary_line(const struct capture_status *status)
{
	const struct trace_counts *counts = &status->counts;
	uint64_t stacks = counts->whole_stacks + counts->partial_stacks;
	struct summary summary = { 0 };

	append(&summary, "%s event%s in %s, %s lost", count_text(counts->recorded).text,
	       counts->recorded == 1 ? "" : "s", duration_text(status->active_ns).text,
	       count_text(counts->lost).text);
	if (counts->filtered)
		append(&summary, ", %s filtered", count_text(counts->filtered).text);
	if (counts->overwritten)
		append(&summary, ", %s overwritten", count_text(counts->overwritten).text);
	if (status->gaps)
		append(&summary, ", %s gap%s", count_text(status->gaps).text,
		       status->gaps == 1 ? "" : "s");
	if (stacks) {
		/* Rounded down, so that 100% means all. */
		uint64_t per_mille = counts->whole_stacks * 1000 / stacks;

		append(&summary, ", %g%% of stacks whole", (double)per_mille / 10);
	}
	append(&summary, ", %s written", status->bytes ? size_text(status->bytes).text : "nothing");
	return summary;
}

/* For a shell. The counts are of all rotated files, so one of those stands for them all. */
static char *files_word(const char *path)
{
	size_t stem = rotated_name_stem(path_base(path));
	AUTO_FREE char *start = xstrndup(path, path_base(path) - path + stem);
	AUTO_FREE char *word = shell_word(stem ? start : path);

	return xasprintf("%s%s", word, stem ? ".*Z.trace" : "");
}

void summary_warn_of_untimed(uint64_t count)
{
	if (count)
		print_warning(
			"no probe saw the end of %s call%s, which the report marks as untimed",
			count_text(count).text, count == 1 ? "" : "s");
}

void summary_print(const struct capture_status *status, uint32_t modes, const char *path)
{
	AUTO_FREE char *word = files_word(path ?: "");
	AUTO_FREE char *shown = text_escape(word);
	const char *command = NULL;

	foreach_mode_in(mode, modes)
		if (modes == MODE_BIT(mode))
			command = mode_views(mode)->first_command;
	if (status->gaps)
		print_warning("the trace has %s gap%s, in which chosen code ran without probes; "
			      "'tracectl info' says why",
			      count_text(status->gaps).text, status->gaps == 1 ? "" : "s");
	fprintf(stderr, "Recorded %s\n", summary_line(status).text);
	if (status->counts.lost > status->counts.untimed)
		print_warning("events were lost; try a larger --ring-size or --buffer-max, or "
			      "record less");
	summary_warn_of_untimed(status->counts.untimed);
	if (path && status->bytes)
		fprintf(stderr, "Next: %stracectl %s %s%s\n", style(stderr, STYLE_BOLD),
			command ?: "report", shown, style(stderr, STYLE_PLAIN));
}
