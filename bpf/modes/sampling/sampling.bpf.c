// SPDX-License-Identifier: MIT OR GPL-2.0
/* Takes the stack of a target that a timer interrupts. */
#define STACK_SCRATCH_SLOTS 1

#include "bpf/abi/events_wall.h"
#include "bpf/lib/target.bpf.h"
#include "bpf/modes/sampling/timer.bpf.h"
#include "bpf/unwind/stack.bpf.h"

char LICENSE[] SEC("license") = "Dual MIT/GPL";

SEC("perf_event")
int tracectl_sample(struct bpf_perf_event_data *context)
{
	struct event_header event;
	struct task_ids ids;

	if (!current_is_target(&ids) || !timer_is_due(context))
		return 0;
	event_begin(&event, MODE_SAMPLING, SAMPLE_BY_CPU_CLOCK, ids.tid, bpf_ktime_get_ns());
	stack_emit(regs_are_user(&context->regs) ? NULL : context, &event, sizeof(event), ids.pid);
	return 0;
}
