/* Says why a pattern matches no function. */
#pragma once

#include "binary/symbols/lines.h"
#include "probes/selection.h"

#define NO_MATCH_SUGGESTIONS 3

/* Start with a zeroed one whose `pattern` is set, and show it each file that was at hand. */
struct no_match {
	const struct selection_pattern *pattern;
	char *searched; /* the first file that the pattern applies to */
	char *stripped, *inlined_in;
	char *elsewhere; /* a file that has the function, but to which the pattern does not apply */
	struct {
		char *name;
		size_t distance;
	} near[NO_MATCH_SUGGESTIONS];
	char *near_object;
};

/* `symbols` and `lines` may be NULL. The lines are searched only where the pattern applies. */
void no_match_examine(struct no_match *findings, const char *path, bool is_executable,
		      const struct symbols *symbols, struct lines *lines);

/* Returns -ENOENT. */
int no_match_explain(const struct no_match *findings, struct error *error);

void no_match_clear(struct no_match *findings);
