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
