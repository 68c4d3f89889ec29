/*
 * How a native walk gets across code that only its runtime can step through, such as a JVM's.
 *
 * The native walk stops at the first frame that may be generated. The runtime's walker starts
 * there, and reports each run of generated frames as a bridge. The native walk then goes on, in the
 * kernel or in a worker, and jumps from the near end of each bridge to the native caller at its far
 * end. The machine frames in between are left out, and the runtime's own frames take their place.
 */
#pragma once

#include "bpf/abi/events.h"

#define STACK_MAX_BRIDGES 32

struct code_range {
	__u64 start, size;
};

struct stack_bridge {
	__u64 near_sp;	  /* of the innermost generated frame, or any address in that frame */
	__u64 pc, sp, fp; /* of the native caller. With a pc of 0, the stack ends at this bridge. */
};

struct stack_bridges {
	/* A frame with its pc in here is on the next bridge, even if it starts below `near_sp`. */
	struct code_range code;
	__u64 count;
	struct stack_bridge items[STACK_MAX_BRIDGES]; /* innermost first */
};

#define code_range_has(range, address) ((address) - (range).start < (range).size)

/* Whether the frame at `pc` and `sp` is one of those that the bridge spans. */
UNWIND_INLINE int stack_is_on_bridge(const struct stack_bridges *all,
				     const struct stack_bridge *bridge, __u64 pc, __u64 sp)
{
	return sp < bridge->sp && (sp >= bridge->near_sp || code_range_has(all->code, pc));
}
