/*
 * A sampling timer on each thread of some processes, which runs only while its thread does.
 *
 * Such a timer starts with a whole period to go, and would never fire in a thread that runs for
 * less. So it ticks several times a period, and the BPF program thins the ticks, until its thread
 * has run for so long that the last part of a period no longer matters.
 */
#pragma once

#include "base/procfs.h"

#include <linux/perf_event.h>

#define THREAD_TIMERS_MAX 4096

struct thread_timer {
	pid_t tid;
	int fd;
	bool is_fine; /* it has `tick_ns` */
	uint64_t ran_ns, switches;
};

/* Fill in the first fields and zero the rest. */
struct thread_timers {
	struct perf_event_attr attr; /* with the sampling period */
	uint64_t tick_ns;	     /* of a thread that has yet to run much */
	int program;
	bool with_children; /* new processes inherit them, and not only new threads */

	VEC(struct thread_timer) threads;
};

/*
 * Opens them disabled. False if any thread is left without one. It may wait for the kernel, since
 * the host's first event on a thread takes a grace period.
 */
bool thread_timers_open(struct thread_timers *timers, const pid_list *pids);

void thread_timers_enable(const struct thread_timers *timers);

/* Slows the timers of threads that have run much. Returns the threads' switches since last time. */
uint64_t thread_timers_review(struct thread_timers *timers);

/* They can be opened again afterwards. */
void thread_timers_close(struct thread_timers *timers);
