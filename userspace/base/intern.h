/*
 * Gives each distinct run of bytes an id, counting from 1, and keeps a copy that never moves:
 * aligned to 8 bytes and followed by a NUL. A zeroed table is empty. Structs used as keys must have
 * no padding.
 */
#pragma once

#include "base/vec.h"

#include <stdint.h>

struct intern_item {
	const void *data;
	uint32_t size, hash;
};

struct intern {
	VEC(struct intern_item) items; /* id - 1 */
	uint32_t *slots;
	size_t capacity;
	VEC(char *) blocks;
	char *spare; /* what is left of the newest block */
	size_t spare_size;
	size_t block_bytes;
};

/* An id above the earlier intern_count() is new. */
uint32_t intern_add(struct intern *table, const void *data, size_t size);

/* 0 if absent. */
uint32_t intern_find(const struct intern *table, const void *data, size_t size);

static inline uint32_t intern_string(struct intern *table, const char *text)
{
	return intern_add(table, text, strlen(text));
}

static inline const void *intern_data(const struct intern *table, uint32_t id)
{
	return table->items.items[id - 1].data;
}

/* The table's own copy of a text. */
static inline const char *intern_keep(struct intern *table, const char *text)
{
	return intern_data(table, intern_string(table, text));
}

static inline uint32_t intern_count(const struct intern *table)
{
	return table->items.count;
}

size_t intern_memory(const struct intern *table);

/* Frees everything and leaves the table empty. */
void intern_clear(struct intern *table);
