/* Recorded calls in the order in which they began, thread by thread: what a timeline shows. */
#pragma once

#include "analysis/source.h"

#define LISTED_ARGUMENTS 6

struct listed_call {
	uint64_t lane, lane_start_ns;
	uint64_t start_ns;
	uint32_t thread;
	struct trace_call call; /* with its arguments in `args` below */
	uint64_t args[LISTED_ARGUMENTS];
};

struct call_list {
	VEC(struct listed_call) calls;
	uint64_t omitted;
};

/* Reads the pass that has been begun, and keeps the `limit` calls that began first. */
int call_list_read(struct call_list *list, struct source *source, uint64_t limit,
		   struct error *error);

/* Stands for a thread's host, pid and tid. Unlike its id, it does not change with its name. */
uint64_t thread_lane(const struct trace_reader *reader, uint32_t thread);

/* The same number for all calls that nest in one another: those of a thread, or of a goroutine. */
uint64_t call_lane(const struct trace_reader *reader, const struct trace_event *event);
