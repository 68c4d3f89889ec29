// SPDX-License-Identifier: MIT OR GPL-2.0
/* The programs of trace mode: at a function's sites, at its return, and at the end of a thread. */
#include "vmlinux/calls.h"
#include "bpf/lib/probe.bpf.h"
#include "bpf/lib/target.bpf.h"
#include "bpf/modes/calls/inner_probes.bpf.h"
#include "bpf/modes/calls/meter.bpf.h"
#include "bpf/modes/calls/pairing.bpf.h"

#define GO_STACK_TOP 8 /* the offset of stack.hi in the runtime's struct g */

char LICENSE[] SEC("license") = "Dual MIT/GPL";

/* Go copies a stack to grow it, which keeps each frame's distance from the top. */
static __always_inline struct call_context *goroutine_lane(struct hit *hit, __u64 goroutine)
{
	__u64 top;

	if (bpf_probe_read_user(&top, sizeof(top), (const void *)(goroutine + GO_STACK_TOP)) != 0)
		return NULL;
	hit->goroutine = goroutine;
	hit->position -= top;
	return lane_get(hit->owner, goroutine, hit->flags & CALL_SITE_ENTRY);
}

/* Settles a conditional one. */
static __always_inline enum call_exit exit_taken(const struct pt_regs *regs, union call_site site)
{
	if (site.exit != CALL_EXIT_CONDITIONAL_JUMP && site.exit != CALL_EXIT_CONDITIONAL_RETURN)
		return site.exit;
	if (!regs_meet_condition(regs, site.condition))
		return CALL_EXIT_NONE;
	return site.exit == CALL_EXIT_CONDITIONAL_JUMP ? CALL_EXIT_JUMP : CALL_EXIT_RETURN;
}

/* Both are read first: the verifier allows no choice between two pointers into the context. */
static __always_inline __u64 position_at(const volatile struct pt_regs *regs, union call_site site)
{
	__u64 sp = PT_REGS_SP(regs), fp = PT_REGS_FP(regs);

	if (site.flags & CALL_SITE_AFTER_CALL)
		return return_slot(sp);
	return (site.flags & CALL_SITE_FROM_FRAME ? fp : sp) + site.words_above * sizeof(__u64);
}

static __always_inline void calls_site(struct pt_regs *regs, __u64 cookie)
{
	union call_site site = { .cookie = cookie };
	struct call_context *thread, *lane;
	struct task_ids ids;
	struct hit *hit;
	__u64 now;

	if (!probe_hit_is_target(&ids))
		return;
	now = bpf_ktime_get_ns();
	if (with_budget)
		meter_charge(cookie, PT_REGS_IP(regs), ids.tid, now);
	site.exit = exit_taken(regs, site);
	if (site.exit == CALL_EXIT_NONE && !(site.flags & CALL_SITE_ENTRY))
		return;
	lane = thread = hit_begin(ids, position_at(regs, site), site.flags, now);
	if (!thread || (site.flags & CALL_SITE_ENTRY &&
			is_echo(&thread->last_entry, PT_REGS_IP(regs), site.generation)))
		return;
	hit = &thread->hit;
	if (site.flags & (CALL_SITE_GO | CALL_SITE_ROAMS))
		lane_get(hit->owner, CALL_LANE_ROAMS, true);
	if (site.flags & CALL_SITE_GO)
		lane = goroutine_lane(hit, regs_goroutine(regs));
	if (!lane) {
		if (site.flags & CALL_SITE_ENTRY)
			count_untimed(hit, site.function);
		return;
	}

	hit->innermost = lane->innermost;
	hit->address = PT_REGS_IP(regs);
	note_results(hit, regs);
	if (site.flags & CALL_SITE_ENTRY)
		enter(regs, hit, thread, site.function);
	if (site.exit == CALL_EXIT_CATCH)
		land(hit);
	else if (site.exit != CALL_EXIT_NONE)
		leave(hit, site.exit == CALL_EXIT_RETURN ? CALL_END_RETURNED : CALL_END_JUMPED);
	lane->innermost = hit->innermost;
	if (hit->goroutine && !hit->innermost.start_ns)
		lane_remove(hit->owner, hit->goroutine);
}
PROBE_PROGRAM(calls_site)

/* For a hit that has no site of its own. */
static __always_inline struct call_context *plain_hit_begin(__u64 position)
{
	struct task_ids ids;

	return probe_hit_is_target(&ids) ? hit_begin(ids, position, 0, bpf_ktime_get_ns()) : NULL;
}

static __always_inline void calls_return(struct pt_regs *regs, __u64 cookie)
{
	struct call_context *thread = plain_hit_begin(return_slot(PT_REGS_SP(regs)));

	if (!thread)
		return;
	note_results(&thread->hit, regs);
	leave(&thread->hit, CALL_END_RETURNED);
	thread->innermost = thread->hit.innermost;
}
PROBE_PROGRAM(calls_return)

/* The kernel's own page of probe code counts too, a moment before it is known as such. */
static __always_inline bool has_code_pages(__u64 pages)
{
	struct mm_struct *mm = bpf_get_current_task_btf()->mm;
	__u64 mapped = ((struct mm_struct___calls *)mm)->exec_vm;

	return mapped == pages + 1 || (mapped == pages && !mm->uprobes_state.xol_area);
}

