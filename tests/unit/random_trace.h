/*
 * Seeded random events of every kind in the schema. Each is described as a hash of all that it
 * says and refers to, so what is read back can be compared without keeping what was written.
 */
#pragma once

#include "base/idmap.h"
#include "tests/unit/synthetic_trace.h"

struct random_trace {
	uint64_t state;
	uint32_t variety;     /* how many different names there are of each sort */
	uint64_t time_ns;     /* of the last event; no two have the same */
	struct idmap digests; /* by time */
	uint64_t counted;     /* events that struct trace_counts counts */
};

uint64_t random_below(struct random_trace *random, uint64_t limit);

/* Returns the event's time. It is never of the kind TRACE_LOST. */
uint64_t random_write(struct random_trace *random, struct trace_writer *writer,
		      enum trace_keep keep);

struct replay {
	struct trace_summary summary;
	size_t events; /* that were read just as they were written */
	size_t marred; /* that refer to something "[damaged]" */
	size_t warnings;
	uint64_t first_ns, last_ns;
	struct error warning; /* the last */
};

/* Reads a file, and fails unless its events are in order and each is one that was written. */
struct replay random_replay(const struct random_trace *random, const char *path);
