#include "base/intern.h"

#include "base/alloc.h"
#include "base/hash.h"

#define BLOCK_MIN 512
#define BLOCK_MAX 65536

/* Seeded by where the code is loaded, since a table may be moved. */
static uint32_t hash_of(const void *data, size_t size)
{
	return hash_bytes((uintptr_t)intern_add, data, size);
}

static uint32_t *find_slot(const struct intern *table, const void *data, size_t size, uint32_t hash)
{
	for (size_t i = hash;; i++) {
		uint32_t *slot = &table->slots[i & (table->capacity - 1)];
		const struct intern_item *item;

		if (!*slot)
			return slot;
		item = &table->items.items[*slot - 1];
		if (item->hash == hash && item->size == size &&
		    (!size || memcmp(item->data, data, size) == 0))
			return slot;
	}
}

static void grow(struct intern *table)
{
	free(table->slots);
	table->capacity = MAX(table->capacity * 2, 16);
	table->slots = xcalloc(table->capacity, sizeof(*table->slots));
	for (uint32_t id = 1; id <= table->items.count; id++) {
		const struct intern_item *item = &table->items.items[id - 1];

		*find_slot(table, item->data, item->size, item->hash) = id;
	}
}

static const void *store(struct intern *table, const void *data, size_t size)
{
	size_t needed = roundup(size + 1, 8);
	char *copy;

	if (!table->spare || needed > table->spare_size) {
		table->spare_size = MAX(needed, MIN(table->block_bytes + BLOCK_MIN, BLOCK_MAX));
		table->spare = xmalloc(table->spare_size);
		table->block_bytes += table->spare_size;
		vec_push(&table->blocks, table->spare);
	}
	copy = table->spare;
	table->spare += needed;
	table->spare_size -= needed;
	if (size)
		memcpy(copy, data, size);
	copy[size] = '\0';
	return copy;
}

uint32_t intern_add(struct intern *table, const void *data, size_t size)
{
	uint32_t hash = hash_of(data, size), *slot;

	if (table->items.count * 2 >= table->capacity)
		grow(table);
	slot = find_slot(table, data, size, hash);
	if (!*slot) {
		vec_push(&table->items, { store(table, data, size), size, hash });
		*slot = table->items.count;
	}
	return *slot;
}

uint32_t intern_find(const struct intern *table, const void *data, size_t size)
{
	return table->slots ? *find_slot(table, data, size, hash_of(data, size)) : 0;
}

size_t intern_memory(const struct intern *table)
{
	return table->block_bytes + table->capacity * sizeof(*table->slots) +
	       table->items.capacity * sizeof(*table->items.items);
}

void intern_clear(struct intern *table)
{
	vec_foreach(block, &table->blocks)
		free(*block);
	vec_free(&table->blocks);
	vec_free(&table->items);
	free(table->slots);
	*table = (struct intern){ 0 };
}
