/* The events of memory mode. A part of model.h. */
#pragma once

enum trace_memory_source {
	TRACE_MEMORY_HEAP, /* of malloc and its kin */
	TRACE_MEMORY_GO,
	/* Resident pages */
	TRACE_MEMORY_ANONYMOUS,
	TRACE_MEMORY_FILE,
	TRACE_MEMORY_HUGE,
	TRACE_MEMORY_SOURCE_COUNT,
};

/*
 * How things stand with a site: one stack's memory of one source, in one account. It replaces all
 * earlier records of that site. For pages, "live" is resident and an allocation is a first touch.
 */
struct trace_memory {
	uint64_t account;
	uint32_t site;
	uint32_t stack;
	uint32_t source;
	uint64_t live_bytes, live_count;
	/* These two count from zero in each epoch, which is a rotated file. */
	uint64_t allocated_bytes, allocations;
	/* What was live after one and two thirds of the account's time so far, and before it. */
	uint64_t early_bytes, late_bytes, initial_bytes;
	uint64_t error_bytes; /* of `live_bytes`, with 95% confidence */
	uint64_t allocated_error_bytes;
	uint32_t is_estimate;
	uint32_t epoch;
};

enum trace_account_flags {
	TRACE_ACCOUNT_ENDED = 1 << 0,  /* by its exit, or an exec */
	TRACE_ACCOUNT_KILLED = 1 << 1, /* for lack of memory */
	/* The allocator had probes for a part of the time only. */
	TRACE_ACCOUNT_SAMPLED = 1 << 2,
	TRACE_ACCOUNT_ROUGH = 1 << 3,	  /* and it is hardly known for what part */
	TRACE_ACCOUNT_UNSEEN = 1 << 4,	  /* or for none of it */
	TRACE_ACCOUNT_BLIND = 1 << 5,	  /* a free without probes leaves no sure sign */
	TRACE_ACCOUNT_MISSED = 1 << 6,	  /* some allocations or frees were lost */
	TRACE_ACCOUNT_FULL = 1 << 7,	  /* some blocks, pages or stacks found no room */
	TRACE_ACCOUNT_UNCHECKED = 1 << 8, /* some of its files' pages have not been counted */
	TRACE_ACCOUNT_POLLED = 1 << 9, /* pages that it gave up or moved were only found missing */
	TRACE_ACCOUNT_LARGE = 1 << 10, /* pages were followed only while it had 8 MiB or more */
};

/* One program in one process, from when it was first seen. It too replaces earlier records. */
struct trace_memory_account {
	uint64_t account; /* unique on its host */
	uint32_t flags;
	uint64_t age_ns;
	uint64_t resident_bytes, initial_resident_bytes; /* as the kernel counts them */
	const char *allocator;
	const char *no_heap;  /* why its heap is not known, if so */
	uint32_t sampled_ppm; /* the share of its allocations that was seen */
};
