/* What a walker is given, and what it fills in. */
#pragma once

#include "bpf/abi/events_runtime.h"

/* As it goes to the ring, with room for the stack pointers behind the last frame. */
struct runtime_frames {
	struct runtime_stack stack;
	struct runtime_frame frames[RUNTIME_MAX_FRAMES];
	__u32 spare[STACK_MAX_USER + 1];
};

#define DESCRIBER_KNOWN_CODES 2048

struct runtime_piece {
	struct event_runtime_piece event;
	__u8 bytes[RUNTIME_PIECE + sizeof(__u64)];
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
	__u32 pid, slot;
	struct describer describer;
	/* It starts with no frames, and as STACK_WHOLE. */
	struct runtime_frames out;
};
