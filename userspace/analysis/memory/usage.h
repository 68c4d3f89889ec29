/* How the processes' memory stood at the end of the selected time, by stack. */
#pragma once

#include "analysis/profile.h"

struct usage_account {
	struct trace_memory_account last; /* zeroed if its record is not in the files */
	uint32_t thread, epoch;
	uint64_t time_ns, killed_ns;
	uint64_t heap_bytes, peak_bytes, peak_ns; /* live, by its latest records; and at most */
	bool is_left_out; /* it has ended while others go on, so nothing of it is live */
};

struct usage_site {
	struct trace_memory last;
	uint32_t account;		       /* an index */
	uint64_t allocated_bytes, allocations; /* in the selected time */
	uint64_t start_bytes;		       /* live when that began */
	bool is_told;			       /* there has been a usage_change of it */

	/* Private: the part of `last` that is from before the selected time. */
	uint64_t bytes_before, allocations_before;
};

static inline bool usage_is_heap(const struct usage_site *site)
{
	return site->last.source <= TRACE_MEMORY_GO;
}

/* A site's figures have changed by so much, within the selected time. */
struct usage_change {
	uint64_t time_ns;
	uint32_t thread;
	const struct usage_site *site;
	int64_t live_bytes, allocated_bytes;
};

struct usage {
	/* Optional, and to be set first. */
	void (*changed)(void *context, const struct usage_change *change);
	void *context;

	struct source *source;
	VEC(struct usage_account) accounts;
	VEC(struct usage_site) sites;
	uint32_t flags; /* of all accounts */
	bool has_heap;
	bool heap_is_estimate, pages_are_estimate;
	size_t left_out;

	/* Private */
	struct intern account_keys;
	struct idmap site_indexes;
};

/* Reads the pass that has been begun. */
int usage_read(struct usage *usage, struct source *source, struct error *error);
void usage_clear(struct usage *usage);

/* Tells each thing that a reader of the figures has to know, as one sentence. */
void usage_caveats(const struct usage *usage, const struct notifier *notifier);
