/*
 * What every thread did in some stretches of a trace, and who woke whom: its waits, with the times
 * that it ran between them, and the samples of those.
 */
#pragma once

#include "analysis/sites.h"
#include "base/idmap.h"

/* Of waits and samples together. Each takes up to 100 bytes. */
#define GRAPH_MAX_RECORDS 20000000

/* It ran from `run_ns`, was blocked from `since_ns`, and waited for a CPU from `woken_ns`. */
struct graph_wait {
	uint64_t run_ns, since_ns, woken_ns, end_ns;
	uint64_t skipped_ns; /* of its run: other waits, of which nothing is known */
	uint64_t queued_ns;
	uint32_t thread;
	uint32_t waker; /* a lane */
	uint32_t stack, waker_stack;
	uint32_t futex;	     /* its number in the graph */
	uint32_t outsider;   /* for graph_outsider() */
	uint32_t started_by; /* the lane that ended this or the latest earlier wait for work */
	uint8_t cause, state, flags;
	bool is_retried; /* it timed out and was begun again: cause and waker are those of the next
			  */
};

struct graph_sample {
	uint64_t time_ns, weight_ns;
	uint32_t thread, stack;
};

/* One thread, whatever it has been called. Its records are in time order, and do not overlap. */
struct graph_lane {
	VEC(struct graph_wait) waits;
	VEC(struct graph_sample) samples;
	uint32_t thread;  /* any of its ids */
	uint64_t born_ns; /* 0 if that was not seen */
	bool multiplexes; /* it is an event loop, which serves several threads through sockets */
};

struct graph_futex {
	uint64_t address;
	bool is_lock, is_gil;
	VEC(const struct graph_wait *)
	releases; /* of a lock: the waits that they ended, in order */
};

struct graph_outsider {
	uint32_t tid;
	char name[28];
};

/* Set `sites`, and leave the rest zero. Lane 0 and futex 0 stand for none. */
struct graph {
	struct sites *sites;
	VEC(struct graph_lane) lanes;
	VEC(struct graph_futex) futexes;
	uint64_t start_ns;  /* of the trace */
	uint64_t period_ns; /* the longest */

	/* Private */
	struct idmap lane_by_key, futex_by_key;
	id_list lane_of_thread;
	struct intern outsiders;
};

/* Whether the trace has the mode that waits belong to. */
bool graph_is_possible(const struct source *source);

/*
 * Makes a pass, and keeps what reaches into the `windows`, whatever the source's filters. -ENODATA
 * if the trace was recorded without waits.
 */
int graph_read(struct graph *graph, span_list *windows, struct error *error);
void graph_clear(struct graph *graph);

uint32_t graph_lane_of(struct graph *graph, uint32_t thread);
const struct graph_outsider *graph_outsider(const struct graph *graph, uint32_t id);

/* The indexes of the first wait that ends, and the first sample that is, at that time or later. */
size_t graph_find_wait(const struct graph_lane *lane, uint64_t time_ns);
size_t graph_find_sample(const struct graph_lane *lane, uint64_t time_ns);

static inline bool graph_waits_for_lock(const struct graph *graph, const struct graph_wait *wait)
{
	return graph->futexes.items[wait->futex].is_lock;
}
