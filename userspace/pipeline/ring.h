/*
 * The reading end of a BPF ring buffer. libbpf's hands over one record at a time and tells the
 * kernel after each; this takes all that there is with one copy, and maps the data only once.
 */
#pragma once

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

/* Frees a batch and those that follow it. */
void batches_free(struct batch *batch);
