/*
 * The reading end of a BPF ring buffer. libbpf's hands over one record at a time and tells the
 * kernel after each; this takes all that there is with one copy, and maps the data only once.
 */
#pragma once

#include "bpf/abi/events.h"

#include <linux/bpf.h>
#include <stddef.h>
#include <stdint.h>

/* The kernel's layout. A test may point these at memory of its own. */
struct ring {
	uint64_t *consumed;
	const uint64_t *produced;
	const uint8_t *data;
	size_t size; /* a power of two */
};

/* Records as they lay in a ring, each behind the kernel's 8-byte header. */
struct batch {
	struct batch *next;
	size_t size;
	uint8_t data[];
};

int ring_map(int map_fd, size_t size, struct ring *ring);
void ring_unmap(struct ring *ring);

/* The finished records, for the caller to free; NULL if there are none. */
struct batch *ring_take(struct ring *ring);

/* From a record's first word: the bytes that it takes up, its header and padding included. */
static inline size_t ring_record_span(uint32_t word)
{
	return ((word & ~BPF_RINGBUF_DISCARD_BIT) + BPF_RINGBUF_HDR_SZ + 7) & ~7UL;
}

/* These take the position of a record in the batch. The first word of an event's is its size. */

static inline uint32_t batch_word(const struct batch *batch, size_t at)
{
	return *(const uint32_t *)(batch->data + at);
}

static inline const struct event_header *batch_event(const struct batch *batch, size_t at)
{
	return (const struct event_header *)(batch->data + at + BPF_RINGBUF_HDR_SZ);
}

static inline size_t batch_skip(const struct batch *batch, size_t at)
{
	return at + ring_record_span(batch_word(batch, at));
}

/* Passes over records that are no events. Returns the batch's size if none is left. */
static inline size_t batch_seek_event(const struct batch *batch, size_t at)
{
	while (at < batch->size && (batch_word(batch, at) & BPF_RINGBUF_DISCARD_BIT ||
				    batch_word(batch, at) < sizeof(struct event_header)))
		at = batch_skip(batch, at);
	return at;
}

typedef void (*event_visitor)(void *context, const struct event_header *event, size_t size);

void batch_visit(const struct batch *batch, size_t at, event_visitor visit, void *context);

/* Frees a batch and those that follow it. */
void batches_free(struct batch *batch);
