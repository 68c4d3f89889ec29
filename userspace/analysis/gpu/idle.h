/*
 * The stretches between kernels in which none can have run, and what the host did in them. A batch
 * counts as busy throughout, and so does time that was not watched: the figures are lower bounds.
 */
#pragma once

#include "analysis/gpu/dispatches.h"
#include "analysis/source.h"
#include "base/intern.h"

#define GPU_MAX_BUSY_SPANS (1 << 22) /* past that, the rest of the trace is left out */

struct gpu_idle_share {
	const char *name;
	uint64_t idle_ns, count;
};

/* The most time first. */
struct gpu_idle_shares {
	VEC(struct gpu_idle_share) list;
	struct intern names;
	struct idmap by_stack;
};

struct gpu_busy_span {
	uint64_t start_ns, end_ns;
	uint32_t thread, stack;
};

/* Set the first two, and leave the rest zero. */
struct gpu_idle {
	struct source *source;
	bool lines;

	uint64_t idle_ns;
	uint64_t span_ns; /* from the first kernel to the last that is counted */
	bool is_cut;
	struct gpu_idle_shares ended_by;  /* the code whose launch ended each stretch */
	struct gpu_idle_shares meanwhile; /* the launching threads' samples in them */

	/* Private */
	VEC(struct gpu_busy_span) busy;
	VEC(struct trace_span) stretches;
	struct idmap launchers;
	uint64_t cut_ns;
};

/* `by` is the first that may have run then, or NULL for a time that was not watched. */
void gpu_idle_add_busy(struct gpu_idle *idle, uint64_t start_ns, uint64_t end_ns,
		       const struct gpu_dispatch *by);

/* After the pass. May make another. */
int gpu_idle_work_out(struct gpu_idle *idle, struct error *error);

void gpu_idle_clear(struct gpu_idle *idle);
