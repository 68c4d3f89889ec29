// SPDX-License-Identifier: MIT OR GPL-2.0
/*
 * Sampling by the wall clock. A switch only notes the time. When a thread comes back to a CPU, its
 * time away is known, and so is whether a sample period has ended meanwhile; only then is its stack
 * taken, which is still the one that it waited with. Waits that have yet to end are for
 * sleepers.bpf.c.
 *
 * The same record gives the wait's exact times and its cause. For `explain`, waits that are no
 * samples get one too, the longest first, as far as the CPU's rations go.
 */
#define STACK_SCRATCH_SLOTS 1

#include "bpf/modes/sampling/timer.bpf.h"
#include "bpf/modes/sampling/wakeups.bpf.h"
#include "bpf/unwind/stack.bpf.h"

#define MAX_SHIFT 16
#define SHORTEST_NS 1000
#define SHIPPING_COST 4 /* of a stack's memory, in stacks of addresses */
/* How far a thread's samples may stray from its time on the CPU, in periods. */
#define RUNNING_SLACK 2

char LICENSE[] SEC("license") = "Dual MIT/GPL";

/* Keeps what a CPU does in each window to a budget, by halving it `shift` times. */
struct ration {
	__u64 window_ns;
	__u32 shift;
	__u32 taken; /* in this window */
};

struct wall_cpu {
	/* A record that lacks only the user's stack. */
	struct event_wait event;
	struct event_stack stack;
	__u64 kernel[STACK_MAX_KERNEL];

	__u64 pc, sp;
	__u32 pid;    /* 0: no record is pending */
	__u32 ration; /* that pays for it */

	struct ration rations[RATION_COUNT];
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
 * A waker's stack is taken in the same way, so that the walk holds none of the scheduler's locks.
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

/* Any other record that is lost leaves a gap between its thread's reports, which readers see. */
static __always_inline void count_loss(const struct event_wait *event)
{
	if (event->periods.blocked || event->periods.runnable)
		ring_count_lost(MODE_SAMPLING);
}

/* Sends the pending record as it is. */
static __always_inline void give_up_user_stack(struct wall_cpu *cpu)
{
	__u64 count = cpu->stack.kernel_count;

	barrier_var(count);
	cpu->pid = 0;
	if (count <= STACK_MAX_KERNEL &&
	    !ring_try_emit(cpu, sizeof(cpu->event) + sizeof(cpu->stack) + count * sizeof(__u64)))
		count_loss(&cpu->event);
}

/* Has the CPU's record sent with the stack of `task`, which is or is about to be the current one.
 */
static __always_inline void ask_for_user_stack(void *context, struct wall_cpu *cpu,
					       struct task_struct *task, __u32 pid,
					       enum wall_ration ration)
{
	const struct pt_regs *registers = task_regs(task);

