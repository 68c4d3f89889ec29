/* `tracectl report`, and what the sections of its modes share. */
#pragma once

#include "analysis/call_tree.h"
#include "analysis/hotspots.h"
#include "ctl/modes/mode.h"

/* Every section, into `json` or, if that is NULL, to standard output. */
int report_all(struct source *source, const struct report_options *options,
	       struct json_object *json, struct error *error);

/* After a pass: the threads that died of a signal, with their stacks, if there are any. */
void report_crashes(struct source *source, struct json_object *json);

/* Prints it, the innermost frame first. */
void report_stack(struct source *source, uint32_t stack);

/* After a pass, and before anything else is printed: its gaps. Does nothing the second time. */
void report_gaps(struct source *source);
void report_gaps_json(const struct source *source, struct json_object *json);

/* Prints "Title: text", the first line of a section, and an empty line. */
PRINTF_LIKE(2, 3) void report_heading(const char *title, const char *format, ...);

/* In place of the samples, calls or jobs of a mode: that there are none, and why. */
void report_nothing(const struct source *source, const struct profile_type *type);

/* After an empty line and the title, which may be NULL. Nothing for a table without rows. */
void report_table(const char *title, const struct table *table);

/* Says how many of `count` rows a limit of `top` left out, if any. `what` is a plural. */
void report_omitted(uint64_t top, size_t count, const char *what);

/* The heading, or why the profile is empty. False if it is. */
bool report_profile_heading(const struct profile *profile);

/* Returns the item that it has added. */
struct json_object *report_hotspot_json(const struct hotspot *spot, struct json_object *list);

/* --tree or --callers. */
void report_tree(const struct profile *profile, const struct report_options *options,
		 struct json_object *json);

/* The rows of a sorted tree, as shares of its root. */
void report_tree_table(const struct call_tree *tree, const struct report_options *options,
		       struct table *table);

/* --by and --every. Makes its own pass. */
int report_breakdown(struct source *source, const struct breakdown_view *view,
		     const struct report_options *options, struct json_object *json,
		     struct error *error);

/* --lines. */
void report_lines(const struct profile *profile, const struct report_options *options,
		  struct json_object *json);
