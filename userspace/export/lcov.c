/* lcov's tracefile: functions, and at block granularity lines. A count is 1 for all that ran. */
#include "analysis/coverage/coverage.h"
#include "base/text.h"
#include "base/units.h"
#include "export/export.h"

/* The format has no quoting: a comma ends a function's name. */
static char *field_text(const char *text)
{
	char *escaped = text_escape(text);

	for (char *comma = escaped; (comma = strchr(comma, ','));)
		*comma = ';';
	return escaped;
}

struct named_function {
	uint32_t line;
	bool hit;
};

/* A static inline function may have a copy in each object, and lcov goes by name. */
static void write_functions(const struct coverage_result *result,
			    const struct covered_source *source, FILE *stream)
{
	CLEANUP(intern_clear) struct intern names = { 0 };
	AUTO_VEC VEC(struct named_function) named = { 0 };
	size_t hits = 0;

	for (size_t i = 0; i < source->function_count; i++) {
		const struct covered_function *function =
			&result->functions.items[source->first_function + i];
		AUTO_FREE char *name = field_text(function->symbol);
		uint32_t id;

		if (function->unprobed || !function->line)
			continue;
		id = intern_string(&names, name);
		if (!named.items || id > named.count)
			vec_push(&named, (struct named_function){ .line = function->line });
		named.items[id - 1].hit |= function->hit;
	}
	for (size_t i = 0; i < named.count; i++)
		fprintf(stream, "FN:%u,%s\n", named.items[i].line,
			(char *)intern_data(&names, i + 1));
	for (size_t i = 0; i < named.count; i++) {
		fprintf(stream, "FNDA:%d,%s\n", named.items[i].hit,
			(char *)intern_data(&names, i + 1));
		hits += named.items[i].hit;
	}
	fprintf(stream, "FNF:%zu\nFNH:%zu\n", named.count, hits);
}

typedef VEC(struct covered_line) line_list;

/* lcov drops a file that has no lines, so without blocks each function has its first one. */
static line_list lines_of(const struct coverage_result *result, const struct covered_source *source)
{
	line_list lines = { 0 };

	for (size_t i = 0; i < source->line_count; i++)
		vec_push(&lines, result->lines.items[source->first_line + i]);
	for (size_t i = 0; !source->line_count && i < source->function_count; i++) {
		const struct covered_function *function =
			&result->functions.items[source->first_function + i];

		if (function->unprobed || !function->line)
			continue;
		if (!lines.count || vec_last(&lines).line != function->line)
			vec_push(&lines, (struct covered_line){ .line = function->line });
		vec_last(&lines).hit |= function->hit;
	}
	return lines;
}

static void write_source(const struct coverage_result *result, const struct covered_source *source,
			 FILE *stream)
{
	AUTO_VEC line_list lines = lines_of(result, source);
	AUTO_FREE char *path = text_escape(source->path);
	size_t hits = 0;

	if (!lines.count)
		return;
	fprintf(stream, "TN:\nSF:%s\n", path);
	write_functions(result, source, stream);
	vec_foreach(line, &lines) {
		fprintf(stream, "DA:%u,%d\n", line->line, line->hit);
		hits += line->hit;
	}
	fprintf(stream, "LF:%zu\nLH:%zu\nend_of_record\n", lines.count, hits);
}

static int check(struct source *source, const struct coverage_result *result, struct error *error)
{
	const struct covered_source *first = result->sources.items;
	uint64_t unknown = first && !*first->path ? first->totals.functions.possible : 0;

	vec_foreach(object, &result->objects)
		if (object->has_other_build)
			return error_set(
				error, EINVAL,
				"lcov would merge the lines of different builds of %s; export "
				"the traces of each build apart",
				path_base(object->path));
	if (!first || (!*first->path && result->sources.count == 1))
		return error_set(error, ENODATA,
				 "lcov needs source files and lines, and the trace has no line "
				 "information for %s: build with -g or install its debug file, and "
				 "record again with --symbols lines",
				 result->objects.count ? result->objects.items[0].path
						       : "anything");
	if (unknown)
		notify(source->notifier,
		       "%s of %s functions have no line information, and are left out",
		       count_text(unknown).text,
		       count_text(result->totals.functions.possible).text);
	return 0;
}

static int check_modes(uint32_t modes, struct error *error)
{
	if (!(modes & MODE_BIT(MODE_COVERAGE)))
		return error_set(
			error, ENODATA,
			"lcov shows coverage, and the trace has none; record with --mode coverage");
	return 0;
}

static int write_lcov(struct source *source, UNUSED const struct export_modes *modes, FILE *stream,
		      struct error *error)
{
	CLEANUP(coverage_clear) struct coverage_result result = { 0 };
	int r = coverage_build(source, &result, error) ?: check(source, &result, error);

	if (r < 0)
		return r;
	vec_foreach(file, &result.sources)
		if (*file->path && !ferror(stream))
			write_source(&result, file, stream);
	return 0;
}

const struct exporter lcov_exporter = { .name = "lcov",
					.check_modes = check_modes,
					.write = write_lcov };
