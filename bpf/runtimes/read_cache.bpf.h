/*
 * Reads neighbouring objects of a heap together. A read costs much the same whatever its size, and
 * stacks repeat, so the first read in a block of memory takes in all that the last walk wanted
 * there. Only that extent is remembered between walks: the bytes are always this walk's own.
 */
#pragma once

#include "bpf/runtimes/walker.bpf.h"

#define READ_CACHE_BLOCK 2048
#define READ_CACHE_SPANS 256
#define READ_CACHE_RING 16384
#define READ_CACHE_OBJECT 256 /* the most that is asked for at once */
#define READ_CACHE_REACH 520  /* how far a caller may look from there, as the verifier sees it */

/* Its offsets count from the start of the block, in which each object begins. */
struct read_span {
	__u64 block;
	__u64 position;	  /* of its bytes in the ring */
	__u16 start, end; /* of those bytes */
	__u16 low, high;  /* of what the latest walk has asked for */
};

struct read_cache {
	/* Positions, which never go back: the walk's first, the oldest that is kept, the next. */
	__u64 first, oldest, next;
	__u64 position, offset; /* of the span that was last asked for, and of the object in it */
	struct read_span spans[READ_CACHE_SPANS];
	__u8 bytes[READ_CACHE_RING + READ_CACHE_BLOCK + READ_CACHE_OBJECT + READ_CACHE_REACH];
};

static __always_inline void read_cache_begin_walk(struct read_cache *cache)
{
	cache->next += sizeof(__u64);
	cache->first = cache->oldest = cache->next;
}

static __always_inline struct read_span *read_cache_span(struct read_cache *cache, __u64 address)
{
	return &cache->spans[address / READ_CACHE_BLOCK % READ_CACHE_SPANS];
}

static __always_inline void read_cache_note(struct read_cache *cache, struct read_span *span,
					    __u64 low, __u64 high)
{
	if (low < span->low)
		span->low = low;
	if (high > span->high)
		span->high = high;
	cache->position = span->position;
	cache->offset = low - span->start;
}

/* Gives the object's span its extent and its room. It takes in no page that the object lacks. */
__noinline __weak int read_cache_plan(struct read_cache *cache, __u64 from, __u64 size)
{
	__u64 low = from % READ_CACHE_BLOCK, high = low + size, start = low, end = high;
	__u64 page_end = low + STACK_PAGE - from % STACK_PAGE;
	struct read_span *span;

	if (!cache)
		return 0;
	span = read_cache_span(cache, from);
	if (span->block != from - low || span->position < cache->first) {
		if (span->block == from - low) {
			start = span->low < low ? span->low : low;
			end = span->high < page_end ? span->high : page_end;
			end = end > high ? end : high;
		}
		*span = (struct read_span){ .block = from - low, .low = low, .high = high };
	} else if (low >= span->start && high <= span->end) { /* the ring has come round */
		start = span->start;
		end = span->end;
	}
	span->start = start;
	span->end = end;
	span->position = cache->next;
	cache->next += (end - start + 7) & ~7;
	if (cache->next - cache->oldest > READ_CACHE_RING)
		cache->oldest = cache->next - READ_CACHE_RING;
	return 0;
}

/* Makes the object that of read_cache_object(). False if it cannot be read. */
static __always_inline bool read_cache_fetch(struct task_struct *task, struct read_cache *cache,
					     __u64 from, __u64 size)
{
	struct read_span *span = read_cache_span(cache, from);
	__u64 low = from % READ_CACHE_BLOCK;

	/* Any of these that is negative is a miss. */
	if (span->block != from - low ||
	    (__s64)((span->position - cache->oldest) | (low - span->start) |
		    (span->end - low - size)) < 0) {
		__u64 extent;

		read_cache_plan(cache, from, size);
		extent = span->end - span->start;
		barrier_var(extent);
		if (extent > READ_CACHE_BLOCK + READ_CACHE_OBJECT ||
		    runtime_read(task, cache->bytes + span->position % READ_CACHE_RING, extent,
				 span->block + span->start)) {
			span->end = span->start;
			return false;
		}
	}
	read_cache_note(cache, span, low, low + size);
	return true;
}

/* Good until the next fetch. */
static __always_inline const __u8 *read_cache_object(const struct read_cache *cache)
{
	return cache->bytes + cache->position % READ_CACHE_RING + cache->offset % READ_CACHE_BLOCK;
}
