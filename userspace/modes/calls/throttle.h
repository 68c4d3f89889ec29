/*
 * Holds a capture to --max-overhead. It takes what the kernel has charged to each function, has
 * budget.c judge that, and then takes out the probes that cost the most or lets more in. For the
 * control thread, unless it says otherwise. Without a budget it does nothing.
 */
#pragma once

#include "modes/calls/budget.h"
#include "modes/calls/probe_admission.h"
#include "modes/calls/uretprobe_policy.h"
#include "pipeline/bell.h"
#include "probes/work_clock.h"

struct overhead_totals {
	uint64_t cost_ns, work_ns, excess_ns;
};

struct throttle {
	struct uretprobe_policy *policy;
	struct call_meter *meter; /* both point into mapped BPF arrays */
	__u64 *charges;
	struct bell *alarm; /* apart from the rings, which a hot function floods */
	struct budget budget;
	struct probe_admission admission;
	uint64_t since_ns;	 /* when the period began; 0 while it is stopped */
	size_t placed, replaced; /* probes, since then */
	struct work_clock clock;
	size_t processes; /* that use a probed file */
	bool measured, warned_of_cuts, warned_of_excess;

	pthread_mutex_t lock;
	struct overhead_totals overhead; /* the budget's totals, for the sequencer */
	struct overhead_totals rotated;	 /* the sequencer's: the part that is in earlier files */
};

/* Once `policy`, `meter`, `charges` and the budget's share have been set. */
void throttle_init(struct throttle *throttle);
void throttle_clear(struct throttle *throttle);

/* For a file that has just been added to the table. */
void throttle_add_file(struct throttle *throttle, const struct probed_file *file);

/* Both charge for probes that go into a process: those of a new placement, and of a new mapping. */
void throttle_place(struct throttle *throttle, const struct placement *placement);
void throttle_changed(struct throttle *throttle, const struct target_change *change);

/* Once the first probes are in. */
int throttle_start(struct throttle *throttle, int alarm_ring_fd, struct error *error);

/*
 * Before the probes come out, and again afterwards. The second call books what they have cost
 * meanwhile, with no time earned for it.
 */
void throttle_stop(struct throttle *throttle);

/* Acts if a period is over or the alarm has rung. */
void throttle_tick(struct throttle *throttle);

/* For the sequencer. With `restart`, the next file counts from zero. */
void throttle_summarize(struct throttle *throttle, uint64_t now_ns, bool restart);
