/*
 * Keeps the right probes in each process: attaches them, and replaces them, without losing or
 * repeating a call, when a function is throttled or a process can be trusted less.
 */
#pragma once

#include "modes/calls/frames.h"
#include "modes/calls/plan.h"

struct placed;

struct placer {
	struct function_table *functions;
	struct frame_table *frames;
	struct prober *prober;
	struct exit_rules rules;
	VEC(struct placed *) placed;
	bool detaching;
};

/* For the follower's operations of these names. */
int placer_place(struct placer *placer, struct placement *placement, struct error *error);
void placer_unplace(struct placer *placer, struct placement *placement);

/* The process's mappings have changed. */
void placer_reconsider(struct placer *placer, const struct process *process);

/* The kernel has met something in the process that calls for no more trust than this. */
void placer_distrust(struct placer *placer, const struct process *process, enum trust trust);

/* Takes out the probes of the functions that have been marked as throttled. */
void placer_throttle(struct placer *placer, const struct probed_file *const *files, size_t count);

/* Often: gives way to other captures that want to probe the same files. */
void placer_give_way(struct placer *placer);

/* Now and then: removes probes that only calls which have since ended needed. */
void placer_tidy(struct placer *placer);

/* Unplaces everything, waits until the probes are gone, and lets go of the files. */
void placer_detach(struct placer *placer);

/* The CPU time that the probed processes have taken since the last time. */
uint64_t placer_cpu_time(struct placer *placer);
