// SPDX-License-Identifier: MIT OR GPL-2.0
/*
 * Sampling by the wall clock. A switch only notes the time. When a thread comes back to a CPU, its
 * time away is known, and so is whether a sample period has ended meanwhile; only then is its stack
 * taken, which is still the one that it waited with. Waits that have yet to end are for
 * sleepers.bpf.c.
 */
#define STACK_SCRATCH_SLOTS 1

#include "bpf/modes/sampling/wall.bpf.h"
#include "bpf/unwind/stack.bpf.h"

#include <linux/bpf_perf_event.h>

#define MAX_THINNING 16 /* as a power of two */
#define SHIPPING_COST 4 /* of a stack's memory, in stacks of addresses */
/* How far a thread's samples may stray from its time on the CPU, in periods. */
#define RUNNING_SLACK 2

char LICENSE[] SEC("license") = "Dual MIT/GPL";

struct wall_cpu {
	/* A record that lacks only the user's stack. */
	struct event_wait event;
	struct event_stack stack;
	__u64 kernel[STACK_MAX_KERNEL];

	__u64 pc, sp;
	__u32 pid; /* 0: no record is pending */

	__u32 thinning; /* one period in 2^this is sampled */
	__u64 window_ns;
	__u32 taken; /* in this window */
};

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct wall_cpu);
} wall_cpus SEC(".maps");

/*
 * At sched_switch the arriving thread's memory is not mapped yet, and no tracepoint follows in
 * every kernel. Writing to one of these events, which nobody reads, queues an irq_work. The CPU
 * takes that interrupt as soon as the switch is over, before the thread has left the scheduler.
 */
struct {
	__uint(type, BPF_MAP_TYPE_PERF_EVENT_ARRAY);
	__type(key, __u32);
	__type(value, __u32);
} doorbells SEC(".maps");

static __always_inline struct wall_cpu *this_cpu(void)
{
	__u32 zero = 0;

	return bpf_map_lookup_elem(&wall_cpus, &zero);
}

/* Sends the pending record as it is. */
static __always_inline void give_up_user_stack(struct wall_cpu *cpu)
{
	__u64 count = cpu->stack.kernel_count;

	barrier_var(count);
	cpu->pid = 0;
	if (count <= STACK_MAX_KERNEL)
		ring_emit(cpu, sizeof(cpu->event) + sizeof(cpu->stack) + count * sizeof(__u64));
}

static __always_inline void adjust_thinning(struct wall_cpu *cpu, __u64 now)
{
	__u64 windows = (now - cpu->window_ns) / WALL_WINDOW_NS;

	if (cpu->taken >= wall.budget && !windows)
		cpu->thinning += cpu->thinning < MAX_THINNING;
	else if (!windows)
		return;
	else if (cpu->taken < wall.budget / 2)
		cpu->thinning -= windows < cpu->thinning ? windows : cpu->thinning;
	cpu->window_ns = now;
	cpu->taken = 0;
}

/* Of the thread's periods, every 2^shift-th stands for that many, and the others for none. */
static __always_inline __u64 thin(struct wall_thread *thread, __u64 periods, __u32 shift)
{
	__u64 before = thread->phase;

	thread->phase += periods;
	return (((before + periods) >> shift) - (before >> shift)) << shift;
}

static __always_inline void sample_wait(void *context, struct wall_cpu *cpu,
					struct task_struct *task, struct wall_thread *thread,
					__u64 now)
{
	struct event_wait *event = &cpu->event;
	const struct pt_regs *registers;
	struct task_ids ids;
	__u64 periods;

	wall_describe(event, thread, now);
	periods = event->blocked_periods + event->runnable_periods;
	thread->left_ns = thread->due_ns + periods * wall.period_ns - now;
	if (thread->announced_ns != event->since_ns) {
		adjust_thinning(cpu, now);
		event->blocked_periods = thin(thread, event->blocked_periods, cpu->thinning);
		event->runnable_periods = thin(thread, event->runnable_periods, cpu->thinning);
		if (!event->blocked_periods && !event->runnable_periods)
			return;
		cpu->taken++;
	}
	if (!task_is_target(task, &ids))
		return;

	event_begin(&event->header, MODE_SAMPLING, WALL_WAIT_ENDED, ids.tid, now);
	cpu->stack.end = STACK_BUSY;
	cpu->stack.kernel_count = wall_kernel_stack(task, cpu->kernel);
	registers = task_regs(task);
	cpu->pc = PT_REGS_IP(registers);
	cpu->sp = PT_REGS_SP(registers);
	cpu->pid = ids.pid;
	if (bpf_perf_event_output(context, &doorbells, BPF_F_CURRENT_CPU, cpu, sizeof(__u32)))
		give_up_user_stack(cpu);
}

