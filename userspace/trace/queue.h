/*
 * The sealed blocks of one lane, oldest first, and how far they have been handed to the file. A
 * generation's definitions stay for as long as one of its buffers does. A zeroed queue is empty.
 */
#pragma once

#include "trace/block.h"

struct block_chain {
	struct block *first, *last;
	struct block *unflushed; /* the oldest that has not been handed over */
	size_t count, memory;
};

struct queue {
	struct block_chain definitions, buffers;
	size_t unflushed_bytes; /* of the buffers */
};

/* Takes the reference. A buffer's definitions must be in the queue before it is collected. */
void queue_push(struct queue *queue, struct block *block);

static inline bool queue_oldest_is_flushed(const struct queue *queue)
{
	return queue->buffers.first != queue->buffers.unflushed;
}

/* Removes the oldest buffer, and gives it to the caller. */
struct block *queue_pop(struct queue *queue);

/* Drops the definitions from before `generation` that no buffer needs. */
void queue_drop_definitions(struct queue *queue, uint32_t generation);

/*
 * Adds the buffers to `out`, each after the definitions that it needs, and then `newest`, which is
 * not in the queue, is taken over and may be NULL.
 */
void queue_collect_all(const struct queue *queue, struct block *newest, block_list *out);

/* The same for the buffers that have not been handed over, which now have. */
void queue_collect_unflushed(struct queue *queue, block_list *out);

/* For a new file, which has none of it yet. */
void queue_mark_unflushed(struct queue *queue);

void queue_clear(struct queue *queue);
