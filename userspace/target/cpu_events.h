/* One perf event on every CPU that is online, kept so as CPUs come and go. */
#pragma once

#include "base/error.h"
#include "base/vec.h"

#include <linux/perf_event.h>
#include <stdint.h>

/* Fill in the first fields and zero the rest. */
struct cpu_events {
	struct perf_event_attr attr;
	const char *what; /* for errors */
	/*
	 * Both may be NULL. An event is opened disabled, and enabled once the first has succeeded.
	 */
	int (*opened)(void *context, int cpu, int fd, struct error *error);
	void (*closing)(void *context, int cpu);
	void *context;

	VEC(struct cpu_event {
		int fd;
		uint64_t enabled_ns;
	})
	cpus;
	uint64_t next_check_ns;
};

/* Returns how many it opened. Cheap to call often: it looks again only once a second. */
int cpu_events_update(struct cpu_events *events, struct error *error);

/* It can be updated again afterwards. */
void cpu_events_close(struct cpu_events *events);
