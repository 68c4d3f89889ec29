/* The sections of `tracectl report`: one file for each mode, and one line in report.c. */
#pragma once

#include "analysis/call_tree.h"
#include "analysis/hotspots.h"
#include "base/json.h"
#include "ctl/terminal/table.h"

struct report_options {
	uint64_t top; /* rows of a table, at most; UINT64_MAX for all, the default in JSON */
	bool lines;   /* source lines in place of functions, where the mode has them */
	bool tree, callers;
	double min_percent; /* lighter branches of a tree are left out */

	/* For trace mode. */
	const char *sort;      /* one of CALL_SORT_KEYS, or NULL */
	const char *histogram; /* a function, or NULL */
	bool per_thread;

	/* For coverage mode. */
	bool missed;
	double fail_under; /* percent; negative: none */
};

/* From a section: the report stands, and then `error` is printed and the command fails. */
#define REPORT_FELL_SHORT 1

/*
 * Makes its own pass over `source`. Fills in `json`, the object under the mode's name, or if that
 * is NULL prints to standard output. The trees of a mode that has a profile are not its concern.
 */
typedef int report_section(struct source *source, const struct report_options *options,
			   struct json_object *json, struct error *error);

report_section report_sampling;
report_section report_calls;
report_section report_coverage;
report_section report_gpu;

/* Every section, into `json` or, if that is NULL, to standard output. */
int report_all(struct source *source, const struct report_options *options,
	       struct json_object *json, struct error *error);

/* After a pass: the threads that died of a signal, with their stacks, if there are any. */
void report_crashes(struct source *source, struct json_object *json);

/* Prints "Title: text", the first line of a section, and an empty line. */
PRINTF_LIKE(2, 3) void report_heading(const char *title, const char *format, ...);

/* In place of the samples, calls or jobs of a mode: that there are none, and why. */
void report_nothing(const struct source *source, enum mode mode);

/* Says how many rows --top left out, if any. `what` is a plural. */
void report_omitted(size_t shown, size_t count, const char *what);

/* The heading, or why the profile is empty. False if it is. */
bool report_profile_heading(const struct profile *profile);

void report_hotspot_json(const struct hotspot *spot, struct json_object *list);

/* --tree or --callers. */
void report_tree(const struct profile *profile, const struct report_options *options,
		 struct json_object *json);

/* The rows of a sorted tree, as shares of its root. */
void report_tree_table(const struct call_tree *tree, const struct report_options *options,
		       struct table *table);

/* --lines. */
void report_lines(const struct profile *profile, const struct report_options *options,
		  struct json_object *json);
