/*
 * Gives each distinct stack an id, counting from 1, and keeps a copy that never moves. A large
 * trace has millions, so this takes about 22 bytes for each, where base/intern.h would take 55. A
 * zeroed table is empty.
 */
#pragma once

#include "base/vec.h"
#include "trace/model.h"

#define STACK_TABLE_BLOCK 1024

struct stack_table {
	VEC(struct trace_stack *) blocks;
	uint32_t *slots;
	size_t count, capacity;
};

uint32_t stack_table_add(struct stack_table *table, const struct trace_stack *stack);

static inline const struct trace_stack *stack_table_get(const struct stack_table *table,
							uint32_t id)
{
	return &table->blocks.items[(id - 1) / STACK_TABLE_BLOCK][(id - 1) % STACK_TABLE_BLOCK];
}

size_t stack_table_memory(const struct stack_table *table);
void stack_table_clear(struct stack_table *table);
