/*
 * The answers to a file's tickets. They follow the definitions that need them, so they are read
 * ahead, each lane by a decoder of its own and only as far as is needed.
 */
#pragma once

#include "trace/decoder.h"

#define LATE_NAME_MAX_FRAMES 64

struct late_names {
	struct decoder decoders[NAME_LANE_COUNT];
	struct idmap answers; /* by kind and ticket: whether it is final, and the catalog's id */
	bool lacks_answers;
	bool exhausted[NAME_LANE_COUNT];
};

void late_names_init(struct late_names *names, struct catalog *catalog,
		     const struct trace_source *source);
void late_names_release(struct late_names *names);

/* The catalog's id of a stack or function, or 0. `names` may be NULL here and below. */
uint32_t late_names_find(struct late_names *names, enum trace_late kind, uint32_t ticket);

size_t late_names_memory(const struct late_names *names);
