/*
 * Targets' waits for fences. Only dma_fence_wait() has tracepoints. Sync objects and poll() put a
 * callback on the fence, which wakes the thread: so a thread that is woken while a fence runs its
 * callbacks was waiting for that fence, however it did so.
 */
#pragma once

#include "bpf/modes/gpu/fence.bpf.h"

#define MAX_MEMBERS 16 /* of a fence array */
/* The type and number of an ioctl, whose size has grown over time. */
#define IOCTL_NAME_MASK 0xffff
#define SYNCOBJ_WAIT ('d' << 8 | 0xc3)
#define SYNCOBJ_TIMELINE_WAIT ('d' << 8 | 0xca)

enum wait_kind {
	WAIT_ON_FENCE,
	WAIT_ON_SYNC_OBJECTS,
	WAIT_IN_POLL, /* no wait for the GPU, unless a fence ends it */
};

struct wait {
	struct gpu_event_fence fence;
	__u64 since_ns;
	__u32 tid;
	__u32 kind;
};

/* By the kernel's own number for the thread. */
struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, 16384);
	__type(key, __u32);
	__type(value, struct wait);
} waits SEC(".maps");

/* The last fence that each CPU has signalled since it switched tasks. */
struct signalling {
	struct dma_fence *fence;
	struct gpu_event_fence id;
};

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct signalling);
} signalling SEC(".maps");

static __always_inline void waits_note_signal(struct dma_fence *fence, struct gpu_event_fence id)
{
	struct signalling *last = bpf_map_lookup_elem(&signalling, &(__u32){ 0 });

	if (last)
		*last = (struct signalling){ fence, id };
}

/* A fence holds its lock while it runs its callbacks. */
static __always_inline bool fence_is_locked(struct dma_fence *fence)
{
	struct dma_fence___inline *newer = (void *)fence;
	const void *lock;
	__u8 is_held = 0;

	if (bpf_core_field_exists(fence->lock))
		lock = BPF_CORE_READ(fence, lock);
	else if (BPF_CORE_READ(fence, flags) >>
			 bpf_core_enum_value(enum dma_fence_flag_bits,
					     DMA_FENCE_FLAG_INLINE_LOCK_BIT) &
		 1)
		lock = &newer->extern_lock;
	else
		lock = BPF_CORE_READ(newer, extern_lock);
	bpf_probe_read_kernel(&is_held, sizeof(is_held), lock);
	return is_held;
}

/* A point on a timeline wraps a job's fence, and a merged sync file several: the last counts. */
static __always_inline struct dma_fence *fence_unwrap(struct dma_fence *fence)
{
	struct dma_fence *member = BPF_CORE_READ((struct dma_fence_chain *)fence, fence);
	struct dma_fence_array *array = (void *)fence;
	struct dma_fence **members;
	__u64 latest_ns = 0;
	__u32 count;

	if (fence_done_ns(fence))
		return fence;
	if (fence_done_ns(member))
		return member;
	count = BPF_CORE_READ(array, num_fences);
	members = BPF_CORE_READ(array, fences);
	for (__u32 i = 0; i < MAX_MEMBERS && i < count; i++) {
		__u64 done_ns;

		bpf_probe_read_kernel(&member, sizeof(member), &members[i]);
		done_ns = fence_done_ns(member);
		if (done_ns > latest_ns) {
			latest_ns = done_ns;
			fence = member;
		}
	}
	return fence;
}

static __always_inline void begin_wait(struct gpu_event *event, enum wait_kind kind, __u32 pid)
{
	struct wait wait = { event->fence, event->header.time_ns, event->header.tid, kind };

	bpf_map_update_elem(&waits, &(__u32){ bpf_get_current_pid_tgid() }, &wait, BPF_ANY);
	stack_emit(NULL, event, sizeof(*event), pid);
}

static __always_inline void end_wait(__u32 thread, bool is_on_fence)
{
	const struct wait *wait = bpf_map_lookup_elem(&waits, &thread);
	struct gpu_event event;

	if (!wait || (wait->kind == WAIT_ON_FENCE) != is_on_fence)
		return;
	if (wait->kind != WAIT_IN_POLL) {
		begin(&event, GPU_EVENT_WAIT_END, wait->tid);
		event.fence = wait->fence;
		ring_emit(&event, sizeof(event));
	}
	bpf_map_delete_elem(&waits, &thread);
}

SEC("raw_tp")
int BPF_PROG(gpu_wait_begin, struct dma_fence *fence)
{
	struct gpu_event event;
	__u32 pid = begin_by_current(&event, GPU_EVENT_WAIT_BEGIN);

	event.fence = fence_id(fence);
	if (pid && !fence_is_signalled(fence))
		begin_wait(&event, WAIT_ON_FENCE, pid);
	return 0;
}

SEC("raw_tp")
int BPF_PROG(gpu_wait_end, struct dma_fence *fence)
{
	end_wait(bpf_get_current_pid_tgid(), true);
	return 0;
}

SEC("raw_tp")
int BPF_PROG(gpu_switch, bool preempted, struct task_struct *prev, struct task_struct *next)
{
	struct task_struct *task = bpf_get_current_task_btf();
	const struct pt_regs *regs = task_regs(task);
	struct gpu_event event;
	__u32 request, pid;
	bool polls;

	waits_note_signal(NULL, (struct gpu_event_fence){ 0 });
	end_wait(BPF_CORE_READ(next, pid), false);
	if (preempted || task->flags & PF_KTHREAD ||
	    !(task_sched(task)->__state & TASK_INTERRUPTIBLE))
		return 0;
	request = regs_ioctl_request(regs) & IOCTL_NAME_MASK;
	polls = regs_are_polling(regs);
	if (!polls && request != SYNCOBJ_WAIT && request != SYNCOBJ_TIMELINE_WAIT)
		return 0;
	pid = begin_by_current(&event, polls ? GPU_EVENT_POLL : GPU_EVENT_WAIT_BEGIN);
	if (pid)
		begin_wait(&event, polls ? WAIT_IN_POLL : WAIT_ON_SYNC_OBJECTS, pid);
	return 0;
}

SEC("raw_tp")
int BPF_PROG(gpu_waking, struct task_struct *task)
{
	const struct signalling *last = bpf_map_lookup_elem(&signalling, &(__u32){ 0 });
	struct gpu_event event;
	struct wait *wait;

	if (!last || !last->fence)
		return 0;
	wait = bpf_map_lookup_elem(&waits, &(__u32){ BPF_CORE_READ(task, pid) });
	if (!wait || wait->kind == WAIT_ON_FENCE || !fence_is(last->fence, last->id) ||
	    !fence_is_locked(last->fence))
		return 0;
	begin(&event, GPU_EVENT_WAKE, wait->tid);
	event.fence = wait->fence = fence_id(fence_unwrap(last->fence));
	event.duration_ns = event.header.time_ns - wait->since_ns;
	event.flags = wait->kind == WAIT_IN_POLL ? GPU_POLLED : 0;
	wait->kind = WAIT_ON_SYNC_OBJECTS;
	ring_emit(&event, sizeof(event));
	return 0;
}
