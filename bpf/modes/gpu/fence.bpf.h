/* What the programs of gpu.bpf.c share: starting an event, and reading fences and rings. */
#pragma once

#include "bpf/abi/events_gpu.h"
#include "bpf/lib/target.bpf.h"
#include "bpf/unwind/stack.bpf.h"
#include "vmlinux/amdgpu.h"

struct done_job {
	struct gpu_event_fence fence;
	__u64 time_ns;
};

/* The jobs that were done last, by their fences' addresses. */
struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, 4096);
	__type(key, __u64);
	__type(value, struct done_job);
} done_jobs SEC(".maps");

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

static __always_inline bool fence_is(struct dma_fence *fence, struct gpu_event_fence id)
{
	return BPF_CORE_READ(fence, context) == id.context &&
	       BPF_CORE_READ(fence, seqno) == id.seqno;
}

static __always_inline bool fence_is_signalled(struct dma_fence *fence)
{
	int bit = 0; /* where it was before kernels had these names in their BTF */

	if (bpf_core_enum_value_exists(enum dma_fence_flag_bits, DMA_FENCE_FLAG_SIGNALED_BIT))
		bit = bpf_core_enum_value(enum dma_fence_flag_bits, DMA_FENCE_FLAG_SIGNALED_BIT);
	return BPF_CORE_READ(fence, flags) >> bit & 1;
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

/* When the job with this fence was done, if that was lately; or 0. It may be any address. */
static __always_inline __u64 fence_done_ns(struct dma_fence *fence)
{
	const struct done_job *job = bpf_map_lookup_elem(&done_jobs, &fence);

	return job && fence_is(fence, job->fence) ? job->time_ns : 0;
}
