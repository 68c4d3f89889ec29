/* Adds an interpreter's frames to a stack that has been walked. Part of stack.bpf.h. */
#pragma once

#include "bpf/runtimes/maps.bpf.h"
#include "bpf/runtimes/walk.h"
#include "bpf/unwind/stack_walk.bpf.h"

#ifdef STACK_OF_ANOTHER_TASK
/* The task cannot be passed to a global function, so this object has its own copies. */
#include "bpf/runtimes/walkers.bpf.h"

#define RUNTIME_HOOK(constant, name) RUNTIME_SCRATCH(name)
#define RUNTIME_CALL(constant, name)          \
	if (walk->process.kind == (constant)) \
		name##_run(walk, task);
#else
#define RUNTIME_HOOK(constant, name) int name##_walk_current(struct runtime_walk *walk);
#define RUNTIME_CALL(constant, name)          \
	if (walk->process.kind == (constant)) \
		name##_walk_current(walk);
#endif

RUNTIMES(RUNTIME_HOOK)

/* Each belongs to whoever has the stack_scratch of the same slot. */
struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, STACK_SCRATCH_SLOTS);
	__type(key, __u32);
	__type(value, struct runtime_walk);
} runtime_walks SEC(".maps");

static __always_inline struct runtime_walk *runtime_walk_of(const struct stack_scratch *scratch)
{
	__u32 slot = scratch->slot; /* 6.1 takes no key from a global function's argument */

	return bpf_map_lookup_elem(&runtime_walks, &slot);
}

/* Adds the native frames' stack pointers, by which the walker's frames are put in place. */
__noinline __weak int runtime_finish(struct stack_scratch *scratch, struct runtime_walk *walk)
{
	__u64 frames, pointers;

	if (!scratch || !walk)
		return 0;
	frames = walk->out.stack.frame_count;
	pointers = scratch->stack.user_count;
	barrier_var(frames);
	barrier_var(pointers);
	if (frames > RUNTIME_MAX_FRAMES || pointers > STACK_MAX_USER ||
	    (!frames && walk->out.stack.end == STACK_WHOLE))
		return 0;
	frames = offsetof(struct runtime_frames, frames) + frames * sizeof(struct runtime_frame);
	pointers *= sizeof(__u32);
	bpf_probe_read_kernel((void *)&walk->out + frames, pointers, scratch->stack_pointers);
	scratch->stack.runtime_size = (frames + pointers + 7) & ~7;
	return 0;
}

static __always_inline void runtime_write(const struct stack_scratch *scratch,
					  struct bpf_dynptr *record, __u32 at)
{
	__u64 size = scratch->stack.runtime_size;
	struct runtime_walk *walk = size ? runtime_walk_of(scratch) : NULL;

	barrier_var(size);
	if (walk && size <= sizeof(walk->out))
		bpf_dynptr_write(record, at, &walk->out, size, 0);
}

/* Apart from the walk, so that the verifier goes through it only once and it adds no depth. */
__noinline __weak int runtime_prepare(struct stack_scratch *scratch, __u32 pid)
{
	const struct runtime_process *process = bpf_map_lookup_elem(&runtime_processes, &pid);
	struct runtime_walk *walk = scratch && process ? runtime_walk_of(scratch) : NULL;

	if (!walk)
		return false;
	bpf_probe_read_kernel(&walk->process, sizeof(*process), process);
	walk->thread_pointer = task_thread_pointer((struct task_struct *)scratch->task);
	walk->pid = pid;
	walk->slot = scratch->slot;
	walk->describer.era = bpf_ktime_get_ns() >> RUNTIME_RESEND_SHIFT;
	walk->out.stack = (struct runtime_stack){ .kind = process->kind, .end = STACK_WHOLE };
	return true;
}

/* Walks the task's native frames, and those of its interpreter if it has one. */
static __always_inline void stack_walk_all(struct stack_scratch *scratch, struct task_struct *task,
					   __u32 pid)
{
	struct runtime_walk *walk;

	scratch->task = 0;
	stack_walk(scratch, task, pid);
	/* Without a task, it has no user stack. */
	walk = scratch->task && runtime_prepare(scratch, pid) ? runtime_walk_of(scratch) : NULL;
	if (!walk)
		return;
	RUNTIMES(RUNTIME_CALL)
	runtime_finish(scratch, walk);
}
