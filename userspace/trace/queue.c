#include "trace/queue.h"

#include "base/macros.h"

static struct block *chain_pop(struct block_chain *chain)
{
	struct block *block = chain->first;

	chain->first = block->next;
	if (chain->unflushed == block)
		chain->unflushed = block->next;
	chain->count--;
	chain->memory -= block_memory(block);
	return block;
}

void queue_push(struct queue *queue, struct block *block)
{
	struct block_chain *chain = &queue->definitions;

	if (block->head.kind == CHUNK_EVENTS) {
		chain = &queue->buffers;
		queue->unflushed_bytes += block->head.inflated_size;
	}
	*(chain->first ? &chain->last->next : &chain->first) = block;
	chain->last = block;
	if (!chain->unflushed)
		chain->unflushed = block;
	chain->count++;
	chain->memory += block_memory(block);
}

struct block *queue_pop(struct queue *queue)
{
	if (!queue_oldest_is_flushed(queue))
		queue->unflushed_bytes -= queue->buffers.first->head.inflated_size;
	return chain_pop(&queue->buffers);
}

void queue_drop_definitions(struct queue *queue, uint32_t generation)
{
	struct block_chain *chain = &queue->definitions;

	if (queue->buffers.first)
		generation = queue->buffers.first->head.generation;
	while (chain->first && serial_is_before(chain->first->head.generation, generation))
		block_unref(chain_pop(chain));
}

/* Returns the first block of definitions that no buffer called for. */
static struct block *collect(struct block *definitions, struct block *buffer, block_list *out)
{
	for (; buffer; buffer = buffer->next) {
		uint32_t generation = buffer->head.generation;

		for (; definitions && !serial_is_before(generation, definitions->head.generation);
		     definitions = definitions->next)
			if (definitions->head.generation == generation)
				vec_push(out, block_ref(definitions));
		vec_push(out, block_ref(buffer));
	}
	return definitions;
}

void queue_collect_all(const struct queue *queue, struct block *newest, block_list *out)
{
	struct block *rest = collect(queue->definitions.first, queue->buffers.first, out);

	collect(rest, newest, out);
	block_unref(newest);
}

void queue_collect_unflushed(struct queue *queue, block_list *out)
{
	queue->definitions.unflushed =
		collect(queue->definitions.unflushed, queue->buffers.unflushed, out);
	queue->buffers.unflushed = NULL;
	queue->unflushed_bytes = 0;
}

void queue_mark_unflushed(struct queue *queue)
{
	queue->definitions.unflushed = queue->definitions.first;
	queue->buffers.unflushed = queue->buffers.first;
	queue->unflushed_bytes =
		queue->buffers.memory - queue->buffers.count * sizeof(struct block);
}

void queue_clear(struct queue *queue)
{
	while (queue->definitions.first)
		block_unref(chain_pop(&queue->definitions));
	while (queue->buffers.first)
		block_unref(queue_pop(queue));
}
