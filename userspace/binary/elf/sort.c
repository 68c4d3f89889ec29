#include "binary/elf/sort.h"

#include "base/alloc.h"
#include "base/cleanup.h"

#include <stdbool.h>

static bool is_sorted(const void *items, size_t count, size_t item_size)
{
	for (size_t i = 1; i < count; i++)
		if (offset_of_item(items, i - 1, item_size) > offset_of_item(items, i, item_size))
			return false;
	return true;
}

static void sort_by_byte(const char *from, char *to, size_t count, size_t item_size, int shift)
{
	size_t next[256 + 1] = { 0 };

	for (size_t i = 0; i < count; i++)
		next[(offset_of_item(from, i, item_size) >> shift & 0xff) + 1]++;
	for (size_t byte = 0; byte < 256; byte++)
		next[byte + 1] += next[byte];
	for (size_t i = 0; i < count; i++)
		memcpy(to + next[offset_of_item(from, i, item_size) >> shift & 0xff]++ * item_size,
		       from + i * item_size, item_size);
}

void sort_by_offset(void *items, size_t count, size_t item_size)
{
	AUTO_FREE char *spare = NULL;

	if (is_sorted(items, count, item_size))
		return;
	spare = xreallocarray(NULL, count, item_size);
	for (int shift = 0; shift < 32; shift += 16) {
		sort_by_byte(items, spare, count, item_size, shift);
		sort_by_byte(spare, items, count, item_size, shift + 8);
	}
}
