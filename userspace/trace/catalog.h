/*
 * Every distinct definition that a reader has met, in any generation or file, under dense ids. The
 * structs never move. A zeroed catalog is empty.
 */
#pragma once

#include "base/intern.h"
#include "trace/schema.h"
#include "trace/stack_table.h"

/* Zero one with memset() before filling it in: its padding is part of what is compared. */
union definition {
	struct trace_object object;
	struct trace_function function;
	struct trace_frame frame;
	struct trace_stack stack;
	struct trace_process process;
	struct trace_thread thread;
};

struct catalog {
	struct intern tables[TRACE_DEF_COUNT]; /* of all kinds but stacks */
	struct stack_table stacks;
	VEC(const char *) function_names; /* id - 1 */
	VEC(uint64_t)
	partial_stacks; /* a bit an id: asked of each event, so it should fit a cache */
};

void catalog_clear(struct catalog *catalog);
size_t catalog_memory(const struct catalog *catalog);

/* 0 for an empty one. */
uint32_t catalog_add_text(struct catalog *catalog, const char *text, size_t length);

/* The catalog's own copy. */
const char *catalog_keep_text(struct catalog *catalog, const char *text);

/* Its ids and texts must be the catalog's. Sets a stack's depth and reason; 0 if too deep. */
uint32_t catalog_add(struct catalog *catalog, enum trace_definition kind,
		     union definition *definition);

/* What stands in for a definition that the file has lost. */
uint32_t catalog_damaged(struct catalog *catalog, enum trace_definition kind);

/* A text, or the kind's struct. Id 0 gives an empty one. */
const void *catalog_get(const struct catalog *catalog, enum trace_definition kind, uint32_t id);

static inline bool catalog_stack_is_partial(const struct catalog *catalog, uint32_t id)
{
	return catalog->partial_stacks.items[id / 64] >> id % 64 & 1;
}

const char *catalog_function_name(const struct catalog *catalog, uint32_t id);
