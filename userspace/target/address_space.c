#include "target/address_space.h"

#include "base/alloc.h"
#include "target/moved_text.h"

#include <stdatomic.h>

static struct address_space *allocate(uint64_t version, size_t capacity)
{
	struct address_space *space = xmalloc(sizeof(*space) + capacity * sizeof(*space->mappings));

	*space = (struct address_space){ .references = 1, .version = version };
	return space;
}

struct address_space *address_space_new(uint64_t version)
{
	return allocate(version, 0);
}

/* Whether the two say the same of the addresses that they share. */
static bool agree(const struct mapping *a, const struct mapping *b)
{
	return a->kind == b->kind && a->file == b->file && a->is_shared == b->is_shared &&
	       (!a->file || a->start - a->offset == b->start - b->offset);
}

/* Appends the part of `mapping` that lies in [start, end). */
static void append(struct address_space *space, const struct mapping *mapping, uint64_t start,
		   uint64_t end)
{
	struct mapping part = *mapping;

	part.start = MAX(start, mapping->start);
	part.end = MIN(end, mapping->end);
	if (part.start >= part.end)
		return;
	part.offset += part.start - mapping->start;
	if (part.file)
		mapped_file_ref(part.file);
	space->mappings[space->count++] = part;
}

struct address_space *address_space_with(const struct address_space *space,
					 const struct mapping *mapping, uint64_t version,
					 uint64_t time_ns)
{
	const struct mapping *old = address_space_find(space, mapping->start);
	struct mapping added = *mapping;
	struct address_space *copy;

	if (old && agree(old, mapping) && mapping->end <= old->end && !mapping->replaced_ns)
		return NULL;

	/* Absorb what it continues: a JIT changes its protections page by page, without end. */
	added.since = version;
	for (old = space->mappings; old < space->mappings + space->count; old++) {
		if (old->end < mapping->start || old->start > mapping->end)
			continue;
		if (agree(old, mapping)) {
			added.offset -= added.start - MIN(added.start, old->start);
			added.start = MIN(added.start, old->start);
			added.end = MAX(added.end, old->end);
			added.since = MIN(added.since, old->since);
		} else if (old->end > mapping->start && old->start < mapping->end) {
			added.replaced_ns = time_ns;
		}
	}
	if (added.replaced_ns)
		added.since = version;

	copy = allocate(version, space->count + 2);
	for (size_t i = 0; i < space->count; i++)
		append(copy, &space->mappings[i], 0, added.start);
	append(copy, &added, 0, UINT64_MAX);
	for (size_t i = 0; i < space->count; i++)
		append(copy, &space->mappings[i], added.end, UINT64_MAX);

	copy->moved = moved_text_ref(space->moved);
	copy->executable = space->executable;
	if (!copy->executable && added.file && !mapped_file_is_vdso(added.file))
		copy->executable = added.file;
	if (copy->executable)
		mapped_file_ref(copy->executable);
	return copy;
}

bool address_space_widen(const struct address_space *space, struct mapping *mapping)
{
	bool overlaps = false;

	for (const struct mapping *old = space->mappings; old < space->mappings + space->count;
	     old++) {
		if (old->end <= mapping->start || old->start >= mapping->end)
			continue;
		mapping->start = MIN(mapping->start, old->start);
		mapping->end = MAX(mapping->end, old->end);
		overlaps = true;
	}
	return overlaps;
}

struct address_space *address_space_ref(struct address_space *space)
{
	space->references++;
	return space;
}

void address_space_unref(struct address_space *space)
{
	if (!space || --space->references)
		return;
	for (size_t i = 0; i < space->count; i++)
		mapped_file_unref(space->mappings[i].file);
	mapped_file_unref(space->executable);
	moved_text_unref(space->moved);
	free(space);
}

const struct mapping *address_space_find(const struct address_space *space, uint64_t address)
{
	size_t low = 0, high = space->count;

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (address < space->mappings[middle].start)
			high = middle;
		else if (address >= space->mappings[middle].end)
			low = middle + 1;
		else
			return &space->mappings[middle];
	}
	return NULL;
}
