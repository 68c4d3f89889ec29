/*
 * The memory of one program in one process, by stack. heap.c, go_heap.c and pages.c keep the
 * figures of its sites up to date, and this writes them to the trace. For the sequencer.
 */
#pragma once

#include "modes/memory/growth.h"
#include "pipeline/mode_host.h"
#include "stacks/kept_stacks.h"

/* What one account's stacks may take. Further ones share a site that has no stack. */
#define ACCOUNT_STACKS_MAX_BYTES (64 << 20)

struct site {
	uint32_t stack; /* in the account's `stacks` */
	enum trace_memory_source source;
	bool is_estimate;
	uint64_t live_bytes, live_count, initial_bytes;
	uint64_t allocated_bytes, allocations; /* in this epoch */
	double variance, allocated_variance;   /* of the bytes */

	struct growth growth;
	struct {
		uint64_t live_bytes, allocations, late_bytes;
	} written;
};

struct account {
	const struct mode_host *host;
	struct process *process;
	uint64_t id;
	uint32_t life;	 /* as in its events; 0 before the first */
	uint32_t flags;	 /* enum trace_account_flags */
	uint32_t epoch;	 /* rotations so far */
	uint32_t checks; /* jobs of the reader that refer to it */
	uint64_t start_ns, end_ns, last_event_ns;
	uint64_t resident_bytes, initial_resident_bytes;
	double sampled_share;
	const char *allocator;
	char *no_heap;

	struct kept_stacks stacks;
	VEC(struct site) sites;
	struct idmap site_indexes; /* plus 1, by stack and source */

	/* Those of the sources, or NULL. */
	struct heap *heap;
	struct go_heap *go;
	struct pages *pages;

	/* The ledger's. */
	struct address_space *space;
	uint64_t space_ns, due_ns;
	bool follows_exec, is_surveyed;
	bool is_settled; /* it has ended, and its figures are final */

	/* Private */
	struct kept_definition *thread;
	struct growth_clock clock;
	uint32_t written_flags;
	bool is_written;
};

struct account *account_new(const struct mode_host *host, struct process *process, uint64_t id,
			    uint64_t time_ns);

/* Its sources must have been freed. */
void account_free(struct account *account);

/* Takes the process's names as they are at that time, from one of its threads. */
void account_name(struct account *account, uint32_t tid, uint64_t time_ns);

/* Notes why there are no figures of its heap, unless that is known already. */
void account_lacks_heap(struct account *account, const char *reason);

/* Before any figure changes: notes the present ones for the moments that have passed. */
void account_advance(struct account *account, uint64_t time_ns);

/* The index of a site, which is added if it is new. `stack` may be NULL. */
uint32_t account_site(struct account *account, const struct resolved_stack *stack,
		      enum trace_memory_source source, uint64_t time_ns);

/* Writes the sites that have changed or, for TRACE_SUMMARY, all that have anything to tell. */
void account_write(struct account *account, uint64_t now_ns, enum trace_keep keep);

/* The next file counts allocations from zero. */
void account_rotate(struct account *account);
