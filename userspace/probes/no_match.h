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
	const char *language; /* of an interpreter among the files */
	bool has_usdt;	      /* some file to which the pattern applies has such probes */
};

/* `symbols` and `lines` may be NULL. The lines are searched only where the pattern applies. */
void no_match_examine(struct no_match *findings, const char *path, bool is_executable,
		      const struct symbols *symbols, struct lines *lines);

/* For a pattern of USDT probes. `notes` may be NULL. */
void no_match_examine_usdt(struct no_match *findings, const char *path, bool is_executable,
			   const struct usdt_notes *notes);

/* Why, if what looks like the pattern's object is a kind of probe that there is not; or NULL. */
const char *no_match_lacking_kind(const struct pattern *pattern);

/* Returns -ENOENT. */
int no_match_explain(const struct no_match *findings, struct error *error);

void no_match_clear(struct no_match *findings);
