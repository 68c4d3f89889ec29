/* The gaps of a trace: the times in which a target ran chosen code without its probes. */
#pragma once

#include "base/intern.h"
#include "base/vec.h"
#include "trace/model.h"

#define GAPS_MAX_LISTED 100000
/* The kinds of event for which gap_of_event() can be true, a bit for each. */
#define GAP_KINDS (1u << TRACE_GAP | 1u << TRACE_PROBE_NOTE)

struct listed_gap {
	uint32_t pid, reason;
	const char *path;
	uint64_t start_ns, end_ns;
};

/* A zeroed one is empty. */
struct gap_list {
	VEC(struct listed_gap) gaps; /* the first ones */
	uint64_t count;		     /* of all */

	/* Private */
	struct intern paths, keys;
	VEC(size_t) latest; /* by the id of a key: its last gap */
};

/* Whether the event tells of a gap, as a note of version 0.1 or as a record, and in which mode. */
bool gap_of_event(const struct trace_event *event, enum mode *mode);

/* For such an event. The pieces of a long gap are joined, and so are its repeats in other files. */
void gap_list_add(struct gap_list *list, const struct trace_event *event);
void gap_list_clear(struct gap_list *list);
