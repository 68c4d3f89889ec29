/*
 * What a function's first instructions do with its arguments. The DWARF of unoptimised code says
 * only that a parameter lives in a slot of the frame, which is yet to be filled when the entry
 * probe runs. Following the code up to its first branch tells which register that slot gets,
 * whatever the language's calling convention is. Places on the stack count from the stack pointer
 * at the entry.
 */
#pragma once

#include "binary/code/code.h"
#include "binary/values/recipe.h"

/* The first store to those bytes. */
struct prologue_store {
	int64_t place;
	uint32_t size;
	struct value_path
		source; /* as things are at the entry; with no bits if that is not known */
};

struct prologue {
	VEC(struct prologue_store) stores;
	/* Where the two registers point in the function's body, if that is known. */
	bool knows_stack_pointer, knows_frame_pointer;
	int64_t stack_pointer, frame_pointer;
	/* What each holds at `until`, by DWARF's numbers. None has bits if that was not reached. */
	struct value_path registers[VALUE_REGISTERS];
};

/*
 * Of the function that starts at `offset`, which is not skipped. `until` is an address at which to
 * stop, or 0. The caller frees the stores.
 */
void code_follow_prologue(struct code *code, uint64_t offset, uint64_t until, struct prologue *out);
