/*
 * Reads the heap profile that Go's runtime keeps of itself: a list of buckets, one for each stack
 * and size, which only ever grows at its head. See runtime/mprof.go. All of it is untrusted.
 */
#pragma once

#include "base/vec.h"
#include "modes/memory/go_program.h"

#define GO_BUCKETS_MAX 200000
#define GO_FRAMES_MAX (4 << 20) /* of the new buckets of one reading */

struct go_bucket {
	uint64_t address, size;
	uint64_t allocations, frees; /* samples */
	size_t first_pc, pc_count;   /* only for a new one */
	bool is_cut;		     /* its stack lacks the outermost frames */
};

/* The variables that may be runtime.mbuckets. */
struct go_heads {
	uint64_t addresses[8];
	size_t count;
};

struct go_buckets {
	/* Given, and updated */
	struct go_heads heads; /* none, to search for them */
	uint64_t newest;       /* the newest bucket that is known */

	bool is_whole; /* if not, the rest is void */
	uint64_t rate;
	VEC(struct go_bucket) buckets;
	VEC(uint64_t) pcs; /* return addresses, the innermost first */
};

/* `memory` is the process's /proc/PID/mem, and `bias` is added to the file's addresses. */
void go_buckets_read(int memory, const struct go_program *program, uint64_t bias,
		     struct go_buckets *out);
void go_buckets_clear(struct go_buckets *buckets);
