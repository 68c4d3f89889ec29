/* Holds a capture to --max-overhead, by taking out the probes that cost the most. */
#pragma once

#include "base/idmap.h"
#include "modes/calls/budget.h"
#include "modes/calls/probe_cost.h"
#include "modes/calls/uretprobe_policy.h"

struct throttle {
	struct uretprobe_policy *policy;
	struct budget budget;
	struct probe_costs costs; /* measured when calls first become frequent */
	uint64_t since_ns;
	struct idmap cpu_ns, queued_ns; /* by process serial, as of then */
	bool measured, warned_of_cuts, warned_of_excess;
};

void throttle_clear(struct throttle *throttle);

/* Starts a period. */
void throttle_reset(struct throttle *throttle);

/* Ends one, in which the functions have had their `hits`, and starts the next. */
void throttle_tick(struct throttle *throttle);
