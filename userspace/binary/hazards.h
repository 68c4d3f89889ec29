/* What a file can do that a return probe would not survive. */
#pragma once

#include "binary/binary.h"

enum hazard {
	HAZARD_UNWINDS = 1 << 0, /* throws, catches, cancels threads or walks its own stack */
	HAZARD_SWITCHES =
		1 << 1,		 /* runs code on more than one stack in a thread, or moves stacks */
	HAZARD_SECCOMP = 1 << 2, /* links the means to install a seccomp filter */
	HAZARD_UNKNOWN = 1 << 3, /* could not be read, or is not a file */
};

struct hazards {
	uint32_t found;
	char reason[128]; /* for the first one: "imports swapcontext" */
};

/* The C library and its loader only hold such code for others: what counts is who imports it. */
int hazards_find(struct binary *binary, struct hazards *hazards, struct error *error);
