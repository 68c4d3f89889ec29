/*
 * Threads that drain the rings into memory whenever the kernel says that one is filling. They do
 * nothing else, so nothing holds them up. Past a bound on that memory they leave the rings to fill,
 * and the kernel counts what it then loses.
 */
#pragma once

#include "base/error.h"
#include "base/vec.h"
#include "pipeline/ring.h"

#include <stdbool.h>

struct drainers;

/*
 * The arrays are borrowed. They have an entry per CPU, and a last one for the ring that CPUs have
 * in common. A ring that does not exist is zeroed.
 */
struct drainers_config {
	struct ring *rings;
	const int *ring_fds;
	size_t ring_count, thread_count;
	size_t backlog_max;
	const _Atomic size_t *backlog; /* bytes that have been collected and not yet decoded */
	void (*drained)(void *context);
	/* Is shown what was drained from the common ring because that was filling. */
	void (*crowded)(void *context, struct drainers *drainers, const struct batch *batches);
	void *context;
};

int drainers_new(const struct drainers_config *config, struct drainers **out, struct error *error);
void drainers_free(struct drainers *drainers);

/* Ends the threads, and so the callbacks. */
void drainers_stop(struct drainers *drainers);

/* For any thread: puts a new ring in its place in the array. Its descriptor is there already. */
int drainers_add_ring(struct drainers *drainers, size_t index, struct ring ring,
		      struct error *error);

struct drained {
	size_t ring;
	struct batch *batch;
};

typedef VEC(struct drained) drained_list;

/*
 * For any thread: drains the rings itself. Given a list, it then moves all that has been drained to
 * it, each ring's batches in order. False if the bound has left something in a ring, which is
 * never an event from before `needed_ns`: one ring's backlog must not put another's out of order.
 */
bool drainers_collect(struct drainers *drainers, uint64_t needed_ns, drained_list *out);
