/* From the stack behind an event to a stack in the trace: finishes it, checks it and names it. */
#pragma once

#include "runtimes/runtimes.h"
#include "stacks/interleave.h"
#include "stacks/jit_names.h"
#include "stacks/kernel_tables.h"
#include "stacks/namer.h"
#include "stacks/walk.h"

/* Fill in the pointers, which are borrowed, and zero the rest. */
struct stacks {
	struct trace_writer *writer;
	struct namer *namer;
	struct kernel_tables *tables;
	struct runtimes *runtimes;
	struct jit_names jit;

	bool naming; /* a stack; that may wait for a large file */
	struct walk_frames user;
	struct interpreted interpreted;
	mixed_list mixed;
	frame_list frames;
};

/*
 * `stack` and what follows it are `size` bytes. `process` and `space` are NULL if they are not
 * known.
 */
uint32_t stacks_define(struct stacks *stacks, const struct process *process,
		       const struct address_space *space, const struct event_stack *stack,
		       size_t size);

/* Gives the kernel the tables that a shipped stack needs, ahead of that stack's turn. */
void stacks_foresee(struct stacks *stacks, const struct event_stack *stack, size_t size);

void stacks_clear(struct stacks *stacks);
