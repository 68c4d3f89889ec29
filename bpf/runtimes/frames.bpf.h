/* What the walker of any interpreter uses. */
#pragma once

#include "bpf/abi/events_runtime.h"
#include "vmlinux/core.h"

/* As it goes to the ring, with room for the stack pointers behind the last frame. */
struct runtime_frames {
	struct runtime_stack stack;
	struct runtime_frame frames[RUNTIME_MAX_FRAMES];
	__u32 spare[STACK_MAX_USER + 1];
};

/* Zero on success. `task` is only needed, and only set, where it is not the current one. */
static __always_inline long runtime_read(struct task_struct *task, void *to, __u32 size, __u64 from)
{
#ifdef STACK_OF_ANOTHER_TASK
	return bpf_copy_from_user_task(to, size, (const void *)from, task, 0);
#else
	return bpf_probe_read_user(to, size, (const void *)from);
#endif
}

/* The last place is kept for a boundary. */
static __always_inline bool runtime_is_full(const struct runtime_frames *out)
{
	return out->stack.frame_count >= RUNTIME_MAX_FRAMES - 1;
}

static __always_inline void runtime_push(struct runtime_frames *out, __u64 code, __u32 place)
{
	__u64 index = out->stack.frame_count;

	barrier_var(index);
	if (index < RUNTIME_MAX_FRAMES) {
		out->frames[index] = (struct runtime_frame){ code, place };
		out->stack.frame_count++;
	}
}
