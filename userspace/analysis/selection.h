/* Which events and frames of a trace the user wants to see. A zeroed selection is all events. */
#pragma once

#include "base/vec.h"

#include <stdbool.h>
#include <stdint.h>

enum time_anchor {
	TIME_OPEN,
	TIME_AFTER_START,
	TIME_BEFORE_END,
	TIME_WALL, /* since the epoch */
};

struct time_bound {
	enum time_anchor anchor;
	uint64_t ns;
};

/* "2s", "-10m", or "2025-01-31 14:05[:09[.5]][Z]", local time without the Z. Else -EINVAL. */
int time_bound_parse(const char *text, struct time_bound *bound);

/* For a trace that spans these wall-clock times. An open bound gives `open`. */
uint64_t time_bound_resolve(struct time_bound bound, uint64_t start, uint64_t end, uint64_t open);

enum state_choice {
	STATE_ANY,
	STATE_RUNNING,
	STATE_BLOCKED,
};

typedef VEC(uint32_t) id_list;
typedef VEC(const char *) glob_list;

struct frame_rules {
	bool raw; /* leaves the built-in lists out */
	glob_list names, paths;
};

/* Owns its lists, but not the texts. */
struct event_selection {
	uint32_t modes; /* MODE_BIT()s */
	id_list pids, tids;
	const char *container; /* a name, or the start of an id */
	struct time_bound from, to;
	enum state_choice state;
	struct frame_rules frames;
};

void selection_clear(struct event_selection *selection);
