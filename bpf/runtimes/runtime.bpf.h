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

/* Adds the native frames' stack pointers, and the bridges if a worker will need them. */
__noinline __weak int runtime_finish(struct stack_scratch *scratch, struct runtime_walk *walk)
{
	__u64 frames, pointers, bridges;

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
	frames = (frames + pointers + 7) & ~7;
	scratch->stack.runtime_size = frames;

	if (scratch->stack.end != STACK_SHIPPED || !walk->bridges.count)
		return 0;
	bridges = offsetof(struct stack_bridges, items) +
		  walk->bridges.count * sizeof(struct stack_bridge);
	barrier_var(frames);
	barrier_var(bridges);
	if (bridges > sizeof(walk->bridges) || frames > sizeof(walk->out) - sizeof(walk->bridges))
		return 0;
	bpf_probe_read_kernel((void *)&walk->out + frames, bridges, &walk->bridges);
	scratch->stack.runtime_size += bridges;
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
	walk->pid = pid;
	walk->slot = scratch->slot;
	walk->describer.era = bpf_ktime_get_ns() >> RUNTIME_RESEND_SHIFT;
	walk->out.stack = (struct runtime_stack){ .kind = process->kind, .end = STACK_WHOLE };
	walk->out.stack.evaluator = walk->process.evaluator;
	scratch->stand_in = runtime_stand_in(walk->process.evaluator);
	walk->bridges.count = 0;
	walk->bridges.code = scratch->own_code = walk->process.own_code;
	scratch->stops_at_generated = walk->process.generates_code;
	scratch->rest.host_start = walk->process.host_code.start;
	scratch->rest.host_size = walk->process.host_code.size;
	return true;
}

/* Tells the walker of the thread, and of where the native walk has stopped. */
__noinline __weak int runtime_hand_over(struct stack_scratch *scratch, struct runtime_walk *walk)
{
	if (!scratch || !walk)
		return 0;
	walk->thread_pointer = task_thread_pointer((struct task_struct *)scratch->task);
	walk->tid = scratch->tid;
	walk->registers.known = 0;
	if (!scratch->stops_at_generated)
		walk->registers = scratch->rest.registers;
	else if (scratch->stack.end == STACK_SHIPPED)
		stack_store_cursor(scratch, &walk->registers);
	return 0;
}

/* Takes the next bridge if the cursor is on it. */
__noinline __weak int runtime_cross(struct stack_scratch *scratch, const struct runtime_walk *walk)
{
	const struct stack_bridge *bridge;

	if (!scratch || !walk || scratch->bridges_crossed >= walk->bridges.count)
		return false;
	bridge = &walk->bridges.items[scratch->bridges_crossed % STACK_MAX_BRIDGES];
	if (!stack_is_on_bridge(&walk->bridges, bridge, scratch->cursor.pc, scratch->cursor.sp))
		return false;
	unwind_cursor_jump(&scratch->cursor, bridge->pc, bridge->sp, bridge->fp);
	scratch->bridges_crossed++;
	if (!bridge->pc)
		scratch->stack.end = STACK_WHOLE; /* the walker has said if it is not */
	return true;
}

struct crossing_loop {
	struct stack_scratch *scratch;
	const struct unwind_space *space;
	const struct runtime_walk *walk;
};

static long cross_or_walk_frame(__u32 index, struct crossing_loop *loop)
{
	if (runtime_cross(loop->scratch, loop->walk))
		return loop->scratch->cursor.pc ? 0 : 1;
	return stack_walk_frame(loop->scratch, loop->space) ? 1 : 0;
}

/* Goes on with a native walk that has stopped for the walker. */
static __always_inline void runtime_resume(struct stack_scratch *scratch, struct runtime_walk *walk)
{
	struct crossing_loop loop = { .scratch = scratch, .walk = walk };
	__u32 pid = walk->pid;

	if (!scratch->stops_at_generated || scratch->stack.end != STACK_SHIPPED)
		return;
	loop.space = bpf_map_lookup_elem(&unwind_spaces, &pid);
	if (!loop.space || loop.space->version != scratch->stack.space)
		return;
	scratch->stops_at_generated = scratch->bridges_crossed = 0;
	scratch->is_crossing = true;
	scratch->stack.end = STACK_TOO_DEEP;
	bpf_loop(STACK_MAX_USER - scratch->stack.user_count, cross_or_walk_frame, &loop, 0);
}

/* Walks the task's native frames, and those of its interpreter if it has one. */
static __always_inline void stack_walk_all(struct stack_scratch *scratch, struct task_struct *task,
					   __u32 pid)
{
	struct runtime_walk *walk;

	scratch->task = scratch->stand_in = scratch->stops_at_generated = 0;
	scratch->rest.host_size = scratch->own_code.size = scratch->is_crossing = 0;
	scratch->has_runtime = runtime_prepare(scratch, pid);
	stack_walk(scratch, task, pid);
	/* Without a task, it has no user stack. */
	walk = scratch->task && scratch->has_runtime ? runtime_walk_of(scratch) : NULL;
	if (walk) {
		runtime_hand_over(scratch, walk);
		RUNTIMES(RUNTIME_CALL)
		runtime_resume(scratch, walk);
		runtime_finish(scratch, walk);
	}
	stack_walk_end(scratch);
}
