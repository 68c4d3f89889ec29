#include "objects/jit_map.h"

#include "base/alloc.h"
#include "base/idmap.h"
#include "base/intern.h"

#include <ctype.h>

#define PAGE_SHIFT 12
/* How many of a page's newest entries a search looks at. */
#define MAX_SEARCH 8192
#define MAX_NUMBERS_LENGTH 64

/* A function has one entry for each page that it touches. */
struct entry {
	uint64_t start;
	uint32_t size;
	uint32_t name;
	uint32_t older; /* the page's previous entry, plus one */
};

struct jit_map {
	VEC(struct entry) entries;
	struct idmap newest; /* from a page to its last entry, plus one */
	struct intern names;
	char line[MAX_NUMBERS_LENGTH + JIT_MAP_MAX_NAME + 1];
	size_t line_length;
};

struct jit_map *jit_map_new(void)
{
	return xcalloc(1, sizeof(struct jit_map));
}

void jit_map_free(struct jit_map *map)
{
	if (!map)
		return;
	vec_free(&map->entries);
	idmap_clear(&map->newest);
	intern_clear(&map->names);
	free(map);
}

static bool take_number(char **text, uint64_t *value)
{
	if (!isxdigit((unsigned char)**text))
		return false;
	*value = strtoull(*text, text, 16);
	if (!isblank((unsigned char)**text))
		return false;
	*text += strspn(*text, " \t");
	return true;
}

static void add_line(struct jit_map *map, char *line)
{
	uint64_t start, size;
	size_t length;
	uint32_t name;

	if (!take_number(&line, &start) || !take_number(&line, &size) || !size ||
	    size > JIT_MAP_MAX_FUNCTION_SIZE || start > UINT64_MAX - size)
		return;
	length = strnlen(line, JIT_MAP_MAX_NAME);
	length -= length && line[length - 1] == '\r';
	if (!length)
		return;
	name = intern_add(&map->names, line, length);
	for (uint64_t page = start >> PAGE_SHIFT; page <= (start + size - 1) >> PAGE_SHIFT;
	     page++) {
		vec_push(&map->entries,
			 (struct entry){ start, size, name, idmap_get(&map->newest, page) });
		idmap_set(&map->newest, page, map->entries.count);
	}
}

static size_t memory_of(const struct jit_map *map)
{
	return map->entries.count * sizeof(struct entry) +
	       map->newest.capacity * sizeof(struct idmap_entry) + intern_memory(&map->names);
}

bool jit_map_append(struct jit_map *map, const char *text, size_t size)
{
	while (size && memory_of(map) <= JIT_MAP_MAX_MEMORY) {
		const char *newline = memchr(text, '\n', size);
		size_t length = newline ? (size_t)(newline - text) : size;
		size_t kept = MIN(length, sizeof(map->line) - 1 - map->line_length);

		memcpy(map->line + map->line_length, text, kept);
		map->line_length += kept;
		if (!newline)
			break;
		map->line[map->line_length] = '\0';
		map->line_length = 0;
		add_line(map, map->line);
		text += length + 1;
		size -= length + 1;
	}
	return memory_of(map) <= JIT_MAP_MAX_MEMORY;
}

const char *jit_map_find(const struct jit_map *map, uint64_t address)
{
	uint32_t next = idmap_get(&map->newest, address >> PAGE_SHIFT);

	for (int budget = MAX_SEARCH; next && budget; budget--) {
		const struct entry *entry = &map->entries.items[next - 1];

		if (address - entry->start < entry->size)
			return intern_data(&map->names, entry->name);
		next = entry->older;
	}
	return NULL;
}
