/* The slowest calls of a trace, and the graph in which path.h finds what held them up. */
#pragma once

#include "analysis/explain/path.h"

struct explanation {
	struct sites sites;
	struct graph graph;
	struct subjects subjects;
};

/*
 * Makes two passes. `function` is a glob, or NULL. There may be no subject. -ENODATA if the trace
 * has no waits. `explanation` starts zeroed, may not move, and must be cleared even after a
 * failure.
 */
int explanation_read(struct explanation *explanation, struct source *source, const char *function,
		     uint64_t limit, struct error *error);
void explanation_clear(struct explanation *explanation);
