/* Arrays of structs whose first member is a 32-bit offset. Private to binary/. */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <string.h>

static inline uint32_t offset_of_item(const void *items, size_t index, size_t item_size)
{
	uint32_t offset;

	memcpy(&offset, (const char *)items + index * item_size, sizeof(offset));
	return offset;
}

/* Stable, and linear in time: with qsort(), sorting is most of the cost of loading a file. */
void sort_by_offset(void *items, size_t count, size_t item_size);

/* How many of the sorted items are at or before `offset`. */
static inline size_t count_up_to_offset(const void *items, size_t count, size_t item_size,
					uint64_t offset)
{
	size_t low = 0, high = count;

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (offset_of_item(items, middle, item_size) <= offset)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}
