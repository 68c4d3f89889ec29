/* The events of coverage mode. A part of model.h. */
#pragma once

enum trace_coverage_flags {
	TRACE_SITE_ENTRY = 1 << 0,     /* the function has run if this has */
	TRACE_SITE_BLOCK = 1 << 1,     /* a basic block */
	TRACE_SITE_UNDECODED = 1 << 2, /* an entry that stands for all of the function's blocks */
	TRACE_SITE_UNPROBED = 1 << 3,  /* no probe can go there, so nothing is known of it */
};

/*
 * A place that was probed, known by its function's object and its offset. It is repeated for each
 * further source file that it has lines of.
 */
struct trace_coverage_site {
	uint32_t function;
	uint32_t flags;
	uint64_t offset;
	const char *file;
	struct trace_numbers lines; /* of the statements that start in the block */
};

/* The first time that it ran. */
struct trace_coverage_hit {
	uint32_t function;
	uint64_t offset;
};
