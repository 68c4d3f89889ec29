/*
 * Each target process's CPU time, memory, faults and context switches, as TRACE_COUNTER events. The
 * kernel measures them all when asked, and each one as it exits.
 */
#pragma once

#include "base/idmap.h"
#include "modes/mode.h"

/* Set `host` and zero the rest. */
struct counters {
	const struct mode_host *host;

	struct idmap processes; /* by serial: what was last written */
	struct bpf_link *all_tasks;
	bool attached, failed;
	uint64_t from_ns, until_ns; /* of the latest time attached */
	uint64_t in_full_ns;	    /* what is measured before this is written even if unchanged */
	uint64_t measured_ns;
	uint64_t cost_ns; /* of the latest measuring, in the kernel */
};

/* These are called as a mode's operations of the same names are. */
void counters_changed(struct counters *counters, const struct target_change *change);
void counters_attach(struct counters *counters);
void counters_decode(struct counters *counters, const struct event_header *header, size_t size);
void counters_tick(struct counters *counters, uint64_t decoded_ns);
void counters_catch_up(struct counters *counters);
void counters_detach(struct counters *counters);

void counters_close(struct counters *counters);
