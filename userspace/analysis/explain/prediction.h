/* What would help: the time that a call would save if one function were twice as fast. */
#pragma once

#include "analysis/explain/path.h"

#define PREDICTIONS_MAX 16

struct prediction {
	uint32_t name;	  /* for site_name() */
	uint64_t path_ns; /* in it and its callees, on the critical path */
	uint64_t saved_ns;
};

struct predictions {
	struct prediction items[PREDICTIONS_MAX];
	size_t count;
};

/*
 * For the top functions on the path, and a few that are busy beside it. The greatest saving comes
 * first, and of equal ones the innermost function.
 */
struct predictions predict(struct graph *graph, const struct subject *subject,
			   const step_list *path);
