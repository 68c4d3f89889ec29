// SPDX-License-Identifier: MIT OR GPL-2.0
/*
 * The wall clock's round of all threads: finds new targets, and tells of waits that go on. A wait's
 * stack is sent once. The program may sleep, since it reads another task's memory.
 */
#include "bpf/abi/events.h"
#include "vmlinux/core.h"

#define STACK_SCRATCH_SLOTS 1

/*
 * Reading another task takes a pointer to it that the verifier knows, which cannot be passed to the
 * walker's global functions. They read a copy of the stack, which is also quicker than word by
 * word. If the stack is too long for that, the area at its top is copied as well, for a walk that
 * gets there in one step: a Ruby thread starts with a frame of a megabyte.
 */
struct stack_copy {
	__u64 base, size;
	__u64 top_base, top_size;
	__u8 bytes[STACK_MAX_BYTES + STACK_AREA_SIZE];
};

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct stack_copy);
} stack_copies SEC(".maps");

static __always_inline struct stack_copy *copy_get(void)
{
	__u32 zero = 0;

	return bpf_map_lookup_elem(&stack_copies, &zero);
}

#define NOT_COPIED (STACK_MAX_BYTES + STACK_AREA_SIZE)

/* Where the copy has those bytes. */
static __always_inline __u64 copy_find(const struct stack_copy *copy, __u64 from, __u32 size)
{
	if (from - copy->base < copy->size && from - copy->base + size <= copy->size)
		return from - copy->base;
	if (from - copy->top_base < copy->top_size &&
	    from - copy->top_base + size <= copy->top_size)
		return STACK_MAX_BYTES + from - copy->top_base;
	return NOT_COPIED;
}

static __always_inline long read_copy(void *to, __u32 size, __u64 from)
{
	const struct stack_copy *copy = copy_get();
	__u64 at;

	if (!copy)
		return -1;
	at = copy_find(copy, from, size);
	barrier_var(at);
	return at < NOT_COPIED ? bpf_probe_read_kernel(to, size, copy->bytes + at) : -1;
}

#define stack_read_user(scratch, to, size, from) read_copy(to, size, from)
#define STACK_OF_ANOTHER_TASK

#include "bpf/modes/sampling/wall.bpf.h"
#include "bpf/unwind/stack.bpf.h"

/* A younger wait is likely to end soon, and be sampled then. */
#define LONG_WAIT_NS 100000000

enum {
	NEXT_TASK,
	SAME_TASK_LATER, /* read() fails with EAGAIN */
};

char LICENSE[] SEC("license") = "Dual MIT/GPL";

static long copy_page(__u32 index, struct task_struct **task)
{
	__u64 at = (__u64)(index % (STACK_MAX_BYTES / STACK_PAGE)) * STACK_PAGE;
	struct stack_copy *copy = copy_get();

	if (!copy || bpf_copy_from_user_task(copy->bytes + at, STACK_PAGE,
					     (const void *)(copy->base + at), *task, 0))
		return 1;
	copy->size = at + STACK_PAGE;
	return 0;
}

static __always_inline void copy_stack(struct stack_scratch *scratch, struct task_struct *task)
{
	struct stack_copy *copy = copy_get();
	__u64 extent;

	if (!copy)
		return;
	scratch->task = (__u64)task;
	copy->base = PT_REGS_SP(task_regs(task)) & -STACK_PAGE;
	/* Where the extent is found by probing, let every probe succeed: the copying will tell. */
	copy->size = STACK_MAX_BYTES;
	extent = stack_extent(scratch, copy->base);
	copy->top_size = 0;
	if (extent > STACK_MAX_BYTES) {
		copy->top_base =
			((copy->base + extent - 1) | (STACK_PAGE - 1)) + 1 - STACK_AREA_SIZE;
		if (!bpf_copy_from_user_task(copy->bytes + STACK_MAX_BYTES, STACK_AREA_SIZE,
					     (const void *)copy->top_base, task, 0))
			copy->top_size = STACK_AREA_SIZE;
		extent = STACK_MAX_BYTES;
	}
	copy->size = 0;
	bpf_loop((extent + STACK_PAGE - 1) / STACK_PAGE, copy_page, &task, 0);
}

static __always_inline bool is_on_cpu(struct task_struct *task)
{
	return BPF_CORE_READ_BITFIELD_PROBED(task_sched(task), on_cpu);
}

static __always_inline int announce(struct task_struct *task, struct wall_thread *thread,
				    const struct event_wait *event, __u32 pid)
{
	struct stack_scratch *scratch = wall.ship_budget > 0 ? stack_acquire() : NULL;

	if (!scratch)
		return SAME_TASK_LATER;
	scratch->stack.kernel_count = wall_kernel_stack(task, scratch->addresses);
	copy_stack(scratch, task);
	stack_walk_all(scratch, task, pid);
	/* It has run meanwhile, so the stack may be torn. The wait's end has been sampled. */
	if (thread->since_ns != event->since_ns) {
		scratch->busy = 0;
		return NEXT_TASK;
	}
	wall.ship_budget -= scratch->stack.end == STACK_SHIPPED;
	bpf_probe_read_kernel(stack_record(scratch, sizeof(*event)), sizeof(*event), event);
	if (!stack_submit(scratch, sizeof(*event)))
		return SAME_TASK_LATER;
	thread->announced_ns = event->since_ns;
	thread->stack_epoch = wall.stack_epoch;
	return NEXT_TASK;
}

SEC("iter.s/task")
int tracectl_sleeper(struct bpf_iter__task *context)
{
	struct task_struct *task = context->task;
	struct wall_thread *thread;
	struct event_wait event;
	struct task_ids ids;
	__u64 now;

	if (!task || !task_is_target(task, &ids) || task_sched(task)->exit_state)
		return NEXT_TASK;
	now = bpf_ktime_get_ns();
	thread = wall_find(task) ?: wall_adopt(task, ids.tid, now);
	if (!thread || is_on_cpu(task))
		return NEXT_TASK;
	if (!thread->since_ns) {
		/* It was off its CPU before we followed it, unless it is arriving just now. */
		if (thread->arrived_ns == now || thread->arrived_ns + LONG_WAIT_NS < now)
			wall_begin_wait(thread, wall_state_of(task, task_sched(task)->__state),
					now);
		return NEXT_TASK;
	}

	event_begin(&event.header, MODE_SAMPLING,
		    wall.settle ? WALL_WAIT_SETTLED : WALL_WAIT_GOES_ON, ids.tid, now);
	wall_describe(&event, task, thread, now);
	event.periods = wall_count_periods(event.due_ns, event.woken_ns, now);
	if (!event.since_ns || now < event.due_ns ||
	    (!wall.settle && now < event.since_ns + LONG_WAIT_NS))
		return NEXT_TASK;
	if (!ring_has_room())
		return SAME_TASK_LATER;
	if (thread->announced_ns != event.since_ns || thread->stack_epoch != wall.stack_epoch)
		return announce(task, thread, &event, ids.pid);
	return ring_try_emit(&event, sizeof(event)) ? NEXT_TASK : SAME_TASK_LATER;
}
