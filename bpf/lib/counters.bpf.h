/* Measures a whole process from one of its threads. Part of lifecycle.bpf.c. */
#pragma once

#include "bpf/lib/ring.bpf.h"
#include "bpf/lib/rss.bpf.h"
#include "bpf/lib/target.bpf.h"
#include "vmlinux/sched.h"

#define COUNTED_THREADS_MAX (1 << 22)

struct thread_loop {
	struct event_counters event;
	struct list_head *head, *node;
	__u64 live_thread;
};

static long count_thread(__u32 index, struct thread_loop *loop)
{
	struct list_head *node = loop->node;
	struct task_struct___sched *thread;
	__u64 *values = loop->event.values;

	node = loop->node = BPF_CORE_READ(node, next);
	if (!node || node == loop->head)
		return 1;
	thread = (void *)node - bpf_core_field_offset(struct task_struct___sched, thread_node);
	values[COUNTER_CPU] += BPF_CORE_READ(thread, se.sum_exec_runtime);
	values[COUNTER_MINOR_FAULTS] += BPF_CORE_READ(thread, min_flt);
	values[COUNTER_MAJOR_FAULTS] += BPF_CORE_READ(thread, maj_flt);
	values[COUNTER_VOLUNTARY] += BPF_CORE_READ(thread, nvcsw);
	values[COUNTER_INVOLUNTARY] += BPF_CORE_READ(thread, nivcsw);
	if (!loop->live_thread && !(BPF_CORE_READ(thread, flags) & PF_EXITING))
		loop->live_thread = (__u64)thread;
	return 0;
}

static __always_inline __u64 larger(__u64 a, __u64 b)
{
	return a > b ? a : b;
}

/* `address` is that of the leader, or of the last thread as it exits. False if the ring is full. */
__noinline __weak int counters_emit(__u64 address, bool exiting)
{
	struct task_struct *task = (struct task_struct *)address;
	struct signal_struct___sched *signal = (void *)BPF_CORE_READ(task, signal);
	const struct capture_settings *set = settings_get();
	struct thread_loop loop = { .head = &signal->thread_head, .node = &signal->thread_head };
	__u64 *values = loop.event.values, resident, peak;
	struct mm_struct___sched *mm;

	values[COUNTER_CPU] = BPF_CORE_READ(signal, sum_sched_runtime);
	values[COUNTER_MINOR_FAULTS] = BPF_CORE_READ(signal, min_flt);
	values[COUNTER_MAJOR_FAULTS] = BPF_CORE_READ(signal, maj_flt);
	values[COUNTER_VOLUNTARY] = BPF_CORE_READ(signal, nvcsw);
	values[COUNTER_INVOLUNTARY] = BPF_CORE_READ(signal, nivcsw);
	bpf_loop(COUNTED_THREADS_MAX, count_thread, &loop, 0);
	if (!set || (!exiting && !loop.live_thread))
		return true;
	/* A leader that has exited ahead of the others has no memory. */
	if (!exiting)
		task = (struct task_struct *)loop.live_thread;

	mm = (void *)BPF_CORE_READ(task, mm);
	resident = resident_pages(mm);
	/* The second also counts what the process was before its exec, so is the last resort. */
	peak = mm ? BPF_CORE_READ(mm, hiwater_rss) : BPF_CORE_READ(signal, maxrss);
	values[COUNTER_RESIDENT] = resident * set->page_size;
	values[COUNTER_PEAK_RESIDENT] = larger(peak, resident) * set->page_size;
	event_begin(&loop.event.header, EVENT_MODE_CORE,
		    exiting ? CORE_LAST_COUNTERS : CORE_COUNTERS, task_ids_in(set, task).tid,
		    bpf_ktime_get_ns());
	return ring_try_emit(&loop.event, sizeof(loop.event));
}

/* Returning 1 asks for a break, after which the same task comes again. */
SEC("iter/task")
int tracectl_count(struct bpf_iter__task *context)
{
	struct task_struct *task = context->task;
	struct task_ids ids;

	if (!task || task->pid != task->tgid || task->flags & PF_KTHREAD ||
	    !task_is_target(task, &ids))
		return 0;
	return ring_has_room() && counters_emit(task_as_number(task), false) ? 0 : 1;
}
