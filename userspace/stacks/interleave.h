/*
 * Puts an interpreter's frames among the native ones. Each group of them follows the native call of
 * the interpreter that runs it, which is known by an address within its frame, not by its name.
 */
#pragma once

#include "base/vec.h"
#include "bpf/abi/events_runtime.h"
#include "stacks/walk.h"

/* Points into an event. A zeroed one has no frames. */
struct interpreted {
	struct runtime_stack stack;
	const struct runtime_frame *frames;
	const struct stack_bridges *bridges; /* or NULL */
	bool native_is_partial;
};

/*
 * Checks the `size` bytes of a stack's runtime part, and gives `native` the stack pointers of the
 * `walked` frames that the kernel found.
 */
struct interpreted interpreted_open(const void *data, size_t size, size_t walked,
				    struct walk_frames *native);

/* Whether its frames stand for machine frames, which a perf map could name instead. */
bool interpreted_replaces_frames(const struct interpreted *interpreted);

struct mixed_frame {
	bool interpreted;
	uint16_t index; /* among those of its sort */
};

typedef VEC(struct mixed_frame) mixed_list;

/*
 * Replaces `out`, outermost first. Where the interpreter's frames are cut short, so are the native
 * ones, which would otherwise seem to call the wrong function.
 */
void interleave(const struct walk_frames *native, const struct interpreted *interpreted,
		mixed_list *out);
