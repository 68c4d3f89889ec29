// SPDX-License-Identifier: MIT OR GPL-2.0
/* Takes the stack of a target that a signal is about to kill. */
#include "bpf/lib/target.bpf.h"
#include "bpf/unwind/stack.bpf.h"

#define SIGNAL_KILL 9
#define EXIT_CODE_SIGNAL 0x7f
/* SIGCHLD, SIGCONT, the four that stop, SIGURG and SIGWINCH. */
#define HARMLESS_BY_DEFAULT (0x7fULL << 17 | 1ULL << 28)

char LICENSE[] SEC("license") = "Dual MIT/GPL";

SEC("tp_btf/signal_deliver")
int BPF_PROG(tracectl_crash, int signal, void *info, struct k_sigaction *action)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct event_crash event = { .signal = signal };
	struct task_ids ids;

	/* The kernel ends threads with SIGKILL for an exit and an exec too; the exit code tells. */
	if (signal == SIGNAL_KILL)
		event.signal = BPF_CORE_READ(task, signal, group_exit_code) & EXIT_CODE_SIGNAL;
	else if (BPF_CORE_READ(action, sa.sa_handler) ||
		 (signal < 32 && HARMLESS_BY_DEFAULT >> signal & 1))
		return 0;
	if (!event.signal || !current_is_target(&ids))
		return 0;
	event_begin(&event.header, EVENT_MODE_CORE, CORE_CRASH, ids.tid, bpf_ktime_get_ns());
	stack_emit(NULL, &event, sizeof(event), ids.pid);
	return 0;
}
