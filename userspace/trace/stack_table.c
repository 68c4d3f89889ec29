#include "trace/stack_table.h"

#include "base/alloc.h"
#include "base/idmap.h"

/*
 * An id is less than the capacity, so a slot's higher bits are free for some of the stack's hash.
 * That saves most of the look-ups of stacks that turn out to be others.
 */
static uint32_t *find_slot(const struct stack_table *table, const struct trace_stack *stack,
			   uint32_t *tag)
{
	/* Seeded by where the code is loaded, so that a file cannot be built to collide. */
	uint64_t hash = hash_u64(
		hash_u64(idmap_pair(stack->parent, stack->frame) ^ (uintptr_t)stack_table_add) +
		stack->partial);
	uint32_t mask = table->capacity - 1;

	*tag = hash >> 32 & ~mask;
	for (size_t i = hash;; i++) {
		uint32_t *slot = &table->slots[i & mask];

		if (!*slot ||
		    ((*slot & ~mask) == *tag &&
		     memcmp(stack_table_get(table, *slot & mask), stack, sizeof(*stack)) == 0))
			return slot;
	}
}

static void grow(struct stack_table *table)
{
	uint32_t tag;

	free(table->slots);
	table->capacity = MAX(table->capacity * 2, 16);
	table->slots = xcalloc(table->capacity, sizeof(*table->slots));
	for (uint32_t id = 1; id <= table->count; id++) {
		uint32_t *slot = find_slot(table, stack_table_get(table, id), &tag);

		*slot = tag | id;
	}
}

uint32_t stack_table_add(struct stack_table *table, const struct trace_stack *stack)
{
	uint32_t tag, *slot;

	if (table->count * 4 >= table->capacity * 3)
		grow(table);
	slot = find_slot(table, stack, &tag);
	if (*slot)
		return *slot & (table->capacity - 1);
	if (table->count % STACK_TABLE_BLOCK == 0)
		vec_push(&table->blocks, xmalloc(STACK_TABLE_BLOCK * sizeof(*stack)));
	vec_last(&table->blocks)[table->count++ % STACK_TABLE_BLOCK] = *stack;
	*slot = tag | table->count;
	return table->count;
}

size_t stack_table_memory(const struct stack_table *table)
{
	return table->blocks.count * STACK_TABLE_BLOCK * sizeof(struct trace_stack) +
	       table->capacity * sizeof(*table->slots);
}

void stack_table_clear(struct stack_table *table)
{
	vec_foreach(block, &table->blocks)
		free(*block);
	vec_free(&table->blocks);
	free(table->slots);
	*table = (struct stack_table){ 0 };
}
