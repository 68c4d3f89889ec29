#include "binary/unwind/call_index.h"

#include "base/alloc.h"
#include "base/io.h"

#define CHUNK (32 << 10)
#define BITS 64

static void add_buckets(struct call_index *index, const uint64_t *ends, size_t size)
{
	for (size_t bucket = 0; bucket < size; bucket += CALL_INDEX_BUCKET) {
		vec_reserve(&index->entries, index->entries.count + CALL_INDEX_BUCKET);
		for (size_t at = 0; at < CALL_INDEX_BUCKET; at += BITS)
			for (uint64_t left = ends[(bucket + at) / BITS]; left; left &= left - 1)
				index->entries.items[index->entries.count++] =
					at + __builtin_ctzll(left);
		vec_push(&index->buckets, index->entries.count);
	}
}

void call_index_build(const struct elf_file *file, struct call_index *index)
{
	uint64_t ends[(CHUNK + CALL_SCAN_MARGIN) / BITS] = { 0 };
	uint8_t bytes[CHUNK + CALL_SCAN_MARGIN];
	AUTO_VEC code_ranges code = { 0 };
	uint64_t end;

	code_ranges_of_file(file, &code);
	if (!code.count)
		return;
	index->start = code.items[0].offset;
	end = (uint64_t)code.items[code.count - 1].offset + code.items[code.count - 1].size;
	if (end - index->start > CALL_INDEX_MAX_CODE)
		return;
	/* The last instruction may be a call, so `end` itself is in the index. */
	for (uint64_t offset = index->start; offset <= end; offset += CHUNK) {
		size_t size = MIN(CHUNK, end + 1 - offset);
		ssize_t n = pread_all(file->fd, bytes, MIN(sizeof(bytes), end - offset), offset);

		if (n < 0) {
			call_index_clear(index);
			return;
		}
		memset(bytes + n, 0, sizeof(bytes) - n);
		call_scan(bytes, size, ends);
		add_buckets(index, ends, size);
		ends[0] = ends[CHUNK / BITS];
		memset(ends + 1, 0, sizeof(ends) - sizeof(ends[0]));
	}
	index->entries.capacity = index->entries.count + 1;
	index->entries.items = xreallocarray(index->entries.items, index->entries.capacity, 1);
}

void call_index_clear(struct call_index *index)
{
	vec_free(&index->buckets);
	vec_free(&index->entries);
}

size_t call_index_memory(const struct call_index *index)
{
	return index->buckets.capacity * sizeof(uint32_t) + index->entries.capacity;
}

bool call_index_may_follow_call(const struct call_index *index, uint64_t offset)
{
	uint64_t bucket = (offset - index->start) / CALL_INDEX_BUCKET;
	uint32_t first;

	if (bucket >= index->buckets.count)
		return !index->buckets.count;
	first = bucket ? index->buckets.items[bucket - 1] : 0;
	return memchr(index->entries.items + first, (offset - index->start) % CALL_INDEX_BUCKET,
		      index->buckets.items[bucket] - first);
}
