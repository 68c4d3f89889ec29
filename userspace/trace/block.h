/*
 * The body of a chunk before it is compressed. A block never changes once it is made, and is
 * counted, so the queue and the threads that write files can share it without a lock.
 */
#pragma once

#include "base/vec.h"
#include "trace/format.h"
#include "trace/model.h"

#include <stdatomic.h>

/* How many counted events there are in something. */
struct tally {
	uint64_t events[MODE_COUNT];
	uint64_t whole_stacks, partial_stacks;
};

struct block {
	atomic_uint references;
	struct block *next;	/* for the one queue that holds it */
	struct chunk_head head; /* kind, lane, modes, generation, time and inflated size */
	struct tally tally;
	uint8_t data[];
};

/* Holds a reference to each. */
typedef VEC(struct block *) block_list;

struct block *block_new(struct chunk_head head, const void *data, size_t size);
struct block *block_ref(struct block *block);
void block_unref(struct block *block);
void block_list_free(block_list *list);

static inline size_t block_memory(const struct block *block)
{
	return sizeof(*block) + block->head.inflated_size;
}

void tally_add(struct tally *sum, const struct tally *more);
void tally_subtract(struct tally *rest, const struct tally *part);
uint64_t tally_events(const struct tally *tally);
