/* A hash table from any 64-bit key to a non-zero number or a pointer. A zeroed one is empty. */
#pragma once

#include "base/hash.h"

struct idmap_entry {
	uint64_t key;
	union {
		uint64_t value; /* 0 marks a free slot */
		void *pointer;
	};
};

struct idmap {
	struct idmap_entry *slots;
	size_t count, capacity;
};

static inline size_t idmap_home(const struct idmap *map, uint64_t key)
{
	return hash_u64(hash_u64(key ^ (uintptr_t)map->slots)) & (map->capacity - 1);
}

/* The slot that holds `key`, or the free one where it would go. The table must have slots. */
static inline struct idmap_entry *idmap_slot(const struct idmap *map, uint64_t key)
{
	size_t i = idmap_home(map, key);

	while (map->slots[i].value && map->slots[i].key != key)
		i = (i + 1) & (map->capacity - 1);
	return &map->slots[i];
}

/* 0 or NULL if the key is absent. */
static inline uint64_t idmap_get(const struct idmap *map, uint64_t key)
{
	return map->slots ? idmap_slot(map, key)->value : 0;
}

static inline void *idmap_get_pointer(const struct idmap *map, uint64_t key)
{
	return (void *)(uintptr_t)idmap_get(map, key);
}

/* Adds or replaces. Setting 0 or NULL removes. */
void idmap_set(struct idmap *map, uint64_t key, uint64_t value);

static inline void idmap_set_pointer(struct idmap *map, uint64_t key, const void *pointer)
{
	idmap_set(map, key, (uintptr_t)pointer);
}

/* For a map of counts. */
static inline void idmap_add(struct idmap *map, uint64_t key, uint64_t count)
{
	struct idmap_entry *slot = map->slots ? idmap_slot(map, key) : NULL;

	if (slot && slot->value)
		slot->value += count;
	else
		idmap_set(map, key, count);
}

void idmap_remove(struct idmap *map, uint64_t key);

/* Frees the table, not what it points to, and leaves it empty. */
void idmap_clear(struct idmap *map);

/* Packs two ids into one key. */
static inline uint64_t idmap_pair(uint32_t high, uint32_t low)
{
	return (uint64_t)high << 32 | low;
}

/* The entry after `entry` (the first after NULL), in an order that differs from run to run. */
struct idmap_entry *idmap_next(const struct idmap *map, const struct idmap_entry *entry);

/* The body may not add or remove. */
#define idmap_foreach(entry, map)                                         \
	for (struct idmap_entry * (entry) = idmap_next(map, NULL); entry; \
	     (entry) = idmap_next(map, entry))
