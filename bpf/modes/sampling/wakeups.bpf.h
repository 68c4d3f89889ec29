/* Who or what is waking a thread, and how. For a program at sched_waking. */
#pragma once

#include "bpf/modes/sampling/interrupts.bpf.h"
#include "bpf/modes/sampling/wall.bpf.h"

#define FILE_TYPE_MASK 0170000
#define FILE_TYPE_PIPE 0010000
#define FILE_TYPE_SOCKET 0140000
#define FUTEX_SLOT_BITS 12
#define FUTEX_HASH 0x9e3779b97f4a7c15ULL

struct futex_wakeup {
	__u64 key, time_ns;
};

/* The latest wake-up through each futex, unless another futex has taken the slot since. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 1 << FUTEX_SLOT_BITS);
	__type(key, __u32);
	__type(value, struct futex_wakeup);
} futex_wakeups SEC(".maps");

/*
 * How much of the task's wait had passed at the previous wake-up through its futex. If that is a
 * lock, its present holder has had it only since then.
 */
static __always_inline __u64 futex_note_wakeup(struct task_struct *task, __u64 since_ns, __u64 now)
{
	bool is_shared;
	__u64 key = wall_futex(task, &is_shared), queued_ns;
	struct futex_wakeup *last;
	__u32 slot;

	if (!key)
		return 0;
	key = key / sizeof(__u64) ^ (is_shared ? 0 : (__u64)task->tgid << 40);
	slot = key * FUTEX_HASH >> (64 - FUTEX_SLOT_BITS);
	last = bpf_map_lookup_elem(&futex_wakeups, &slot);
	if (!last)
		return 0;
	queued_ns = last->key == key ? last->time_ns - since_ns : 0;
	*last = (struct futex_wakeup){ key, now };
	return queued_ns < now - since_ns ? queued_ns : 0;
}

static __always_inline void wakeup_name_current(struct wall_wakeup *wakeup)
{
	struct task_struct *task = bpf_get_current_task_btf();
	const struct capture_settings *set = settings_get();
	const struct wall_thread *known;
	struct task_ids ids;

	if (current_is_target(&ids)) {
		wakeup->waker = ids.tid;
	} else if (task->flags & PF_EXITING && (known = wall_find(task))) {
		wakeup->waker = known->tid;
	} else if (set && !set->restricted) {
		wakeup->outsider = ids.tid;
		__builtin_memcpy(wakeup->outsider_name, task->comm, sizeof(wakeup->outsider_name));
	}
}

static __always_inline enum wait_cause descriptor_cause(struct task_struct *task, __u32 fd)
{
	struct fdtable *table = BPF_CORE_READ(task_sched(task), files, fdt);
	struct file___sched *file = NULL;
	__u32 type;

	if (fd < BPF_CORE_READ(table, max_fds))
		bpf_probe_read_kernel(&file, sizeof(void *), BPF_CORE_READ(table, fd) + fd);
	type = BPF_CORE_READ(file, f_inode, i_mode) & FILE_TYPE_MASK;
	if (type == FILE_TYPE_PIPE)
		return WAIT_PIPE;
	return type == FILE_TYPE_SOCKET ? WAIT_SOCKET : WAIT_THREAD;
}

/*
 * Outside the interrupts that are known of. One that interrupts the kernel has a stack of its own,
 * and one that interrupts user space is no system call.
 */
static __always_inline enum wait_cause current_cause(void *context)
{
	struct task_struct *task = bpf_get_current_task_btf();
	const struct pt_regs *registers = task_regs(task);
	__u64 here = task_as_number(context), arguments[2];

	if (here < (__u64)BPF_CORE_READ(task_sched(task), stack) ||
	    here >= task_as_number((void *)registers))
		return WAIT_INTERRUPT;
	if (task->flags & PF_EXITING)
		return WAIT_EXIT;
	if (task->flags & PF_KTHREAD)
		return WAIT_THREAD;
	if (regs_system_call(registers) < 0)
		return WAIT_UNKNOWN;
	switch (regs_system_call_kind(registers)) {
	case SYSTEM_CALL_FUTEX:
		return WAIT_FUTEX;
	case SYSTEM_CALL_SIGNAL:
		return WAIT_SIGNAL;
	case SYSTEM_CALL_TRANSFER:
		regs_first_arguments(registers, arguments);
		return descriptor_cause(task, arguments[0]);
	default:
		return WAIT_THREAD;
	}
}

/* Whoever ends a wait for I/O only passes on the disk's answer. */
static __always_inline void wakeup_describe(void *context, struct wall_thread *thread)
{
	enum wait_cause cause = interrupts_cause() ?: current_cause(context);

	if (thread->state == WALL_IO_WAIT && cause != WAIT_TIMER && cause != WAIT_NETWORK)
		cause = WAIT_DISK;
	thread->wakeup.cause = cause;
	if (wait_ended_by_thread(cause))
		wakeup_name_current(&thread->wakeup);
}
