/* What a walker is given, and what it fills in. */
#pragma once

#include "bpf/abi/events_runtime.h"

/* As it goes to the ring, with room for all that follows the last frame. */
struct runtime_frames {
	struct runtime_stack stack;
	struct runtime_frame frames[RUNTIME_MAX_FRAMES];
	__u32 spare[STACK_MAX_USER + 1 + sizeof(struct stack_bridges) / sizeof(__u32)];
};

#define DESCRIBER_KNOWN_CODES 2048
#define RUNTIME_BLOCK 32 /* bytes that are hashed at once */

struct runtime_piece {
	struct event_runtime_piece event;
	__u8 bytes[RUNTIME_PIECE + RUNTIME_BLOCK];
};

/* See describe.bpf.h. */
struct describer {
	__u64 id; /* of the function at hand */
	__u32 era, first_line;
	struct runtime_piece pieces[RUNTIME_PARTS];
	/* For one CPU, so that a description is always ahead of its use in the same ring. */
	__u32 known[DESCRIBER_KNOWN_CODES];
};

struct runtime_walk {
	struct runtime_process process;
	__u64 thread_pointer;
	__u32 pid, tid, slot;
	/*
	 * If the process `generates_code`: the frame where the native walk has stopped. That
	 * is the first one in `own_code` or with no unwind rule, or else a native frame for which
	 * the kernel has no table yet. `known` is 0 if the native walk is over.
	 * Otherwise they are the thread's own.
	 */
	struct unwind_registers registers;
	struct stack_bridges bridges; /* it starts with none, and with `own_code` as its range */
	struct describer describer;
	/* It starts with no frames, and as STACK_WHOLE. */
	struct runtime_frames out;
};
