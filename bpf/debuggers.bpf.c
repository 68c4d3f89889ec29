// SPDX-License-Identifier: MIT OR GPL-2.0
/* Tells of the processes that are under ptrace, whether or not they are targets. */
#include "vmlinux/debuggers.h"
#include "bpf/abi/events_probe.h"
#include "bpf/lib/target.bpf.h"
#include "vmlinux/sched.h"

char LICENSE[] SEC("license") = "Dual MIT/GPL";

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 4096);
} debugger_bell SEC(".maps");

/* By thread: its address space as of the last ring, so that each further stop need not ring. */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, 4096);
	__type(key, __u32);
	__type(value, __u64);
} announced SEC(".maps");

/* Changes with an exec, and when code is mapped or unmapped. */
static __always_inline __u64 code_version(struct task_struct *task)
{
	struct mm_struct___debuggers *mm = (void *)BPF_CORE_READ(task, mm);

	return BPF_CORE_READ(mm, start_stack) + BPF_CORE_READ(mm, exec_vm);
}

static __always_inline bool is_ptraced(struct task_struct *task)
{
	return BPF_CORE_READ((struct task_struct___debuggers *)task, ptrace);
}

static __always_inline void announce(struct task_struct *task)
{
	__u64 version, *known;
	__u32 tid = task->pid;

	if (!is_ptraced(task) || task->flags & PF_EXITING)
		return;
	version = code_version(task);
	known = bpf_map_lookup_elem(&announced, &tid);
	if (known && *known == version)
		return;
	bpf_map_update_elem(&announced, &tid, &version, BPF_ANY);
	bpf_ringbuf_output(&debugger_bell, &tid, sizeof(tid), 0);
}

/*
 * PTRACE_ATTACH sends its process a SIGSTOP, and a process that stops for its debugger sends that a
 * SIGCHLD. Unlike the tracepoint of the ptrace system call, this one slows no other system call.
 */
SEC("tp_btf/signal_generate")
int BPF_PROG(tracectl_stopped, int signal, void *info, struct task_struct *receiver)
{
	announce(receiver);
	announce(bpf_get_current_task_btf());
	return 0;
}

SEC("tp_btf/sched_process_exit")
int BPF_PROG(tracectl_forget, struct task_struct *task)
{
	__u32 tid = task->pid;

	if (is_ptraced(task))
		bpf_map_delete_elem(&announced, &tid);
	return 0;
}

SEC("iter/task")
int tracectl_debugged(struct bpf_iter__task *context)
{
	struct bpf_iter_meta___debuggers *meta =
		((struct bpf_iter__task___debuggers *)context)->meta;
	const struct capture_settings *set = settings_get();
	struct task_struct *task = context->task;
	struct debugged_thread thread = { 0 };
	struct task_ids ids;
	__u32 tid;

	if (!task || !set)
		return 0;
	tid = task->pid;
	if (!is_ptraced(task) || !task->mm) {
		bpf_map_delete_elem(&announced, &tid);
		return 0;
	}
	ids = task_ids_in(set, task);
	thread.pid = ids.pid;
	thread.tid = ids.tid;
	thread.code_version = code_version(task);
	thread.has_had_probes = mm_flags(BPF_CORE_READ(task, mm)) >> MMF_HAS_UPROBES & 1;
	bpf_seq_write(meta->seq, &thread, sizeof(thread));
	return 0;
}
