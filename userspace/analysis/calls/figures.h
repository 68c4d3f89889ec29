/* Trace mode's figures for each function, from recorded calls and counted ones together. */
#pragma once

#include "analysis/profile.h"
#include "trace/call_sum.h"

struct call_row {
	uint32_t function;
	uint32_t thread; /* 0 unless the rows are by thread */
	const char *name;
	struct call_sum sum; /* of the calls that have ended */
	uint64_t recorded, unfinished;
	/* With the time that unfinished calls have taken so far. */
	uint64_t total_ns, self_ns;
	uint64_t throttled_ns;	   /* when it lost its probes; 0 if it did not */
	uint64_t deferred_ns;	   /* when it got them, if that was after the start; or 0 */
	const char *probe_instead; /* if it has jumped calls; or NULL */

	/* Private: what the current file says call by call, unless it has the whole sum. */
	struct call_sum parts;
	bool has_whole;
};

static inline uint64_t call_row_calls(const struct call_row *row)
{
	return call_sum_calls(&row->sum) + row->unfinished;
}

struct probe_remark {
	uint32_t function;
	uint64_t time_ns;
	const char *reason;
};

typedef VEC(struct probe_remark) remark_list;

/* Texts live as long as the source. A zeroed one is empty. */
struct call_figures {
	VEC(struct call_row) rows;
	remark_list skipped, throttled, jumped, deferred, unprobed;
	/* The sums of the notes of TRACE_PROBE_OVERHEAD, if there are any. */
	bool has_overhead;
	uint64_t cost_ns, work_ns, excess_ns;
};

/* Reads the pass that has been begun. */
int call_figures_read(struct call_figures *figures, struct source *source, bool per_thread,
		      struct error *error);
void call_figures_clear(struct call_figures *figures);

#define CALL_SORT_KEYS "total self calls min median p90 p99 max name"

/* One of CALL_SORT_KEYS as a number, or -EINVAL. 0 is the default. */
int call_sort_key(const char *name);

/* The figure that such a key stands for. 0 for the name. */
uint64_t call_row_rank(const struct call_row *row, int key);

/* By thread, and then the highest first, or by name. */
void call_figures_sort(struct call_figures *figures, int key);

/* Whether these are counts of unrecorded calls that pass the filters. Warns of a short window. */
bool call_tally_is_selected(struct source *source, const struct trace_event *stats);

extern const struct profile_type calls_profile;
