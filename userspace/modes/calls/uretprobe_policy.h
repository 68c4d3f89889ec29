/* Decides how far each placement is trusted with return probes, and follows that as it changes. */
#pragma once

#include "modes/calls/attached_probes.h"
#include "modes/calls/catches.h"

/* Probes that have been closed while their processes live on. */
struct suspension {
	const struct probed_file *file;
	pid_t pid; /* 0: all */
};

struct uretprobe_policy {
	struct probe_tools tools;
	struct exit_rules rules, wide_rules;
	attached_probes_list placed;
	struct catch_probes catches;
	VEC(struct suspension) suspended; /* whose open calls have yet to be marked */
	bool detaching;
};

/* For the tracker's operations of these names. */
int uretprobe_policy_place(struct uretprobe_policy *policy, struct placement *placement,
			   struct error *error);
void uretprobe_policy_unplace(struct uretprobe_policy *policy, struct placement *placement,
			      enum unplacing why);

/* After the tracker has heard of it. */
void uretprobe_policy_changed(struct uretprobe_policy *policy, const struct target_change *change);
void uretprobe_policy_examined(struct uretprobe_policy *policy, struct process *process);

/* The kernel has met something in the process that calls for no more trust than this. */
void uretprobe_policy_distrust(struct uretprobe_policy *policy, const struct process *process,
			       enum trust trust);

/* Takes out the probes of the functions that have been marked as throttled. */
void uretprobe_policy_throttle(struct uretprobe_policy *policy,
			       const struct probed_file *const *files, size_t count);

/* Gives way to other captures, and trusts more the processes that have finished loading code. */
void uretprobe_policy_tick(struct uretprobe_policy *policy);

/* Unplaces everything, waits until the probes are gone, and lets go of the files. */
void uretprobe_policy_detach(struct uretprobe_policy *policy);
