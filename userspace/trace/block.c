#include "trace/block.h"

#include "base/alloc.h"

struct block *block_new(struct chunk_head head, const void *data, size_t size)
{
	struct block *block = xmalloc(sizeof(*block) + size);

	*block = (struct block){ .references = 1, .head = head };
	block->head.inflated_size = size;
	memcpy(block->data, data, size);
	return block;
}

struct block *block_ref(struct block *block)
{
	atomic_fetch_add(&block->references, 1);
	return block;
}

void block_unref(struct block *block)
{
	if (block && atomic_fetch_sub(&block->references, 1) == 1)
		free(block);
}

void block_list_free(block_list *list)
{
	vec_foreach(block, list)
		block_unref(*block);
	vec_free(list);
}

void tally_add(struct tally *sum, const struct tally *more)
{
	for (int mode = 0; mode < MODE_COUNT; mode++)
		sum->events[mode] += more->events[mode];
	sum->whole_stacks += more->whole_stacks;
	sum->partial_stacks += more->partial_stacks;
}

void tally_subtract(struct tally *rest, const struct tally *part)
{
	for (int mode = 0; mode < MODE_COUNT; mode++)
		rest->events[mode] -= part->events[mode];
	rest->whole_stacks -= part->whole_stacks;
	rest->partial_stacks -= part->partial_stacks;
}

uint64_t tally_events(const struct tally *tally)
{
	uint64_t sum = 0;

	for (int mode = 0; mode < MODE_COUNT; mode++)
		sum += tally->events[mode];
	return sum;
}
