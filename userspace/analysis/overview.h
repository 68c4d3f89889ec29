/* What a trace holds, in totals: its events, stacks, processes, counters and notices. */
#pragma once

#include "analysis/source.h"
#include "base/idmap.h"
#include "base/intern.h"

#define OVERVIEW_MAX_NOTICES 100

struct process_overview {
	const struct trace_process *process;
	uint64_t events, last_ns;
	uint64_t end_ns; /* of the process, whatever program it ran by then; 0 if it was not seen */
	uint32_t threads; /* that have events */
};

struct counter_overview {
	const struct trace_process *process; /* pid 0: of the host or a device */
	const char *name, *unit;
	int64_t first, last, min, max;
};

struct notice_overview {
	uint64_t time_ns;
	const char *text;
};

/* Lives no longer than its source. */
struct overview {
	/* Under a filter, `filtered` and `overwritten` are still those of the whole files. */
	struct trace_counts counts, mode_counts[MODE_COUNT];
	uint64_t partial_stacks[TRACE_PARTIAL_COUNT];
	VEC(struct process_overview) processes; /* the busiest first */
	VEC(struct counter_overview) counters;
	VEC(struct notice_overview) notices;

	/* Private */
	struct intern texts, counter_keys, thread_keys;
	VEC(bool) seen_threads;
	struct idmap ends; /* by process_key() */
};

/* `overview` starts zeroed, and must be cleared even after a failure. */
int overview_build(struct source *source, struct overview *overview, struct error *error);
void overview_clear(struct overview *overview);