	cpu->stack.end = STACK_BUSY;
	cpu->pc = PT_REGS_IP(registers);
	cpu->sp = PT_REGS_SP(registers);
	cpu->ration = ration;
	cpu->pid = pid;
	if (bpf_perf_event_output(context, &doorbells, BPF_F_CURRENT_CPU, cpu, sizeof(__u32)))
		give_up_user_stack(cpu);
}

__noinline __weak int ration_renew(struct ration *ration, __u32 budget, __u64 now)
{
	__u64 windows;

	if (!ration)
		return 0;
	windows = (now - ration->window_ns) / WALL_WINDOW_NS;
	if (!windows)
		ration->shift += ration->shift < MAX_SHIFT;
	else if (ration->taken < budget / 2)
		ration->shift -= windows < ration->shift ? windows : ration->shift;
	ration->window_ns = now;
	ration->taken = 0;
	return 0;
}

static __always_inline void ration_adjust(struct ration *ration, __u32 budget, __u64 now)
{
	if (ration->taken >= budget || now - ration->window_ns >= WALL_WINDOW_NS)
		ration_renew(ration, budget, now);
}

/* Whether a wait of that length is worth it. Those that are not get twice as long at each shift. */
static __always_inline bool admits(struct wall_cpu *cpu, const enum wall_ration which,
				   __u64 length_ns, __u64 now)
{
	struct ration *ration = &cpu->rations[which];

	if (!wall.budgets[which])
		return false;
	ration_adjust(ration, wall.budgets[which], now);
	if ((ration->shift && length_ns >> ration->shift < SHORTEST_NS) || !ring_has_room())
		return false;
	ration->taken++;
	return true;
}

/* Of the thread's periods, every 2^shift-th stands for that many, and the others for none. */
static __always_inline __u64 thin(struct wall_thread *thread, __u64 periods, __u32 shift)
{
	__u64 before = thread->phase;

	thread->phase += periods;
	return (((before + periods) >> shift) - (before >> shift)) << shift;
}

/* For a wait that ends at `now`: the periods that ended in it. Notes what is left of the next. */
static __always_inline struct wall_periods wall_end_periods(struct wall_thread *thread, __u64 now)
{
	struct wall_periods periods = wall_count_periods(thread->due_ns, thread->woken_ns, now);

	thread->left_ns =
		thread->due_ns + (periods.blocked + periods.runnable) * wall.period_ns - now;
	return periods;
}

/* Returns whether the wait is a sample. `periods` are those that it stands for, in each state. */
static __always_inline bool choose_sample(struct wall_cpu *cpu, struct wall_thread *thread,
					  __u64 now, struct wall_periods *periods)
{
	struct ration *ration = &cpu->rations[RATION_SAMPLES];

	*periods = wall_end_periods(thread, now);
	if (thread->announced_ns == thread->since_ns)
		return true;
	if (now < thread->due_ns)
		return false;
	ration_adjust(ration, wall.budgets[RATION_SAMPLES], now);
	periods->blocked = thin(thread, periods->blocked, ration->shift);
	periods->runnable = thin(thread, periods->runnable, ration->shift);
	if (!periods->blocked && !periods->runnable)
		return false;
	ration->taken++;
	return true;
}

/* False if the wait gets no record. */
static __always_inline bool report_wait(void *context, struct wall_cpu *cpu,
					struct task_struct *task, struct wall_thread *thread,
					__u64 now)
{
	bool is_birth = thread->wakeup.cause == WAIT_BORN, is_sample, has_stack;
	__u64 length_ns = now - thread->since_ns;
	struct event_wait *event = &cpu->event;
	struct wall_periods periods;
	struct task_ids ids;

	is_sample = choose_sample(cpu, thread, now, &periods);
	if (now < thread->due_ns && !wall.keeps_short_waits && !is_birth && !is_sample)
		return false;
	has_stack = is_sample || (!is_birth && admits(cpu, RATION_STACKS, length_ns, now));
	if (!has_stack && !is_birth && !admits(cpu, RATION_EDGES, length_ns, now))
		return false;
	if (!task_is_target(task, &ids))
		return false;

	wall_describe(event, task, thread, now);
	event->periods = periods;
	thread->tid = ids.tid;
	event_begin(&event->header, MODE_SAMPLING, WALL_WAIT_ENDED, ids.tid, now);
	if (!has_stack)
		return ring_try_emit(event, sizeof(*event));
	/* The kernel's frames cost more than all the rest, and the cause tells what they would. */
	cpu->stack.kernel_count = is_sample ? wall_kernel_stack(task, cpu->kernel) : 0;
	ask_for_user_stack(context, cpu, task, ids.pid, is_sample ? RATION_SAMPLES : RATION_STACKS);
	return true;
}

/*
 * Some kernels do not show every switch. This thread is leaving a CPU that it was not seen to get,
 * so its wait has no stack any more, and the scheduler's own account must say when it ended.
 */
static __always_inline void report_missed_arrival(struct wall_cpu *cpu, struct task_struct *task,
						  struct wall_thread *thread, __u64 now)
{
	__u64 ran_ns = BPF_CORE_READ(task_sched(task), se.sum_exec_runtime) -
		       BPF_CORE_READ(task_sched(task), se.prev_sum_exec_runtime);
	__u64 most_ns = now - (thread->woken_ns ?: thread->since_ns);
	__u64 late_ns = ran_ns < most_ns ? ran_ns : most_ns;
	struct event_wait *event = &cpu->event;
	struct task_ids ids;

