/* Recorded calls in the order in which they began, or the longest first: a timeline. */
#pragma once

#include "analysis/source.h"

#define LISTED_ARGUMENTS 6

struct listed_call {
	uint64_t lane, lane_start_ns;
	uint64_t start_ns;
	uint32_t thread;
	struct trace_call call; /* with its arguments in `args` below, and a copy of its values */
	uint64_t args[LISTED_ARGUMENTS];
};

/* Set the first part, and leave the rest zero. */
struct call_list {
	uint64_t limit;
	uint64_t min_duration_ns;
	bool longest_first; /* otherwise they go thread by thread */
	/* Optional. Sees every event of the pass, and says whether a call may be listed. */
	bool (*admits)(void *context, const struct trace_event *event);
	void *context;

	VEC(struct listed_call) calls;
	uint64_t omitted;
};

/* Reads the pass that has been begun, and keeps the first or the longest calls. */
int call_list_read(struct call_list *list, struct source *source, struct error *error);
void call_list_clear(struct call_list *list);

/* Stands for a thread's host, pid and tid. Unlike its id, it does not change with its name. */
uint64_t thread_lane(const struct trace_reader *reader, uint32_t thread);

/* The same number for all calls that nest in one another: those of a thread, or of a goroutine. */
uint64_t call_lane(const struct trace_reader *reader, const struct trace_event *event);
