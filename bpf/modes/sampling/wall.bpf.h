/* What the wall clock knows of each target thread. Both of its objects use it. */
#pragma once

#include "bpf/abi/events_wall.h"
#include "bpf/arch/registers.bpf.h"
#include "bpf/lib/ring.bpf.h"
#include "bpf/lib/target.bpf.h"
#include "vmlinux/sched.h"

#define FUTEX_PRIVATE_FLAG 128

struct wall_thread {
	__u32 epoch;
	__u32 state;	/* enum wall_state, of the present wait */
	__u64 since_ns; /* of the present wait; 0 on a CPU */
	__u64 due_ns, woken_ns;
	__u64 left_ns; /* on a CPU: how long it must yet wait for a period to be full */
	__u64 arrived_ns;
	__s64 running_ns;	   /* up to `arrived_ns`, less what the samples have stood for */
	__u64 told_ns, skipped_ns; /* as in struct event_wait */
	struct wall_wakeup wakeup;
	__u32 tid;   /* for its exit, when it may no longer be known as a target */
	__u32 phase; /* counts the periods of waits, for thinning them evenly */

	/* The wait whose stack the iterator has sent. */
	__u64 announced_ns;
	__u32 stack_epoch;
};

/* Never created from the scheduler's own tracepoints, where allocating could deadlock. */
struct {
	__uint(type, BPF_MAP_TYPE_TASK_STORAGE);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__type(key, int);
	__type(value, struct wall_thread);
} wall_threads SEC(".maps");

/* An object's only variable: user space writes all of .bss at once. */
struct wall_settings wall;

static __always_inline struct wall_thread *wall_find(struct task_struct *task)
{
	struct wall_thread *thread;

	/* Spares most strangers the call. */
	if (!task_sched(task)->bpf_storage)
		return NULL;
	thread = bpf_task_storage_get(&wall_threads, task, NULL, 0);
	return thread && thread->epoch == wall.epoch ? thread : NULL;
}

/* Of a task that is off its CPU, or is leaving it, in the kernel's `state`. */
static __always_inline enum wall_state wall_state_of(struct task_struct *task, __u32 state)
{
	if (state == TASK_RUNNING || state == TASK_WAKING)
		return WALL_RUNNABLE;
	if (state & TASK_UNINTERRUPTIBLE &&
	    BPF_CORE_READ_BITFIELD_PROBED(task_sched(task), in_iowait))
		return WALL_IO_WAIT;
	return WALL_SLEEPING;
}

static __always_inline void wall_begin_wait(struct wall_thread *thread, enum wall_state state,
					    __u64 now)
{
	thread->state = state;
	thread->due_ns = now + thread->left_ns;
	thread->woken_ns = state == WALL_RUNNABLE ? now : 0;
	thread->wakeup = (struct wall_wakeup){ .cause = state == WALL_RUNNABLE ? WAIT_PREEMPTED
									       : WAIT_UNKNOWN };
	barrier();
	thread->since_ns = now;
}

/* Starts to follow a thread as one that runs. The first period is cut short at random. */
static __always_inline struct wall_thread *wall_adopt(struct task_struct *task, __u32 tid,
						      __u64 now)
{
	struct wall_thread *thread =
		bpf_task_storage_get(&wall_threads, task, NULL, BPF_LOCAL_STORAGE_GET_F_CREATE);

	if (!thread)
		return NULL;
	thread->since_ns = thread->running_ns = thread->skipped_ns = 0;
	thread->arrived_ns = thread->told_ns = now;
	thread->tid = tid;
	thread->left_ns = 1 + bpf_get_prandom_u32() % wall.period_ns;
	thread->phase = bpf_get_prandom_u32();
	barrier();
	thread->epoch = wall.epoch;
	return thread;
}

/* The futex that a blocked task waits on, or 0. */
static __always_inline __u64 wall_futex(struct task_struct *task, bool *is_shared)
{
	const struct pt_regs *registers = task_regs(task);
	__u64 arguments[2];

	*is_shared = false;
	if (regs_system_call_kind(registers) != SYSTEM_CALL_FUTEX)
		return 0;
	regs_first_arguments(registers, arguments);
	*is_shared = !(arguments[1] & FUTEX_PRIVATE_FLAG);
	return arguments[0];
}

static __always_inline struct wall_periods wall_count_periods(__u64 due_ns, __u64 woken_ns,
							      __u64 now)
{
	__u64 blocked = wall_periods_by(woken_ns && woken_ns < now ? woken_ns : now, due_ns,
					wall.period_ns);

	return (struct wall_periods){ blocked,
				      wall_periods_by(now, due_ns, wall.period_ns) - blocked };
}

/* Fills in all but the header and the periods, as of `now`. */
static __always_inline void wall_describe(struct event_wait *event, struct task_struct *task,
					  const struct wall_thread *thread, __u64 now)
{
	bool is_shared = false;

	event->since_ns = thread->since_ns;
	barrier();
	event->due_ns = thread->due_ns;
	event->woken_ns = thread->woken_ns;
	if (event->woken_ns > now)
		event->woken_ns = now;
	event->state = thread->state;
	event->wakeup = thread->wakeup;
	event->told_ns = thread->told_ns;
	event->skipped_ns = thread->skipped_ns;
	event->futex = event->state == WALL_SLEEPING ? wall_futex(task, &is_shared) : 0;
	event->flags = (is_shared ? WAIT_SHARED_FUTEX : 0) |
		       (regs_are_polling(task_regs(task)) ? WAIT_IN_POLL : 0);
	event->woken = event->late_ns = 0;
}

static __always_inline __u8 wall_kernel_stack(struct task_struct *task, __u64 *addresses)
{
	const struct capture_settings *set = settings_get();
	long size;

	if (!set || set->restricted)
		return 0;
	size = bpf_get_task_stack(task, addresses, STACK_MAX_KERNEL * sizeof(__u64), 0);
	return size > 0 ? (__u64)size / sizeof(__u64) : 0;
}
