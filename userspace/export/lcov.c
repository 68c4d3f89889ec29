/* lcov's tracefile: functions, and at block granularity lines. A count is 1 for all that ran. */
#include "analysis/coverage/coverage.h"
#include "base/alloc.h"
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
	bool has_lambda; /* in its demangled name: lcov 2 then ends no other function there */
};

/* What is written of one source file. */
struct record {
	struct intern names;
	VEC(struct named_function) functions; /* by the name's id - 1 */
	VEC(struct covered_line) lines;
};

static void record_clear(struct record *record)
{
	intern_clear(&record->names);
	vec_free(&record->functions);
	vec_free(&record->lines);
}

/* A static inline function may have a copy in each object, and lcov goes by name. */
static void add_function(struct record *record, const char *symbol, struct named_function function)
{
	AUTO_FREE char *name = field_text(symbol);
	uint32_t id = intern_string(&record->names, name);

	if (!record->functions.items || id > record->functions.count)
		vec_push(&record->functions, function);
	record->functions.items[id - 1].hit |= function.hit;
}

/*
 * lcov 2 wants a line record where each function starts. It takes a function to last until the next
 * one, and refuses a line that ran in a function that did not, as happens where code is inlined.
 * Such lines get a function of their own.
 */
static void add_lines(struct record *record, const struct covered_line *lines, size_t count)
{
	size_t functions = record->functions.count;
	bool is_in_missed = false;

	for (size_t i = 0, f = 0; i < count || f < functions;) {
		const struct named_function *starts = record->functions.items;
		struct covered_line next = { .line = MIN(i < count ? lines[i].line : UINT32_MAX,
							 f < functions ? starts[f].line
								       : UINT32_MAX) };

		for (; f < functions && starts[f].line == next.line; f++) {
			next.hit |= starts[f].hit;
			is_in_missed = !next.hit || (is_in_missed && starts[f].has_lambda);
		}
		if (i < count && lines[i].line == next.line)
			next.hit |= lines[i++].hit;
		vec_push(&record->lines, next);
		if (next.hit && is_in_missed) {
			AUTO_FREE char *name = xasprintf("[inlined:%u]", next.line);

			add_function(record, name,
				     (struct named_function){ .line = next.line, .hit = true });
			is_in_missed = false;
		}
	}
}

static void write_functions(const struct record *record, FILE *stream)
{
	const struct named_function *functions = record->functions.items;
	size_t count = record->functions.count, hits = 0;

	for (size_t i = 0; i < count; i++)
		fprintf(stream, "FN:%u,%s\n", functions[i].line,
			(char *)intern_data(&record->names, i + 1));
	for (size_t i = 0; i < count; i++) {
		fprintf(stream, "FNDA:%d,%s\n", functions[i].hit,
			(char *)intern_data(&record->names, i + 1));
		hits += functions[i].hit;
	}
	fprintf(stream, "FNF:%zu\nFNH:%zu\n", count, hits);
}

static void write_source(const struct coverage_result *result, const struct covered_source *source,
			 FILE *stream)
{
	CLEANUP(record_clear) struct record record = { 0 };
	AUTO_FREE char *path = text_escape(source->path);
	size_t hits = 0;

	for (size_t i = 0; i < source->function_count; i++) {
		const struct covered_function *function =
			&result->functions.items[source->first_function + i];

		if (!function->unprobed && function->line)
			add_function(&record, function->symbol,
				     (struct named_function){ function->line, function->hit,
							      strstr(function->name, "{lambda(") });
	}
	add_lines(&record, source->line_count ? &result->lines.items[source->first_line] : NULL,
		  source->line_count);
	if (!record.lines.count)
		return;
	fprintf(stream, "TN:\nSF:%s\n", path);
	write_functions(&record, stream);
	vec_foreach(line, &record.lines) {
		fprintf(stream, "DA:%u,%d\n", line->line, line->hit);
		hits += line->hit;
	}
	fprintf(stream, "LF:%zu\nLH:%zu\nend_of_record\n", record.lines.count, hits);
}

static int check(struct source *source, const struct coverage_result *result, struct error *error)
{
	const struct covered_source *first = result->sources.items;
	uint64_t unknown = first && !*first->path ? first->totals.functions.possible : 0;

	vec_foreach(object, &result->objects)
		if (object->has_other_build)
			return error_set(
				error, EINVAL,
				"lcov would merge the lines of different builds of %s; record "
				"and export each build apart",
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