	thread->arrived_ns = now - late_ns;
	wall_describe(event, task, thread, thread->arrived_ns);
	event->periods = wall_end_periods(thread, thread->arrived_ns);
	event->futex = event->flags = 0;
	event->late_ns = late_ns;
	event_begin(&event->header, MODE_SAMPLING, WALL_WAIT_ENDED, thread->tid, now);
	if ((task_is_target(task, &ids) || task->flags & PF_EXITING) &&
	    !ring_try_emit(event, sizeof(*event)))
		count_loss(event);
	thread->told_ns = thread->arrived_ns;
	thread->skipped_ns = 0;
}

/* Accounts for the thread's time since its last record. */
static __always_inline void report_death(struct wall_cpu *cpu, const struct wall_thread *thread,
					 __u64 now)
{
	cpu->event = (struct event_wait){ .since_ns = now,
					  .woken_ns = now,
					  .told_ns = thread->told_ns,
					  .skipped_ns = thread->skipped_ns,
					  .state = WALL_SLEEPING,
					  .wakeup.cause = WAIT_DIED };
	event_begin(&cpu->event.header, MODE_SAMPLING, WALL_WAIT_ENDED, thread->tid, now);
	ring_try_emit(&cpu->event, sizeof(cpu->event));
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
	interrupts_forget();
	if (!leaving) {
		barrier(); /* or clang ors the two pointers, which the verifier forbids */
		if (!arriving)
			return 0;
	}
	now = bpf_ktime_get_ns();
	if (leaving) {
		/* Not the tracepoint's own state: a waker may have got in since that was read. */
		__u32 state = preempted ? TASK_RUNNING : task_sched(prev)->__state;

		if (leaving->since_ns)
			report_missed_arrival(cpu, prev, leaving, now);
		leaving->running_ns += now - leaving->arrived_ns;
		wall_begin_wait(leaving, wall_state_of(prev, state), now);
		if (state & TASK_DEAD)
			report_death(cpu, leaving, now);
	}
	if (!arriving)
		return 0;
	/* If it was not seen to leave, its time since its last record stays unknown. */
	if (!arriving->since_ns || report_wait(ctx, cpu, next, arriving, now)) {
		arriving->told_ns = now;
		arriving->skipped_ns = 0;
	} else {
		arriving->skipped_ns += now - arriving->since_ns;
	}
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
		cpu->rations[cpu->ration % RATION_COUNT].taken +=
			ring_has_room() ? SHIPPING_COST : wall.budgets[RATION_SAMPLES] / 4;
	if (!stack_submit(scratch, sizeof(cpu->event)))
		count_loss(&cpu->event);
	return 0;
}

/* The current task is waking that thread. */
static __always_inline void report_waker(void *context, struct wall_cpu *cpu,
					 const struct wall_thread *thread)
{
	__u64 now = thread->woken_ns;
	struct task_ids ids;

	if (cpu->pid || !admits(cpu, RATION_WAKERS, now - thread->since_ns, now) ||
	    !current_is_target(&ids))
		return;
	cpu->event = (struct event_wait){ .woken = thread->tid };
	event_begin(&cpu->event.header, MODE_SAMPLING, WALL_WAKING, ids.tid, now);
	cpu->stack.kernel_count = 0;
	ask_for_user_stack(context, cpu, bpf_get_current_task_btf(), ids.pid, RATION_WAKERS);
}

SEC("tp_btf/sched_waking")
int BPF_PROG(tracectl_waking, struct task_struct *task)
{
	struct wall_thread *thread = wall_find(task);
	struct wall_cpu *cpu;
	__u64 now;

	if (!thread || !thread->since_ns || thread->woken_ns)
		return 0;
	now = thread->woken_ns = bpf_ktime_get_ns();
	/* One that is not due yet may still get a record, for its wait for a CPU. */
	wakeup_describe(ctx, thread);
	if (thread->wakeup.cause == WAIT_FUTEX)
		thread->wakeup.queued_ns = futex_note_wakeup(task, thread->since_ns, now);
	cpu = this_cpu();
	if (cpu && thread->wakeup.waker && thread->wakeup.cause != WAIT_EXIT &&
	    (now >= thread->due_ns || wall.keeps_short_waits))
		report_waker(ctx, cpu, thread);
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
	thread = wall_adopt(child, ids.tid, now);
	if (!thread)
		return 0;
	wall_begin_wait(thread, WALL_RUNNABLE, now);
	thread->wakeup.cause = WAIT_BORN;
	wakeup_name_current(&thread->wakeup);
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

	if (!current_is_target(&ids) || !timer_is_due(context))
		return 0;
	event_begin(&event.header, MODE_SAMPLING, WALL_RUNNING, ids.tid, bpf_ktime_get_ns());
	event.periods = weigh_sample(wall_find(bpf_get_current_task_btf()), event.header.time_ns);
	if (event.periods)
		stack_emit(regs_are_user(&context->regs) ? NULL : context, &event, sizeof(event),
			   ids.pid);
	return 0;
}
