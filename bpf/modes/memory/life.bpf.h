/* What the events of memory mode start with. */
#pragma once

#include "bpf/abi/events_memory.h"
#include "bpf/lib/ring.bpf.h"
#include "vmlinux/memory.h"

static __always_inline __u32 life_of(struct task_struct *task)
{
	__u32 start = BPF_CORE_READ(task, group_leader, start_time);
	__u32 execs = BPF_CORE_READ((struct task_struct___memory *)task, self_exec_id);

	return (start + execs) << 1 | 1;
}

static __always_inline void memory_event_begin(struct event_memory *event, __u8 kind,
					       struct task_struct *task, __u32 tid)
{
	event_begin(&event->header, MODE_MEMORY, kind, tid, bpf_ktime_get_ns());
	event->life = life_of(task);
}
