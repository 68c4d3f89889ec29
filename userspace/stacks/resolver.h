/*
 * A worker's part of a stack. It finishes the walk where the kernel shipped the stack's memory,
 * checks the kernel's frames against what was mapped at the time, puts an interpreter's frames in
 * their places, and turns addresses into places in files. That takes no names and no trace, so any
 * number of resolvers can run side by side. stacks.h goes on from the result.
 */
#pragma once

#include "bpf/abi/events.h"
#include "runtimes/runtimes.h"
#include "stacks/kernel_tables.h"

/* The top two bits of a frame's word. */
enum frame_kind {
	FRAME_PLACE,	   /* the word is a place_key() */
	FRAME_ADDRESS,	   /* of code that is in no ELF file */
	FRAME_INTERPRETED, /* a runtime_frame's place; the next word is its code */
};

#define FRAME_KIND_SHIFT 62

/* Takes the place of a struct event_stack and all that follows it. */
struct resolved_stack {
	uint32_t pid;
	uint32_t word_count;
	uint32_t kernel_count; /* the first words: addresses, innermost first */
	uint16_t partial;
	uint16_t runtime;
	uint64_t words[]; /* the user's frames follow, outermost first */
};

/* All is borrowed, and is shared by the resolvers. */
struct stack_sources {
	struct space_history *spaces;
	struct kernel_tables *tables;
	struct runtimes *runtimes;
};

/* For one thread at a time. */
struct resolver;

struct resolver *resolver_new(const struct stack_sources *sources);
void resolver_free(struct resolver *resolver);

/*
 * `stack` and what follows it are `size` bytes, which are checked. The result is valid until the
 * next call. NULL if it needs a file that is being read: try again when a load has ended.
 */
const struct resolved_stack *resolver_run(struct resolver *resolver, uint64_t time_ns,
					  const struct event_stack *stack, size_t size);

/* After a run of stacks: lets go of their processes, and tells the kernel what it lacked. */
void resolver_rest(struct resolver *resolver);
