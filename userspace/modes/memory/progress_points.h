/*
 * A program runs several times slower while its allocator has probes, so time cannot tell what
 * share of its work a window has seen. A progress point can: it is a call that the program makes
 * now and then, whose probe stays in all the time and only counts. If one in 80 of its hits falls
 * in the windows, then so does about one in 80 of the allocations. The points are taken from the
 * stacks of the rarer allocations.
 */
#pragma once

#include "base/idmap.h"
#include "base/thread.h"
#include "modes/memory/heap_probes.h"

struct point_candidate {
	struct mapped_file *file; /* a reference */
	uint64_t offset;	  /* that the call returns to */
	uint64_t since_ns;
};

struct progress_point {
	const struct probed_file *file; /* NULL: the slot is free */
	struct probe probe;
	uint64_t cost_ns;   /* the kernel's sum, as of the last review */
	uint64_t active_ns; /* when it was last seen to be hit, or was put in */
};

/* Set `probes` and `lock`, and zero the rest. */
struct progress_points {
	struct heap_probes *probes;
	pthread_mutex_t lock;
	VEC(struct point_candidate) candidates;

	/* The control thread's. */
	struct progress_point slots[HEAP_PROGRESS_POINTS];
	struct idmap tried; /* by place */
	uint64_t reviewed_ns;
};

void progress_points_clear(struct progress_points *points);

/* For any thread. */
void progress_points_propose(struct progress_points *points, struct mapped_file *file,
			     uint64_t offset);

/* The rest is for the control thread. Each returns whether it has changed the points. */

/* Starts to read the candidates' files and, if it `may_add`, puts in those that are ready. */
bool progress_points_adopt(struct progress_points *points, bool may_add);

/* Takes out the hottest until the rest cost no more than that share of the time. */
bool progress_points_review(struct progress_points *points, double share);
