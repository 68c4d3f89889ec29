/* Measures the targets' work, of which --max-overhead allows a share for probes. */
#pragma once

#include "base/idmap.h"
#include "probes/probe_tracker.h"

/* A zeroed one is ready. */
struct work_clock {
	struct idmap cpu_ns, queued_ns; /* by the processes' serials, as of the last period */
	int64_t idle_ns;		/* 0, or what the next periods' idle time has to make up */
	size_t busy;			/* processes that ran in the last period */
	uint64_t running_ns;		/* and for how long, together */
};

/*
 * The time in which the processes could have got on with their work during the period that now
 * ends. That is their CPU time, but probes delay a mostly idle process by no more than their share
 * of the clock.
 */
uint64_t work_clock_advance(struct work_clock *clock, const process_list *processes,
			    uint64_t period_ns);

void work_clock_clear(struct work_clock *clock);

/* 0 if the process is gone. */
uint64_t cpu_time_of(pid_t pid);
