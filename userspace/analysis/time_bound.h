/* The two ends of a window of time, as people, logs and alerts write them. */
#pragma once

#include "base/units.h"

#include <stdbool.h>

enum time_anchor {
	TIME_OPEN,
	TIME_AFTER_START,
	TIME_BEFORE_END,
	TIME_WALL, /* since the epoch */
	/* Since midnight, of a day that depends on the trace. */
	TIME_OF_LOCAL_DAY,
	TIME_OF_UTC_DAY,
};

struct time_bound {
	enum time_anchor anchor;
	uint64_t ns;
	bool repeats; /* the local clock showed this time twice, as it was put back */
};

/*
 * The forms are in docs/reading.md. `now_ns` is on the wall clock. Returns 0, -ENOENT for a zone's
 * name that is not known, or -EINVAL.
 */
int time_bound_parse(const char *text, uint64_t now_ns, struct time_bound *bound);

/* Nanoseconds since the epoch. */
struct wall_range {
	uint64_t start, end;
};

struct time_window {
	uint64_t start, end;
	bool start_is_a_guess, end_is_a_guess; /* the words fit another time as well */
	bool looks_reversed; /* it runs through midnight, and the other way round is shorter */
};

/* For a trace that spans `trace`. An open bound gives 0 or UINT64_MAX. */
struct time_window time_window_resolve(struct time_bound from, struct time_bound to,
				       struct wall_range trace);

/* Such as "2025-01-31 14:05:09 CET": local time, as exact as a multiple of `step_ns` needs. */
struct wall_text {
	char text[64];
};

struct wall_text wall_time_text(uint64_t wall_ns, uint64_t step_ns);

/* How far the local clock is ahead of UTC at that time. */
int64_t local_offset_ns(uint64_t wall_ns);