SEC("tp_btf/sched_switch")
int BPF_PROG(tracectl_switch, bool preempted, struct task_struct *prev, struct task_struct *next)
{
	struct wall_thread *leaving = wall_find(prev), *arriving = wall_find(next);
	struct wall_cpu *cpu = this_cpu();
	__u64 now;

	if (!cpu)
		return 0;
	if (cpu->pid)
		give_up_user_stack(cpu);
	if (!leaving) {
		barrier(); /* or clang ors the two pointers, which the verifier forbids */
		if (!arriving)
			return 0;
	}
	now = bpf_ktime_get_ns();
	if (leaving) {
		/* Not the tracepoint's own state: a waker may have got in since that was read. */
		__u32 state = preempted ? TASK_RUNNING : task_sched(prev)->__state;

		leaving->running_ns += now - leaving->arrived_ns;
		wall_begin_wait(leaving, wall_state_of(prev, state), now);
	}
	if (!arriving)
		return 0;
	if (arriving->since_ns && now >= arriving->due_ns)
		sample_wait(ctx, cpu, next, arriving, now);
	else if (arriving->since_ns)
		arriving->left_ns = arriving->due_ns - now;
	arriving->arrived_ns = now;
	arriving->since_ns = 0;
	return 0;
}

SEC("tp_btf/irq_work_entry")
int BPF_PROG(tracectl_arrived)
{
	struct task_struct *task = bpf_get_current_task_btf();
	const struct pt_regs *registers = task_regs(task);
	struct wall_cpu *cpu = this_cpu();
	struct stack_scratch *scratch;

	if (!cpu || !cpu->pid)
		return 0;
	scratch = PT_REGS_IP(registers) == cpu->pc && PT_REGS_SP(registers) == cpu->sp
			  ? stack_acquire()
			  : NULL;
	if (!scratch) {
		give_up_user_stack(cpu);
		return 0;
	}
	bpf_probe_read_kernel(stack_record(scratch, sizeof(cpu->event)),
			      offsetof(struct wall_cpu, pc), cpu);
	stack_walk_all(scratch, task, cpu->pid);
	cpu->pid = 0;
	if (scratch->stack.end == STACK_SHIPPED)
		cpu->taken += ring_has_room() ? SHIPPING_COST : wall.budget / 4;
	if (!stack_submit(scratch, sizeof(cpu->event)))
		ring_count_lost(MODE_SAMPLING);
	return 0;
}

/*
 * Whether the current task is what runs, and not the bystander of an interrupt. One that
 * interrupts the kernel has its own stack, and one that interrupts user space is no system call.
 */
static __always_inline bool current_is_acting(void *context)
{
	struct task_struct *task = bpf_get_current_task_btf();
	const struct pt_regs *registers = task_regs(task);
	__u64 here = task_as_number(context),
	      bottom = (__u64)BPF_CORE_READ(task_sched(task), stack);

	return here >= bottom && here < task_as_number((void *)registers) &&
	       regs_system_call(registers) >= 0;
}

SEC("tp_btf/sched_waking")
int BPF_PROG(tracectl_waking, struct task_struct *task)
{
	struct wall_thread *thread = wall_find(task);
	struct task_ids ids;

	if (!thread || !thread->since_ns || thread->woken_ns)
		return 0;
	thread->woken_ns = bpf_ktime_get_ns();
	if (thread->woken_ns >= thread->due_ns && current_is_acting(ctx) && current_is_target(&ids))
		thread->waker = ids.tid;
	return 0;
}

/* The list of targets has the child already: that program was attached first. */
SEC("tp_btf/sched_process_fork")
int BPF_PROG(tracectl_born, struct task_struct *parent, struct task_struct *child)
{
	struct wall_thread *thread;
	struct task_ids ids;
	__u64 now;

	if (!task_is_target(child, &ids))
		return 0;
	now = bpf_ktime_get_ns();
	thread = wall_adopt(child, now);
	if (thread)
		wall_begin_wait(thread, WALL_RUNNABLE, now);
	return 0;
}

/*
 * A sample stands for one period, unless the thread's samples have strayed from its time on the
 * CPU: by chance, or since the timer skips the periods in which a hypervisor had the CPU.
 */
__noinline __weak int weigh_sample(struct wall_thread *thread, __u64 now)
{
	__s64 period = wall.period_ns, owed;
	__u64 periods = 1;

	if (!thread || thread->since_ns)
		return 1;
	owed = thread->running_ns + (now - thread->arrived_ns);
	if (owed < (1 - RUNNING_SLACK) * period)
		periods = 0;
	else if (owed > (1 + RUNNING_SLACK) * period)
		periods = (__u64)owed / wall.period_ns - 1;
	thread->running_ns = owed - periods * period;
	thread->arrived_ns = now;
	return periods;
}

SEC("perf_event")
int tracectl_sample(struct bpf_perf_event_data *context)
{
	struct event_running event;
	struct task_ids ids;

	if (!current_is_target(&ids))
		return 0;
	event_begin(&event.header, MODE_SAMPLING, WALL_RUNNING, ids.tid, bpf_ktime_get_ns());
	event.periods = weigh_sample(wall_find(bpf_get_current_task_btf()), event.header.time_ns);
	if (event.periods)
		stack_emit(regs_are_user(&context->regs) ? NULL : context, &event, sizeof(event),
			   ids.pid);
	return 0;
}
