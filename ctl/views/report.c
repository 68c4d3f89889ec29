#include "ctl/views/report.h"

#include "base/units.h"

#include <stdarg.h>

void report_heading(const char *title, const char *format, ...)
{
	va_list arguments;

	printf("%s%s:%s ", style(stdout, STYLE_BOLD), title, style(stdout, STYLE_PLAIN));
	va_start(arguments, format);
	vprintf(format, arguments);
	va_end(arguments);
	fputs("\n\n", stdout);
}

void report_nothing(const struct source *source, const struct profile_type *type)
{
	printf("No %s: %s.\n", type->count_name, profile_why_empty(source, type));
}

void report_table(const char *title, const struct table *table)
{
	if (!table_rows(table))
		return;
	putchar('\n');
	if (title)
		puts(title);
	table_print(table, stdout);
}

void report_omitted(uint64_t top, size_t count, const char *what)
{
	if (top < count)
		printf("%s... and %s more %s; --top 0 shows all%s\n", style(stdout, STYLE_DIM),
		       count_text(count - top).text, what, style(stdout, STYLE_PLAIN));
}

static int report_mode(struct source *source, enum mode mode, const struct report_options *options,
		       struct json_object *json, struct error *error)
{
	CLEANUP(profile_freep) struct profile *profile = NULL;
	const struct mode_views *views = mode_views(mode);
	const struct breakdown_view *breakdown = options->breaks_down ? views->breakdown : NULL;
	bool as_tree = (options->tree || options->callers) && views->profile;
	int r = 0;

	source_begin(source, MODE_BIT(mode));
	if (json ? as_tree || !breakdown || !breakdown->add_summary : !as_tree && !breakdown)
		r = views->report(source, options, json, error);
	if (r == 0 && breakdown && (json || !as_tree))
		r = report_breakdown(source, breakdown, options, json, error);
	if (r < 0 || !as_tree)
		return r;
	r = profile_build(source, views->profile, &profile, error);
	if (r < 0)
		return r;
	if (!json)
		report_gaps(source);
	report_tree(profile, options, json);
	return 0;
}

/* A mode that probes tells of gaps after its own pass, but they are to stand above all modes. */
static int report_gaps_ahead(struct source *source, struct error *error)
{
	uint32_t modes = source_modes(source);
	struct trace_event event;
	int r;

	if (!(modes & UPROBE_MODES) || MODE_BIT(mode_next(modes, 0)) & UPROBE_MODES)
		return 0;
	source_begin(source, 0);
	while ((r = source_next(source, &event, error)) > 0)
		continue;
	report_gaps(source);
	return r;
}

int report_all(struct source *source, const struct report_options *options,
	       struct json_object *json, struct error *error)
{
	bool first = true;
	int outcome = json ? 0 : report_gaps_ahead(source, error);

	if (outcome < 0)
		return outcome;
	foreach_mode_in(mode, source_modes(source)) {
		int r;

		if (!json && !first)
			putchar('\n');
		first = false;
		r = report_mode(source, mode, options,
				json ? json_add_object(json, mode_name(mode)) : NULL, error);
		if (r < 0)
			return r;
		outcome = outcome ?: r;
	}
	if (json && (source_modes(source) & UPROBE_MODES || source->gaps.count))
		report_gaps_json(source, json);
	report_crashes(source, json);
	return outcome;
}
