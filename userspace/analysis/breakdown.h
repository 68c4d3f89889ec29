/*
 * A mode's figures by interval of the wall clock, by group of threads and, if the mode likes, by
 * function. Memory follows the combinations of those that occur, not the events.
 */
#pragma once

#include "analysis/source.h"
#include "trace/call_sum.h"

#define BREAKDOWN_MAX_INTERVALS 100000
#define BREAKDOWN_MAX_CELLS 1000000

/* Sums, whose meaning is the mode's. Rows are in order of the first, and then of the others. */
struct figures {
	uint64_t sums[3];
	struct call_sum durations;
};

struct cell_key {
	uint32_t interval; /* from 0 */
	uint32_t group, function;
};

struct breakdown_cell {
	struct cell_key key;
	struct figures figures;
};

struct breakdown {
	struct source *source;
	uint64_t every_ns;  /* 0: all time is one interval */
	uint64_t period_ns; /* for a mode that counts in periods */
	/* If set, rows are in order of this, the highest first, and then of their names. */
	uint64_t (*rank)(const struct figures *figures, const char *key);
	const char *rank_key;
	uint32_t interval_count;

	/* Private */
	uint64_t origin_ns, first_ns; /* where the first interval begins, and the selected time */
	VEC(struct breakdown_cell) cells;
	struct intern keys;
	id_list last_cells; /* by group: the index + 1 of the last that it used */
	struct figures spare;
	bool has_too_many_intervals, has_too_many_cells;
	uint64_t *recorded_ns; /* by interval */
};

/* Makes a pass over the source, and adds each event to its breakdown_figures(). */
typedef int breakdown_reader(struct breakdown *breakdown, struct error *error);

/* Set `source` and `every_ns`, and leave the rest zero. */
int breakdown_build(struct breakdown *breakdown, breakdown_reader *read, struct error *error);
void breakdown_clear(struct breakdown *breakdown);

/* For something that ended at that time. Valid until the next call. `function` may be 0. */
struct figures *breakdown_figures(struct breakdown *breakdown, uint64_t time_ns, uint32_t thread,
				  uint32_t function);

/* The same for a group that is not just its thread's. */
struct figures *breakdown_group_figures(struct breakdown *breakdown, uint64_t time_ns,
					uint32_t group, uint32_t function);

/* How long the interval of that time had run by then; UINT64_MAX for the first. */
uint64_t breakdown_time_into_interval(const struct breakdown *breakdown, uint64_t time_ns);

/* When an interval begins. */
uint64_t breakdown_wall_time(const struct breakdown *breakdown, uint32_t interval);

/* The sum of some cells. Its key holds for the dimensions by which it was split off. */
struct slice {
	struct cell_key key;
	struct figures figures;
	uint64_t recorded_ns; /* the part of its intervals that is selected, and in some file */
	struct breakdown_cell *cells;
	size_t cell_count;
	uint64_t rank;
};

typedef VEC(struct slice) slice_list;

enum dimension {
	SPLIT_INTERVALS, /* in order of time, with the empty ones */
	SPLIT_GROUPS,	 /* these two with the heaviest first */
	SPLIT_FUNCTIONS,
};

struct slice breakdown_whole(struct breakdown *breakdown);

/* It reorders the cells of `whole`, so the parts of an earlier split cannot be split further. */
slice_list breakdown_split(const struct breakdown *breakdown, const struct slice *whole,
			   enum dimension dimension);

void slice_clear(struct slice *slice);
void slice_list_clear(slice_list *slices);
