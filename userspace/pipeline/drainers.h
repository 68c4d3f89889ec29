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

/* The arrays are borrowed, and have an entry per CPU. */
struct drainers_config {
	struct ring *rings;
	const int *ring_fds;
	size_t cpu_count, thread_count;
	size_t backlog_max;
	const _Atomic size_t *backlog; /* bytes that have been collected and not yet decoded */
	void (*drained)(void *context);
	void *context;
};

struct drainers;

int drainers_new(const struct drainers_config *config, struct drainers **out, struct error *error);
void drainers_free(struct drainers *drainers);

struct drained {
	size_t cpu;
	struct batch *batch;
};

typedef VEC(struct drained) drained_list;

/*
 * For any thread: drains the rings itself. Given a list, it then moves all that has been drained to
 * it, each CPU's batches in order. False if the bound has left something in a ring.
 */
bool drainers_collect(struct drainers *drainers, drained_list *out);
