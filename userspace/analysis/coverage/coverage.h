/* What ran and what did not, over one or more traces. Objects are merged by build id. */
#pragma once

#include "analysis/source.h"
#include "base/intern.h"

struct coverage_count {
	uint64_t covered, possible;
};

struct coverage_totals {
	struct coverage_count functions, blocks, lines;
};

struct covered_object {
	const char *path, *build_id;
	bool has_other_build; /* another object has the same file name */
	struct coverage_totals totals;
};

struct covered_function {
	const char *name;
	const char *symbol; /* as the linker knows it */
	const char *file;   /* "" if unknown */
	uint32_t line;
	uint32_t object; /* an index */
	uint64_t offset;
	bool hit;
	bool undecoded; /* its entry stands for all of its blocks */
	bool unprobed;	/* so it is in no tally */
	uint64_t first_hit_ns;
	uint32_t thread; /* of the first hit, or 0 */
	struct coverage_count blocks;
};

struct covered_line {
	const char *file;
	uint32_t line;
	bool hit;
};

/* A source file, and its stretches of the lists of functions and lines. */
struct covered_source {
	const char *path; /* "" for the functions whose source is not known */
	size_t first_function, function_count, first_line, line_count;
	struct coverage_totals totals;
};

/* A zeroed one is empty. The source must outlive it. */
struct coverage_result {
	bool by_block;
	struct coverage_totals totals;
	VEC(struct covered_object) objects;
	VEC(struct covered_source) sources;	/* by path */
	VEC(struct covered_function) functions; /* by source file, then by line */
	VEC(struct covered_line) lines;		/* likewise, and each once */
	struct intern paths;
};

/* Makes a pass over `source`. Warns of objects that are there in more than one build. */
int coverage_build(struct source *source, struct coverage_result *result, struct error *error);
void coverage_clear(struct coverage_result *result);

/* In the unit that was probed: blocks, or else functions. */
static inline struct coverage_count coverage_tally(const struct coverage_result *result,
						   const struct coverage_totals *totals)
{
	return result->by_block ? totals->blocks : totals->functions;
}
