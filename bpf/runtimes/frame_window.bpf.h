/* Reads an interpreter's frames several at a time, where each lies just above its caller. */
#pragma once

#include "bpf/runtimes/walker.bpf.h"

#define FRAME_WINDOW 1024
#define FRAME_WINDOW_FRAME 128 /* a frame's size is below this */

/* Set `size` to 0 before a walk. */
struct frame_window {
	__u64 start, size; /* the addresses at which a frame in it may start */
	__u8 bytes[FRAME_WINDOW + FRAME_WINDOW_FRAME];
};

static __always_inline void frame_copy(__u64 *to, const __u8 *from)
{
	for (__u32 i = 0; i < FRAME_WINDOW_FRAME / sizeof(*to); i++)
		to[i] = ((const __u64 *)from)[i];
}

/*
 * Copies FRAME_WINDOW_FRAME bytes to `to`, of which `size` are the frame's. `with_callers` is
 * whether it is worth reading what lies below.
 */
static __always_inline bool frame_window_read(struct task_struct *task, struct frame_window *window,
					      __u64 *to, __u64 size, __u64 frame, bool with_callers)
{
	__u64 at = frame - window->start;

	if (at >= window->size) {
		at = with_callers ? frame % STACK_PAGE : 0;
		if (at > FRAME_WINDOW - FRAME_WINDOW_FRAME)
			at = FRAME_WINDOW - FRAME_WINDOW_FRAME;
		barrier_var(at);
		if (runtime_read(task, window->bytes, at % FRAME_WINDOW + size % FRAME_WINDOW_FRAME,
				 frame - at))
			return false;
		window->start = frame - at;
		window->size = at;
	}
	barrier_var(at);
	at &= FRAME_WINDOW - sizeof(*to);
	frame_copy(to, window->bytes + at);
	return true;
}
