/* Adds an interpreter's frames to a stack that has been walked. Part of stack.bpf.h. */
#pragma once

#include "bpf/runtimes/maps.bpf.h"
#include "bpf/runtimes/python.bpf.h"
#include "bpf/unwind/stack_walk.bpf.h"

/* Belongs to whoever has the stack_scratch of the same slot. */
struct runtime_scratch {
	struct runtime_frames out;
	struct python_scratch python;
};

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, STACK_SCRATCH_SLOTS);
	__type(key, __u32);
	__type(value, struct runtime_scratch);
} runtime_scratches SEC(".maps");

static __always_inline struct runtime_scratch *
runtime_scratch_of(const struct stack_scratch *scratch)
{
	__u32 slot = scratch->slot; /* 6.1 takes no key from a global function's argument */

	return bpf_map_lookup_elem(&runtime_scratches, &slot);
}

static __always_inline void runtime_walk(struct stack_scratch *scratch, struct task_struct *task,
					 __u32 pid)
{
	const struct runtime_process *process = bpf_map_lookup_elem(&runtime_processes, &pid);
	struct runtime_scratch *own = process ? runtime_scratch_of(scratch) : NULL;
	struct task_struct *walked = (struct task_struct *)scratch->task;
	__u64 frames, pointers;

	if (!own)
		return;
	own->out.stack = (struct runtime_stack){ .kind = process->kind, .end = STACK_WHOLE };
	if (process->kind == RUNTIME_PYTHON)
		python_walk(&own->python, &own->out, &process->python, task, pid,
			    task_thread_pointer(walked));

	frames = own->out.stack.frame_count;
	pointers = scratch->stack.user_count;
	barrier_var(frames);
	barrier_var(pointers);
	if (frames > RUNTIME_MAX_FRAMES || pointers > STACK_MAX_USER ||
	    (!frames && own->out.stack.end == STACK_WHOLE))
		return;
	frames = offsetof(struct runtime_frames, frames) + frames * sizeof(struct runtime_frame);
	pointers *= sizeof(__u32);
	bpf_probe_read_kernel((void *)&own->out + frames, pointers, scratch->stack_pointers);
	scratch->stack.runtime_size = (frames + pointers + 7) & ~7;
}

static __always_inline void runtime_write(const struct stack_scratch *scratch,
					  struct bpf_dynptr *record, __u32 at)
{
	__u64 size = scratch->stack.runtime_size;
	struct runtime_scratch *own = size ? runtime_scratch_of(scratch) : NULL;

	barrier_var(size);
	if (own && size <= sizeof(own->out))
		bpf_dynptr_write(record, at, &own->out, size, 0);
}

#ifndef STACK_OF_ANOTHER_TASK
/* As a global function it is verified once, however many paths lead to it. */
__noinline __weak int runtime_walk_current(struct stack_scratch *scratch, __u32 pid)
{
	if (scratch)
		runtime_walk(scratch, NULL, pid);
	return 0;
}
#endif

/* Walks the task's native frames, and those of its interpreter if it has one. */
static __always_inline void stack_walk_all(struct stack_scratch *scratch, struct task_struct *task,
					   __u32 pid)
{
	scratch->task = 0;
	stack_walk(scratch, task, pid);
	if (!scratch->task) /* it has no user stack */
		return;
#ifdef STACK_OF_ANOTHER_TASK
	runtime_walk(scratch, task, pid);
#else
	runtime_walk_current(scratch, pid);
#endif
}
