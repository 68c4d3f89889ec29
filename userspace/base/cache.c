#include "base/cache.h"

static void drop_half(const struct cache *cache, struct idmap *half)
{
	if (cache->release)
		idmap_foreach(entry, half)
			cache->release(entry->pointer);
	idmap_clear(half);
}

void cache_add(struct cache *cache, uint64_t key, uint64_t value)
{
	if (cache->young_cost >= cache->limit / 2) {
		drop_half(cache, &cache->old);
		cache->old = cache->young;
		cache->young = (struct idmap){ 0 };
		cache->young_cost = 0;
	}
	cache->young_cost += cache->cost ? cache->cost((void *)(uintptr_t)value) : 1;
	idmap_set(&cache->young, key, value);
}

uint64_t cache_revive(struct cache *cache, uint64_t key)
{
	uint64_t value = idmap_get(&cache->old, key);

	if (value) {
		idmap_remove(&cache->old, key);
		cache_add(cache, key, value);
	}
	return value;
}

void cache_remove(struct cache *cache, uint64_t key)
{
	void *value = cache_get_pointer(cache, key);

	if (value && cache->release)
		cache->release(value);
	idmap_remove(&cache->young, key);
}

void cache_clear(struct cache *cache)
{
	drop_half(cache, &cache->young);
	drop_half(cache, &cache->old);
	cache->young_cost = 0;
}
