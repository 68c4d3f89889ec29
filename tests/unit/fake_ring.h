/* A ring buffer in plain memory, written as the kernel writes one. */
#pragma once

#include "base/alloc.h"
#include "pipeline/ring.h"

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

static inline struct ring fake_ring_new(size_t size)
{
	uint64_t *positions = xcalloc(1, 2 * sizeof(uint64_t) + size);

	return (struct ring){ positions, positions + 1, (uint8_t *)(positions + 2), size };
}

static inline void fake_ring_free(struct ring *ring)
{
	free(ring->consumed);
}

/*
 * `flags` are the kernel's busy and discard bits. Returns the record's first word; NULL if it is
 * full.
 */
static inline uint32_t *fake_ring_put(struct ring *ring, const void *event, uint32_t size,
				      uint32_t flags)
{
	uint64_t *produced = (uint64_t *)ring->produced, mask = ring->size - 1;
	uint8_t *data = (uint8_t *)ring->data;
	uint32_t *word = (uint32_t *)(data + (*produced & mask));

	if (*produced + ring_record_span(size) - __atomic_load_n(ring->consumed, __ATOMIC_ACQUIRE) >
	    ring->size)
		return NULL;
	*word = size | flags;
	for (uint32_t i = 0; i < size; i += 8)
		memcpy(data + ((*produced + BPF_RINGBUF_HDR_SZ + i) & mask),
		       (const char *)event + i, 8);
	__atomic_store_n(produced, *produced + ring_record_span(size), __ATOMIC_RELEASE);
	return word;
}
