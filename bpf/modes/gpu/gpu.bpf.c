// SPDX-License-Identifier: MIT OR GPL-2.0
/*
 * Follows amdgpu's jobs through the DRM scheduler. Every process's jobs are told of, since they
 * share the rings, but only a target's with a thread and a stack. The programs are bound to no
 * tracepoint here, because the names differ between kernels: see modes/gpu/tracepoints.c.
 */
#include "bpf/modes/gpu/faults.bpf.h"
#include "bpf/modes/gpu/fence.bpf.h"
#include "bpf/modes/gpu/waits.bpf.h"

#define WATCHED_FENCES 16384
#define TTM_PL_SYSTEM 0
#define XA_TAG_MASK 3
#define XA_TAG_NODE 2
#define XA_NODE_SLOTS 64

char LICENSE[] SEC("license") = "Dual MIT/GPL";

/* The fences whose signal we want. The kernel signals several others for each job. */
struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, WATCHED_FENCES);
	__type(key, struct gpu_event_fence);
	__type(value, __u8);
} watched SEC(".maps");

/* Set unless the kernel tells of every dependency by itself, as it does from 6.17. */
bool list_dependencies;

static __always_inline void watch(const struct gpu_event_fence *fence)
{
	__u8 nothing = 0;

	bpf_map_update_elem(&watched, fence, &nothing, BPF_NOEXIST);
}

/* Global, so that the verifier goes through it once; and so its arguments are plain numbers. */
__noinline __weak int emit_dependency(__u64 job, __u64 fence)
{
	struct gpu_event event;

	begin(&event, GPU_EVENT_DEPENDENCY, 0);
	if (!name_job(&event, (struct drm_sched_job *)job))
		return 0;
	event.on = fence_id((struct dma_fence *)fence);
	/* In this order, a signal that comes in between is not missed. */
	watch(&event.on);
	event.flags = fence_is_signalled((struct dma_fence *)fence) ? GPU_SIGNALLED : 0;
	ring_emit(&event, sizeof(event));
	return 0;
}

/*
 * An older kernel tells of a dependency only if it is still outstanding when the job is next in
 * line, so we read the job's own list. An xarray holds one entry in its head, and 64 in one node.
 */
static __always_inline void emit_dependencies(struct drm_sched_job *job)
{
	__u64 head = (__u64)BPF_CORE_READ(job, dependencies.xa_head), fence;
	struct xa_node *node = (struct xa_node *)(head - XA_TAG_NODE);
	__u32 count;

	if ((head & XA_TAG_MASK) != XA_TAG_NODE) {
		if (head)
			emit_dependency((__u64)job, head);
		return;
	}
	count = BPF_CORE_READ(node, shift) ? 0 : BPF_CORE_READ(node, count);
	for (__u32 i = 0; i < XA_NODE_SLOTS && i < count; i++) {
		bpf_probe_read_kernel(&fence, sizeof(fence),
				      (char *)node + bpf_core_field_offset(struct xa_node, slots) +
					      i * sizeof(fence));
		if (fence && !(fence & XA_TAG_MASK))
			emit_dependency((__u64)job, fence);
	}
}

SEC("raw_tp")
int BPF_PROG(gpu_submit, struct drm_sched_job *job)
{
	struct gpu_event event;
	__u32 pid = begin_by_current(&event, GPU_EVENT_SUBMIT);

	if (!name_job(&event, job))
		return 0;
	/* A job that is cancelled never reaches its ring, but its fence does signal. */
	watch(&event.fence);
	emit_by_current(&event, pid);
	if (list_dependencies)
		emit_dependencies(job);
	return 0;
}

SEC("raw_tp")
int BPF_PROG(gpu_dependency, struct drm_sched_job *job, struct dma_fence *fence)
{
	emit_dependency((__u64)job, (__u64)fence);
	return 0;
}

SEC("raw_tp")
int BPF_PROG(gpu_run, struct drm_sched_job *job)
{
	struct gpu_event event;

	begin(&event, GPU_EVENT_RUN, 0);
	if (!name_job(&event, job))
		return 0;
	event.pasid = BPF_CORE_READ((struct amdgpu_job *)job, pasid);
	ring_emit(&event, sizeof(event));
	return 0;
}

