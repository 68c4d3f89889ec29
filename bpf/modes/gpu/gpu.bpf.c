// SPDX-License-Identifier: MIT OR GPL-2.0
/*
 * Follows amdgpu's jobs through the DRM scheduler. Every process's jobs are told of, since they
 * share the rings, but only a target's with a thread and a stack. The programs are bound to no
 * tracepoint here, because the names differ between kernels: see modes/gpu/tracepoints.c.
 */
#include "bpf/abi/events_gpu.h"
#include "bpf/lib/target.bpf.h"
#include "bpf/unwind/stack.bpf.h"
#include "vmlinux/amdgpu.h"

#define WATCHED_FENCES 16384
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

static __always_inline void begin(struct gpu_event *event, enum gpu_event_kind kind, __u32 tid)
{
	__builtin_memset(event, 0, sizeof(*event));
	event_begin(&event->header, MODE_GPU, kind, tid, bpf_ktime_get_ns());
}

/* For an event that the current task causes. Returns its pid if it is a target, or 0. */
static __always_inline __u32 begin_by_current(struct gpu_event *event, enum gpu_event_kind kind)
{
	struct task_ids ids;
	bool target = current_is_target(&ids);

	begin(event, kind, target ? ids.tid : 0);
	return target ? ids.pid : 0;
}

static __always_inline void emit_by_current(struct gpu_event *event, __u32 pid)
{
	if (pid)
		stack_emit(NULL, event, sizeof(*event), pid);
	else
		ring_emit(event, sizeof(*event));
}

static __always_inline struct gpu_event_fence fence_id(struct dma_fence *fence)
{
	return (struct gpu_event_fence){ BPF_CORE_READ(fence, context),
					 BPF_CORE_READ(fence, seqno) };
}

static __always_inline bool fence_is_signalled(struct dma_fence *fence)
{
	int bit = 0; /* where it was before kernels had these names in their BTF */

	if (bpf_core_enum_value_exists(enum dma_fence_flag_bits, DMA_FENCE_FLAG_SIGNALED_BIT))
		bit = bpf_core_enum_value(enum dma_fence_flag_bits, DMA_FENCE_FLAG_SIGNALED_BIT);
	return BPF_CORE_READ(fence, flags) >> bit & 1;
}

static __always_inline void watch(const struct gpu_event_fence *fence)
{
	__u8 nothing = 0;

	bpf_map_update_elem(&watched, fence, &nothing, BPF_NOEXIST);
}

/* False for a ring of another driver, which may use the same scheduler. */
static __always_inline bool name_ring(struct gpu_event *event, struct drm_gpu_scheduler *scheduler)
{
	struct device *device = BPF_CORE_READ(scheduler, dev);
	char driver[8] = "";

	bpf_probe_read_kernel_str(driver, sizeof(driver), BPF_CORE_READ(device, driver, name));
	if (bpf_strncmp(driver, sizeof(driver), "amdgpu") != 0)
		return false;
	bpf_probe_read_kernel_str(event->device, sizeof(event->device),
				  BPF_CORE_READ(device, kobj.name));
	bpf_probe_read_kernel_str(event->ring, sizeof(event->ring), BPF_CORE_READ(scheduler, name));
	return true;
}

static __always_inline bool name_job(struct gpu_event *event, struct drm_sched_job *job)
{
	struct drm_sched_fence *fences = BPF_CORE_READ(job, s_fence);

	event->fence = fence_id(&fences->finished);
	return name_ring(event, BPF_CORE_READ(job, sched));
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
	event.signalled = fence_is_signalled((struct dma_fence *)fence);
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

SEC("raw_tp")
int BPF_PROG(gpu_done, struct drm_sched_fence *fences)
{
	struct gpu_event event;

	begin(&event, GPU_EVENT_DONE, 0);
	if (!name_ring(&event, BPF_CORE_READ(fences, sched)))
		return 0;
	event.fence = fence_id(&fences->finished);
	/* The fence's signal, which comes next, would say nothing new. */
	bpf_map_delete_elem(&watched, &event.fence);
	ring_emit(&event, sizeof(event));
	return 0;
}

SEC("raw_tp")
int BPF_PROG(gpu_signal, struct dma_fence *fence)
{
	struct gpu_event_fence id = fence_id(fence);
	struct gpu_event event;

	if (!bpf_map_lookup_elem(&watched, &id))
		return 0;
	bpf_map_delete_elem(&watched, &id);
	begin(&event, GPU_EVENT_SIGNAL, 0);
	event.fence = id;
	ring_emit(&event, sizeof(event));
	return 0;
}

SEC("raw_tp")
int BPF_PROG(gpu_wait_begin, struct dma_fence *fence)
{
	struct gpu_event event;
	__u32 pid = begin_by_current(&event, GPU_EVENT_WAIT_BEGIN);

	event.fence = fence_id(fence);
	if (pid)
		stack_emit(NULL, &event, sizeof(event), pid);
	return 0;
}

SEC("raw_tp")
int BPF_PROG(gpu_wait_end, struct dma_fence *fence)
{
	struct gpu_event event;
	__u32 pid = begin_by_current(&event, GPU_EVENT_WAIT_END);

	event.fence = fence_id(fence);
	if (pid)
		ring_emit(&event, sizeof(event));
	return 0;
}

SEC("raw_tp")
int BPF_PROG(gpu_move, struct amdgpu_bo *buffer, __u32 to, __u32 from)
{
	struct gpu_event event;
	__u32 pid = begin_by_current(&event, GPU_EVENT_MOVE);

	event.move.size = BPF_CORE_READ(buffer, tbo.base.size);
	event.move.from = from;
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

SEC("raw_tp")
int BPF_PROG(gpu_interrupt, unsigned int handler, struct amdgpu_iv_entry *entry)
{
	__u32 client = BPF_CORE_READ(entry, client_id);
	struct gpu_event event;

	if (!gpu_interrupt_is_fault(client, BPF_CORE_READ(entry, src_id)))
		return 0;
	begin(&event, GPU_EVENT_FAULT, 0);
	event.fault.client = client;
	event.fault.data[0] = BPF_CORE_READ(entry, src_data[0]);
	event.fault.data[1] = BPF_CORE_READ(entry, src_data[1]);
	event.vmid = BPF_CORE_READ(entry, vmid);
	event.pasid = BPF_CORE_READ(entry, pasid);
	ring_emit(&event, sizeof(event));
	return 0;
}
