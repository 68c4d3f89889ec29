/* The frames of interpreted languages: what the kernel is told of a process, and what it sends. */
#pragma once

#include "bpf/abi/events.h"
#include "bpf/abi/events_python.h"

enum runtime_kind {
	RUNTIME_PYTHON,
	RUNTIME_COUNT,
};

/*
 * `runtime_processes`, by pid. A fork inherits its entry. After an exec it is for user space to
 * drop: that hears of the new program's mappings before the exec's tracepoint fires. Until then the
 * old entry fails the walker's checks.
 */
struct runtime_process {
	__u64 kind;
	union {
		struct python_process python;
	};
};

#define RUNTIME_MAX_FRAMES 1024

/* Values of a frame's `code` that are no function's. */
enum {
	/*
	 * Follows the frames that one native call of the interpreter runs. `place` is an address in
	 * that call's native frame. Of stack addresses, only the low halves are sent.
	 */
	RUNTIME_BOUNDARY,
	RUNTIME_UNNAMED,
	RUNTIME_FIRST_CODE,
};

struct runtime_frame {
	__u64 code;  /* identifies a function; a CORE_RUNTIME event has described it */
	__u32 place; /* within it */
} __attribute__((packed, aligned(4)));

/*
 * Starts the `runtime_size` bytes of an event_stack. Then come the frames, innermost first, and a
 * __u32 stack pointer for each of the user's addresses.
 */
struct runtime_stack {
	__u16 frame_count;
	__u8 kind;
	__u8 end; /* enum stack_end */
};
