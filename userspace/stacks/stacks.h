/* The sequencer's part of a stack: names the frames that a resolver found, and defines it. */
#pragma once

#include "stacks/namer.h"
#include "stacks/resolver.h"

/* Fill in the first three, which are borrowed, and zero the rest. */
struct stacks {
	struct stack_sources sources;
	struct trace_writer *writer;
	struct namer *namer;

	frame_list frames;
};

/* Its id in the trace. */
uint32_t stacks_define(struct stacks *stacks, const struct resolved_stack *stack, uint64_t time_ns);

void stacks_clear(struct stacks *stacks);

/* For kept_stacks.c. The file of a place_key(), or NULL; and a FRAME_ADDRESS, added to `frames`. */
struct mapped_file *stacks_file_of(const struct address_space *space, uint64_t place);
bool stacks_add_address(struct stacks *stacks, const struct space_span *span, uint64_t address);
