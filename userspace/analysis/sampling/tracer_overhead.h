/*
 * Tells the samples that the tracer caused from those of the program.
 *
 * Most are known by their stack, which shows the kernel at work on a breakpoint, a single step or a
 * return probe. But the kernel enters and leaves a trap with interrupts off, and a timer that
 * expires then is served only once the thread is back in user space. That sample looks like the
 * program's own. It lands on the instruction at which the program resumes or, on some CPUs, on the
 * one after that.
 *
 * A trace does not list those instructions, but it gives them away: they are the innermost user
 * frames of the samples that were taken within traps. So all samples are first shown to
 * tracer_overhead_observe(), and only then judged.
 */
#pragma once

#include "analysis/source.h"
#include "base/idmap.h"

/* Set `source`, and leave the rest zero. */
struct tracer_overhead {
	const struct source *source;
	VEC(uint32_t) roles;			       /* by the id of a kernel frame */
	VEC(struct overhead_instruction) instructions; /* by the id of a user frame */
	struct idmap frames;			       /* those ids, by object and offset */
	bool has_traps;
};

void tracer_overhead_clear(struct tracer_overhead *overhead);

/* Notes that `count` samples of running threads have this stack. */
void tracer_overhead_observe(struct tracer_overhead *overhead, uint32_t stack, uint64_t count);

/* Whether a running thread with this stack is paying for the tracer. Never with --raw-frames. */
bool tracer_overhead_includes(struct tracer_overhead *overhead, uint32_t stack);
