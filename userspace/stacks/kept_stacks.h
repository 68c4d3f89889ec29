/*
 * Stacks that are written long after they were taken, such as that of a block which is still
 * allocated a day later. By then the writer is in another generation, and the process may be gone.
 * So a frame in a file is kept as its place, with a reference to the file, and is named each time
 * that it is written. An interpreter's or a JIT's frame is named at once, and kept as a copy of its
 * definition. For the sequencer.
 */
#pragma once

#include "base/intern.h"
#include "stacks/stacks.h"

struct kept_stack {
	size_t first; /* of its words */
	uint32_t count, partial;
};

/* A zeroed one is empty. Its stacks have ids from 1, in the order in which they were added. */
struct kept_stacks {
	struct intern keys; /* each is a struct resolved_stack */
	VEC(struct kept_stack) stacks;
	VEC(uint64_t) words; /* a place_key(), or KEPT_FRAME and an index into `frames` */
	struct idmap files;  /* by the upper half of their places */
	VEC(struct kept_definition *) frames;
	struct idmap frame_indexes; /* plus 1, by generation and id */
};

void kept_stacks_clear(struct kept_stacks *kept);

/* 0 if it has not been added. */
uint32_t kept_stacks_find(const struct kept_stacks *kept, const struct resolved_stack *stack);

/* Keeps the user's frames of a stack that was taken at `time_ns`, and is new. */
uint32_t kept_stacks_add(struct kept_stacks *kept, struct stacks *stacks,
			 const struct resolved_stack *stack, uint64_t time_ns);

/* Its id in the trace, for the writer's current generation. 0 for 0. */
uint32_t kept_stacks_define(const struct kept_stacks *kept, struct stacks *stacks, uint32_t id);

/* The place_key() of a frame, counted from the innermost; 0 if it is absent or in no file. */
uint64_t kept_stacks_place(const struct kept_stacks *kept, uint32_t id, size_t depth);
struct mapped_file *kept_stacks_file(const struct kept_stacks *kept, uint64_t place);

size_t kept_stacks_memory(const struct kept_stacks *kept);