/* A user-mode queue tells the kernel only that it wants a fence for its work so far. */
SEC("raw_tp")
int BPF_PROG(gpu_user_submit, struct device *device, struct amdgpu_usermode_queue *queue,
	     struct dma_fence *fence)
{
	struct gpu_event event;
	__u32 pid = begin_by_current(&event, GPU_EVENT_SUBMIT);
	__u64 doorbell = 0;

	if (bpf_core_field_exists(queue->doorbell_index))
		doorbell = BPF_CORE_READ(queue, doorbell_index);
	bpf_probe_read_kernel_str(event.device, sizeof(event.device),
				  BPF_CORE_READ(device, kobj.name));
	event.doorbell = doorbell;
	event.flags = GPU_USER_QUEUE;
	event.fence = fence_id(fence);
	watch(&event.fence);
	emit_by_current(&event, pid);
	return 0;
}

/* A reset stops the scheduler, and then ends the jobs that were on the hardware. */
static __always_inline bool is_stopped(struct drm_gpu_scheduler *scheduler)
{
	if (bpf_core_field_exists(scheduler->pause_submit))
		return BPF_CORE_READ(scheduler, pause_submit);
	return (__u64)BPF_CORE_READ(scheduler, thread) != bpf_get_current_task();
}

SEC("raw_tp")
int BPF_PROG(gpu_done, struct drm_sched_fence *fences)
{
	struct drm_gpu_scheduler *scheduler = BPF_CORE_READ(fences, sched);
	struct dma_fence *hardware = BPF_CORE_READ(fences, parent), *finished = &fences->finished;
	struct gpu_event event;

	begin(&event, GPU_EVENT_DONE, 0);
	if (!name_ring(&event, scheduler))
		return 0;
	event.fence = fence_id(finished);
	event.error = BPF_CORE_READ(finished, error) ?: BPF_CORE_READ(hardware, error);
	event.flags = hardware || is_stopped(scheduler) ? 0 : GPU_SKIPPED;
	/* The fence's signal comes next, and is news only if it brings an error. */
	bpf_map_delete_elem(&watched, &event.fence);
	bpf_map_update_elem(&done_jobs, &finished,
			    &(struct done_job){ event.fence, event.header.time_ns }, BPF_ANY);
	ring_emit(&event, sizeof(event));
	return 0;
}

SEC("raw_tp")
int BPF_PROG(gpu_signal, struct dma_fence *fence)
{
	struct gpu_event_fence id = fence_id(fence);
	int error = BPF_CORE_READ(fence, error);
	struct gpu_event event;

	waits_note_signal(fence, id);
	if (bpf_map_lookup_elem(&watched, &id))
		bpf_map_delete_elem(&watched, &id);
	else if (!error || !fence_done_ns(fence))
		return 0;
	begin(&event, GPU_EVENT_SIGNAL, 0);
	event.fence = id;
	event.error = error;
	ring_emit(&event, sizeof(event));
	return 0;
}

SEC("raw_tp")
int BPF_PROG(gpu_move, struct amdgpu_bo *buffer, __u32 to, __u32 from)
{
	struct gpu_event event;
	__u32 pid = begin_by_current(&event, GPU_EVENT_MOVE);

	event.move.size = BPF_CORE_READ(buffer, tbo.base.size);
	/* Older kernels make each buffer in system memory, with no pages. */
	event.move.from = from == TTM_PL_SYSTEM && !BPF_CORE_READ(buffer, tbo.ttm) ? -1 : from;
	event.move.to = to;
	emit_by_current(&event, pid);
	return 0;
}

SEC("raw_tp")
int BPF_PROG(gpu_flush, struct amdgpu_ring *ring, unsigned int vmid)
{
	struct gpu_event event;

	begin(&event, GPU_EVENT_FLUSH, 0);
	name_ring(&event, &ring->sched);
	event.vmid = vmid;
	ring_emit(&event, sizeof(event));
	return 0;
}
