/* Decides how far each process is trusted with return probes, and follows that as it changes. */
#pragma once

#include "modes/calls/attached_probes.h"

struct placer {
	struct probe_tools tools;
	struct exit_rules rules;
	placed_list placed;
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

/* Gives way to other captures, and trusts more the processes that have finished loading code. */
void placer_tick(struct placer *placer);

/* Unplaces everything, waits until the probes are gone, and lets go of the files. */
void placer_detach(struct placer *placer);
