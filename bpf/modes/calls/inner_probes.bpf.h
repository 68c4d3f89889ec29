/*
 * The probes that lie within a function: USDT probes and system calls. Each is a call to the rest
 * of trace mode, but one that calls nothing, and that cannot be left except by its own end. So it
 * needs no pairing by stack position, and nests in whichever call is the innermost.
 */
#pragma once

#include "bpf/lib/probe.bpf.h"
#include "bpf/modes/calls/meter.bpf.h"
#include "bpf/modes/calls/pairing.bpf.h"

/* No return address is at an odd place, so this is never taken for a tail call. */
#define inner_position(sp) ((sp)-1)

const volatile bool with_system_calls;
const volatile __u32 command_pid; /* it is a copy of tracectl until its exec */

/* The cookies of those that are traced: native ones, and those of 32-bit code. */
union call_site system_call_sites[2][CALL_SYSTEM_CALLS];

/* NULL if the call is not to be timed. */
static __always_inline struct call_frame *inner_open(struct hit *hit, union call_site site,
						     enum traced_kind kind)
{
	struct call_frame *frame;

	if (!may_begin(hit))
		return NULL;
	frame = open_call(hit, site.function, 0);
	if (frame)
		frame->kind = kind;
	else
		count_untimed(hit, site.function);
	return frame;
}

static __always_inline void calls_instant(struct pt_regs *regs, __u64 cookie)
{
	union call_site site = { .cookie = cookie };
	struct call_context *thread;
	struct call_values *values;
	struct call_frame *frame;
	struct task_ids ids;

	if (!probe_hit_is_target(&ids))
		return;
	thread = hit_begin(ids, inner_position(PT_REGS_SP(regs)), site.flags, bpf_ktime_get_ns());
	if (thread && with_budget)
		meter_charge(cookie, ~PT_REGS_IP(regs), ids.tid, thread->hit.now);
	if (!thread || is_echo(&thread->last_instant, PT_REGS_IP(regs), site.generation))
		return;
	if (site.flags & CALL_SITE_SILENT && spans_mark(&thread->hit, site.function))
		return;
	frame = inner_open(&thread->hit, site, TRACED_INSTANT);
	if (!frame)
		return;
	values = frame_claim_values(frame, &thread->hit);
	if (values)
		regs_by_number(regs, values->registers);
	frame_follow_plan(&thread->hit);
	frame_finish(&thread->hit, CALL_END_RETURNED);
}
PROBE_PROGRAM(calls_instant)

static __always_inline bool is_in_system_call(const struct call_context *thread)
{
	const struct call_frame *frame =
		with_system_calls ? frame_follow(&thread->innermost) : NULL;

	return frame && frame->kind == TRACED_SYSTEM_CALL;
}

SEC("tp_btf/sys_enter")
int BPF_PROG(calls_system_enter, struct pt_regs *regs, unsigned long number)
{
	struct task_struct *task = bpf_get_current_task_btf();
	bool is_compat = task_in_compat_call(task);
	struct call_arguments *arguments;
	struct call_context *thread;
	struct call_values *values;
	struct call_frame *frame;
	union call_site site;
	struct task_ids ids;

	if (number >= CALL_SYSTEM_CALLS)
		return 0;
	site = system_call_sites[is_compat][number % CALL_SYSTEM_CALLS];
	if (!site.cookie || !current_is_target(&ids) ||
	    (ids.tid == command_pid && task->flags & PF_FORKNOEXEC && number != SYSCALL_EXECVE))
		return 0;
	thread = hit_begin(ids, inner_position(PT_REGS_SP(regs)), site.flags, bpf_ktime_get_ns());
	if (!thread)
		return 0;
	/* The kernel skips a program that it has preempted on the same CPU. */
	if (is_in_system_call(thread))
		frame_abandon(&thread->hit, CALL_END_UNSEEN);
	frame = inner_open(&thread->hit, site, TRACED_SYSTEM_CALL);
	thread->innermost = thread->hit.innermost;
	if (!frame)
		return 0;
	arguments = site.flags & CALL_SITE_ARGUMENTS ? arguments_at(thread->innermost.slot) : NULL;
	if (arguments)
		regs_system_call_arguments(regs, is_compat, arguments->value);
	values = frame_claim_values(frame, &thread->hit);
	if (values)
		regs_system_call_arguments(regs, is_compat, values->registers);
	if (site.flags & CALL_SITE_PLANNED)
		frame_follow_plan(&thread->hit);
	return 0;
}

SEC("tp_btf/sys_exit")
int BPF_PROG(calls_system_exit, struct pt_regs *regs, long result)
{
	__u64 kernel_ids = bpf_get_current_pid_tgid();
	struct call_context *thread = lane_get(kernel_ids >> 32, (__u32)kernel_ids, false);

	if (!thread || state == CALLS_OFF || !is_in_system_call(thread))
		return 0;
	/* The rest of the hit is as the entry left it. */
	thread->hit.now = bpf_ktime_get_ns();
	/* A return from a signal handler has no result, but the register that it has restored. */
	thread->hit.results[0] = regs_system_call(regs) < 0 ? 0 : result;
	frame_finish(&thread->hit, CALL_END_RETURNED);
	thread->innermost = thread->hit.innermost;
	return 0;
}