/*
 * A return probe that is granted call by call, for functions that are safe only as long as nothing
 * in the process can throw or switch stacks. The cookie is the size of the code that user space
 * found harmless. New code could do either before user space has heard of it, so from then on 1 is
 * returned, which leaves the return address alone. Runs after the call has been opened.
 */
SEC("uprobe")
int calls_guarded_session(struct pt_regs *regs)
{
	struct call_frame *frame;
	struct call_context *thread;

	if (bpf_get_func_ip(regs) != PT_REGS_IP(regs)) {
		calls_return(regs, 0);
		return 0;
	}
	/* A file-wide one keeps return probes from strangers, whose code nobody has examined. */
	if (bpf_get_attach_cookie(regs) == CALL_GUARD_ANY_TARGET)
		return !current_is_target(&(struct task_ids){ 0 });
	if (has_code_pages(bpf_get_attach_cookie(regs)))
		return 0;
	thread = plain_hit_begin(PT_REGS_SP(regs));
	if (!thread)
		return 1;
	frame = call_here(&thread->hit);
	if (frame)
		frame->unwatched = true;
	report_once(thread, thread->hit.tid, CALL_EVENT_NEW_CODE);
	return 1;
}

/* For measuring what a probe costs, and for a probe that is only there to be closed. */
static __always_inline void calls_empty(struct pt_regs *regs, __u64 cookie)
{
}
PROBE_PROGRAM(calls_empty)

static long abandon_step(__u32 index, struct hit **hit)
{
	frame_abandon(*hit, CALL_END_UNWOUND);
	return *hit && (*hit)->innermost.start_ns ? 0 : 1;
}

/* Ends the innermost call and all around it. */
__noinline __weak int abandon_lane(struct hit *hit)
{
	if (hit)
		bpf_loop(CALL_FRAMES, abandon_step, &hit, 0);
	return 0;
}

/* Goes by lanes where it can, so that callees still end before their callers. */
static long sweep_step(__u32 slot, struct hit **sweep)
{
	struct call_frame *frame = frame_at(slot);
	struct hit *hit = *sweep;
	struct call_context *lane;

	if (!frame || frame->owner != hit->owner || !frame->start_ns)
		return 0;
	lane = frame->goroutine ? lane_get(hit->owner, frame->goroutine, false) : NULL;
	if (lane) {
		hit->innermost = lane->innermost;
		lane_remove(hit->owner, frame->goroutine);
		abandon_lane(hit);
	}
	hit->innermost = (struct call_link){ frame->start_ns, slot };
	frame_abandon(hit, CALL_END_UNWOUND);
	return 0;
}

/*
 * Only an exec that has succeeded, and an exit, are still open by then: any other system call
 * returns before its thread dies.
 */
static __always_inline void end_system_call(struct hit *hit, __u64 exec_path)
{
	const struct call_frame *frame = frame_follow(&hit->innermost);
	struct call_values *values = frame ? values_at(frame->block) : NULL;

	if (values)
		values->exec_path = exec_path;
	hit->results[0] = 0;
	frame_abandon(hit, CALL_END_RETURNED);
}

/* Ends the calls of a thread that will not return from them; with `last`, those of its process. */
static __always_inline void end_thread(struct task_struct *task, __u32 thread_id, bool last,
				       __u64 exec_path)
{
	const struct capture_settings *set = settings_get();
	__u32 owner = task->tgid;
	bool roams = lane_get(owner, CALL_LANE_ROAMS, false);
	bool has_keys = span_count && last && !exec_path && lane_remove(owner, CALL_LANE_SPANS);
	struct call_context *thread = lane_get(owner, thread_id, (roams && last) || has_keys);
	struct hit *hit;

	if (!set || !thread)
		return;
	hit = &thread->hit;
	hit_fill(thread, owner, task_ids_in(set, task), PT_REGS_SP(task_regs(task)), 0,
		 bpf_ktime_get_ns());
	if (state != CALLS_OFF && is_in_system_call(thread))
		end_system_call(hit, exec_path);
	/* Another thread may yet resume a coroutine: end only what was on this stack. */
	if (state != CALLS_OFF && roams && !last)
		leave_dead_calls(hit);
	else if (state != CALLS_OFF)
		abandon_lane(hit);
	if (roams && last && lane_remove(owner, CALL_LANE_ROAMS) && state != CALLS_OFF)
		bpf_loop(CALL_FRAMES, sweep_step, &hit, 0);
	if (span_count && !exec_path && state != CALLS_OFF)
		spans_abandon(hit, has_keys);
	lane_remove(owner, thread_id);
}

SEC("tp_btf/sched_process_exit")
int BPF_PROG(tracectl_calls_exit, struct task_struct *task)
{
	end_thread(task, task->pid, task->signal->live.counter == 0, 0);
	return 0;
}

SEC("tp_btf/sched_process_exec")
int BPF_PROG(tracectl_calls_exec, struct task_struct *task, int old_thread_id,
	     struct linux_binprm *program)
{
	end_thread(task, old_thread_id, true, (__u64)BPF_CORE_READ(program, filename));
	return 0;
}
