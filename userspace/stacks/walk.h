/* Finishes a stack walk that the kernel began, on the memory that it shipped. */
#pragma once

#include "binary/unwind/unwind_table.h"
#include "bpf/abi/bridges.h"
#include "trace/model.h"

struct walk_code {
	/* False if no code is there. `table` is set to NULL for code that has none. */
	bool (*find)(void *context, uint64_t address, struct unwind_table **table,
		     uint64_t *offset);
	/* Optional: stands in for unwind_table_find() at the place that was just found. */
	struct unwind_rule (*rule)(void *context, struct unwind_table *table, uint64_t offset);
	/* Optional: a return address that takes the place of the one just found, or 0. */
	uint64_t (*stand_in)(void *context);
	void *context;
	const struct stack_bridges *bridges; /* optional; only its first `count` items are read */
};

/* Innermost first, in the form of the kernel's. */
struct walk_frames {
	size_t count;
	uint64_t addresses[STACK_MAX_USER];
	uint32_t stack_pointers[STACK_MAX_USER]; /* the low halves */
};

/* Appends to `frames`. `rest` and what follows it are `size` bytes, which are checked. */
enum trace_partial walk_finish(const struct stack_rest *rest, size_t size,
			       const struct walk_code *code, struct walk_frames *frames);
