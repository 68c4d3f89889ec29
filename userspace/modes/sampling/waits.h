/*
 * Turns the kernel's reports of waits into samples. A long wait is reported many times, each time
 * from its start, so this keeps count of what has been written for it. Its exact record is for
 * edges.h.
 */
#pragma once

#include "modes/sampling/edges.h"

/* Fill in the first two fields and zero the rest. */
struct waits {
	const struct mode_host *host;
	uint64_t period_ns;

	struct edges edges;
	struct idmap open;   /* by tid */
	uint64_t summary_ns; /* no sample is dated earlier, since a file may have ended there */
};

void waits_decode(struct waits *waits, const struct event_wait *event, size_t size);

/* Writes the time up to `now_ns` of the waits that were last reported at `trusted_ns` or later. */
void waits_extend(struct waits *waits, uint64_t trusted_ns, uint64_t now_ns);

/* Forgets those that were last reported before `time_ns`: the report of their end was lost. */
void waits_expire(struct waits *waits, uint64_t time_ns);

void waits_clear(struct waits *waits);
