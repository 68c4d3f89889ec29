/*
 * An idmap of bounded size, for what can be worked out again. It has a young half and an old one.
 * When the young is full, the old is dropped and the young becomes old; an entry that is used moves
 * back to the young. So what goes is roughly what was used least recently.
 */
#pragma once

#include "base/idmap.h"

/* Fill in the first fields and zero the rest. */
struct cache {
	size_t limit; /* of the total cost */
	/* Both are optional, and are for values that are pointers. Without, each costs 1. */
	size_t (*cost)(const void *value);
	void (*release)(void *value);

	struct idmap young, old;
	size_t young_cost;
	uint64_t generation;
};

/* `key` must be absent. */
void cache_add(struct cache *cache, uint64_t key, uint64_t value);

uint64_t cache_revive(struct cache *cache, uint64_t key);

/* 0 if the key is absent. A pointer is valid until the next call. */
static inline uint64_t cache_get(struct cache *cache, uint64_t key)
{
	return idmap_get(&cache->young, key) ?: cache_revive(cache, key);
}

static inline void *cache_get_pointer(struct cache *cache, uint64_t key)
{
	return (void *)(uintptr_t)cache_get(cache, key);
}

void cache_remove(struct cache *cache, uint64_t key);
void cache_clear(struct cache *cache);

/* For values that hold for one generation of something: empties it if that is another now. */
static inline void cache_set_generation(struct cache *cache, uint64_t generation)
{
	if (cache->generation != generation)
		cache_clear(cache);
	cache->generation = generation;
}
