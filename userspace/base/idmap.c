#include "base/idmap.h"

#include "base/alloc.h"

#include <stdlib.h>

static void grow(struct idmap *map)
{
	struct idmap old = *map;

	map->capacity = MAX(old.capacity * 2, 8);
	map->slots = xcalloc(map->capacity, sizeof(*map->slots));
	idmap_foreach(entry, &old)
		*idmap_slot(map, entry->key) = *entry;
	free(old.slots);
}

void idmap_set(struct idmap *map, uint64_t key, uint64_t value)
{
	struct idmap_entry *slot;

	if (!value) {
		idmap_remove(map, key);
		return;
	}
	if (!map->slots || map->count * 3 >= map->capacity * 2)
		grow(map);
	slot = idmap_slot(map, key);
	map->count += !slot->value;
	slot->key = key;
	slot->value = value;
}

void idmap_remove(struct idmap *map, uint64_t key)
{
	size_t mask = map->capacity - 1, hole;

	if (!idmap_get(map, key))
		return;
	/* Pull back each entry that probed past the hole, so that no tombstone is needed. */
	hole = idmap_slot(map, key) - map->slots;
	for (size_t i = (hole + 1) & mask; map->slots[i].value; i = (i + 1) & mask) {
		if (((i - idmap_home(map, map->slots[i].key)) & mask) >= ((i - hole) & mask)) {
			map->slots[hole] = map->slots[i];
			hole = i;
		}
	}
	map->slots[hole].value = 0;
	map->count--;
}

void idmap_clear(struct idmap *map)
{
	free(map->slots);
	*map = (struct idmap){ 0 };
}

struct idmap_entry *idmap_next(const struct idmap *map, const struct idmap_entry *entry)
{
	for (size_t i = entry ? entry - map->slots + 1 : 0; map->slots && i < map->capacity; i++)
		if (map->slots[i].value)
			return &map->slots[i];
	return NULL;
}
