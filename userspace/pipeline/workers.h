/*
 * Threads that drain the rings into memory whenever the kernel says that one is filling. They do
 * nothing else, so nothing holds them up. Past a bound on that memory they leave the rings to fill,
 * and the kernel counts what it then loses.
 */
#pragma once

#include "base/error.h"
#include "pipeline/merge.h"

struct workers;

/* The arrays are borrowed, and have an entry per CPU. `wakeup` is signalled after each drain. */
int workers_new(struct ring *rings, const int *ring_fds, size_t cpu_count, size_t worker_count,
		size_t backlog_max, int wakeup, struct workers **out, struct error *error);
void workers_free(struct workers *workers);

/*
 * Drains the rings on the calling thread too, and moves all that has been drained to `merge`. False
 * if the bound on memory has left something in a ring.
 */
bool workers_collect(struct workers *workers, struct merge *merge);

/* Shows each CPU's last few events that are yet to be collected. For the thread that collects. */
void workers_visit_newest(struct workers *workers, event_visitor visit, void *context);
