#include "tests/walkers/saved_walk.h"

#include "base/io.h"
#include "base/macros.h"

/* Starts a file. Then come the runtime's own part of a struct runtime_process, and the blocks. */
struct head {
	char runtime[12];
	uint32_t process_size;
	struct saved_thread thread;
};

#define HEAD_OF(kind, name) [kind] = { #name, sizeof(struct name##_process), { 0 } },
static const struct head heads[RUNTIME_COUNT] = { RUNTIMES(HEAD_OF) };

#define OWN_PART offsetof(struct runtime_process, python)

static struct saved_block *find_block(struct saved_walk *saved, uint64_t address)
{
	uint64_t number = idmap_get(&saved->numbers, address);

	if (!number && saved->live) {
		vec_push(&saved->blocks, { .address = address });
		idmap_set(&saved->numbers, address, number = saved->blocks.count);
	}
	return number ? &saved->blocks.items[number - 1] : NULL;
}

bool saved_walk_read(struct saved_walk *saved, void *to, size_t size, uint64_t from)
{
	if (saved->live && pread_all(saved->live, to, size, (off_t)from) != (ssize_t)size)
		return false;
	for (size_t done = 0, step; done < size; done += step) {
		size_t at = (from + done) % SAVED_BLOCK;
		struct saved_block *block = find_block(saved, from + done - at);
		uint64_t wanted;

		step = MIN(size - done, SAVED_BLOCK - at);
		wanted = UINT64_MAX >> (SAVED_BLOCK - step) << at;
		if (block && saved->live) {
			memcpy(block->bytes + at, (char *)to + done, step);
			block->known |= wanted;
		}
		if (!block || wanted & ~block->known)
			return false;
		memcpy((char *)to + done, block->bytes + at, step);
	}
	return true;
}

bool saved_walk_parse(struct saved_walk *saved, const void *data, size_t size)
{
	const char *bytes = data;
	struct head head;
	size_t kind = 0;

	if (size < sizeof(head))
		return false;
	memcpy(&head, data, sizeof(head));
	while (kind < RUNTIME_COUNT &&
	       memcmp(&head, &heads[kind], offsetof(struct head, thread)) != 0)
		kind++;
	if (kind == RUNTIME_COUNT || size - sizeof(head) < head.process_size)
		return false;
	saved->process.kind = kind;
	saved->thread = head.thread;
	memcpy((char *)&saved->process + OWN_PART, bytes + sizeof(head), head.process_size);
	for (size_t at = sizeof(head) + head.process_size; size - at >= sizeof(struct saved_block);
	     at += sizeof(struct saved_block)) {
		struct saved_block block;

		memcpy(&block, bytes + at, sizeof(block));
		vec_push(&saved->blocks, block);
		idmap_set(&saved->numbers, block.address, saved->blocks.count);
	}
	return true;
}

bool saved_walk_write(const struct saved_walk *saved, FILE *file)
{
	struct head head = heads[saved->process.kind];

	head.thread = saved->thread;
	return fwrite(&head, sizeof(head), 1, file) &&
	       fwrite((const char *)&saved->process + OWN_PART, head.process_size, 1, file) &&
	       fwrite(saved->blocks.items, sizeof(struct saved_block), saved->blocks.count, file);
}

void saved_walk_clear(struct saved_walk *saved)
{
	vec_free(&saved->blocks);
	idmap_clear(&saved->numbers);
}
