/* What a mode is to the commands that read traces. Each describes itself in NAME/NAME.c. */
#pragma once

#include "analysis/breakdown.h"
#include "base/json.h"
#include "ctl/flags.h"
#include "ctl/terminal/table.h"
#include "export/export.h"

struct report_options {
	uint64_t top; /* rows of a table, at most; UINT64_MAX for all, the default in JSON */
	bool lines;   /* source lines in place of functions, where the mode has them */
	bool tree, callers;
	double min_percent; /* lighter branches of a tree are left out */
	uint64_t every_ns;  /* 0 without --every */
	bool breaks_down;   /* --by or --every is given */

	/* Set by the modes' own flags. */
	const char *sort;      /* a column, or NULL */
	const char *histogram; /* a function, or NULL */
	bool per_thread, missed;
	double fail_under; /* percent; negative: none */
};

#define REPORT_FIELD(name) offsetof(struct report_options, name)

/* From a section: the report stands, and then `error` is printed and the command fails. */
#define REPORT_FELL_SHORT 1

/*
 * Makes its own pass over `source`. Fills in `json`, the object under the mode's name, or if that
 * is NULL prints to standard output. The trees of a mode that has a profile are not its concern.
 */
typedef int report_section(struct source *source, const struct report_options *options,
			   struct json_object *json, struct error *error);

struct timeline_options {
	uint64_t max_rows; /* UINT64_MAX for all */
	/* Only for a mode whose `timeline_sorts`. */
	uint64_t min_duration_ns;
	bool longest_first;
};

/*
 * Reads the pass that has been begun. Fills in `json`, the object under the mode's name, or if that
 * is NULL prints to standard output.
 */
typedef int timeline_view(struct source *source, const struct timeline_options *options,
			  struct json_object *json, struct error *error);

typedef VEC(const char *) name_list;

/* The table that `top` shows. What load() makes is passed to the others. */
struct top_table {
	const char *const *orders; /* the names of its sort orders, the default first */
	size_t order_count;
	int (*load)(const struct profile *profile, void **rows, struct error *error);
	void (*free)(void *rows);
	/* Fills in the table, and the function of each of its rows. */
	void (*list)(void *rows, const struct profile *profile, size_t order, size_t limit,
		     struct table *table, name_list *names);
	uint64_t (*count)(const void *rows); /* NULL: the profile's own count */
};

struct breakdown_row {
	const struct breakdown *breakdown;
	const struct slice *slice;
	const struct figures *whole; /* the sums of what it is a part of */
};

/* What a mode shows under --by and --every. The columns of times and names are not its concern. */
struct breakdown_view {
	breakdown_reader *read;
	bool has_functions; /* its figures are by function too */
	uint64_t (*rank)(const struct figures *figures, const char *key); /* for --sort */
	/* Or why there is nothing, if `all` has no cells. */
	void (*print_heading)(const struct breakdown *breakdown, const struct slice *all);
	void (*add_columns)(const struct figures *all, struct table *table);
	void (*add_cells)(const struct breakdown_row *row, struct table *table);
	void (*add_json)(const struct breakdown *breakdown, const struct figures *figures,
			 struct json_object *json);
	/* Optional. Takes the place of the JSON of `report`, for a mode where that is costly. */
	void (*add_summary)(const struct breakdown *breakdown, const struct figures *all,
			    struct json_object *json);
};

/* Only `report` is required. */
struct mode_views {
	/* With it come trees, flame graphs, folded stacks, pprof, `diff` and `top`. */
	const struct profile_type *profile;
	report_section *report;
	const struct breakdown_view *breakdown; /* for --by and --every */
	bool has_lines;				/* the report heeds --lines */
	bool sorts_functions;			/* and --sort and --per-thread */
	const struct flag *report_flags;	/* its own, ending in a zeroed one */
	/* Returns 0 or usage_error(). If one of its flags is given, may narrow `modes` to itself.
	 */
	int (*check_report_flags)(const struct report_options *options, uint32_t *modes);
	timeline_view *timeline;
	bool timeline_sorts;
	perfetto_part *perfetto;
	const struct copy_rules *copy; /* for `export --format trace`; NULL: all is copied */
	const struct top_table *top;   /* NULL: the hot functions of the profile */
	const char *device;	       /* whose load `top` gives: "CPU" */
	const char *first_command;     /* to suggest for a trace of only this mode; NULL: report */
	const char *own_format; /* to suggest in place of Perfetto; needed without `perfetto` */
};

const struct mode_views *mode_views(enum mode mode);

struct export_modes modes_for_export(uint32_t modes);

/* Of the first of these modes that has stacks, or NULL. */
const struct profile_type *first_profile(uint32_t modes);

/* Such as "sampling, trace and gpu". */
struct mode_list modes_with_stacks(void);
