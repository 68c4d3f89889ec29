/* Page faults, and jobs that hang. amdgpu has a tracepoint for neither. */
#pragma once

#include "bpf/modes/gpu/fence.bpf.h"

#define GC_HWIP 1
#define GC_12_1 (12 << 8 | 1) /* in the high half of a version */

struct hang {
	struct gpu_event event;
	struct dma_fence *fence;
};

/* The hang that each scheduler's timeout is dealing with, by the address of that work. */
struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, 256);
	__type(key, __u64);
	__type(value, struct hang);
} hangs SEC(".maps");

static __always_inline __u32 graphics_version(const char *device)
{
	__u32 version = 0, row_size;

	if (!bpf_core_enum_value_exists(enum amd_hw_ip_block_type, MAX_HWIP))
		return 0;
	row_size = (__u32)bpf_core_field_size(struct amdgpu_device, ip_versions) /
		   (__u32)bpf_core_enum_value(enum amd_hw_ip_block_type, MAX_HWIP);
	bpf_probe_read_kernel(&version, sizeof(version),
			      device + bpf_core_field_offset(struct amdgpu_device, ip_versions) +
				      GC_HWIP * row_size);
	return version;
}

/* The first argument counts the device's interrupt rings, up to that of the entry. */
SEC("raw_tp")
int BPF_PROG(gpu_interrupt, unsigned int ring, struct amdgpu_iv_entry *entry)
{
	__u32 client = BPF_CORE_READ(entry, client_id), source = BPF_CORE_READ(entry, src_id);
	__u64 offset = bpf_core_field_offset(struct amdgpu_device, irq.ih) +
		       (__u64)ring * bpf_core_type_size(struct amdgpu_ih_ring);
	const char *device = (char *)BPF_CORE_READ(entry, ih) - offset;
	bool is_12_1 = graphics_version(device) >> 16 == GC_12_1;
	struct gpu_event event;

	/* A fault that may be retried is handed on to a ring in software, and so comes twice. */
	if (!gpu_interrupt_is_fault(client, source, is_12_1) ||
	    offset == bpf_core_field_offset(struct amdgpu_device, irq.ih_soft))
		return 0;
	begin(&event, GPU_EVENT_FAULT, 0);
	event.fault.client = client;
	event.fault.source = source;
	event.fault.is_12_1 = is_12_1;
	event.fault.data[0] = BPF_CORE_READ(entry, src_data[0]);
	event.fault.data[1] = BPF_CORE_READ(entry, src_data[1]);
	event.vmid = BPF_CORE_READ(entry, vmid);
	event.pasid = BPF_CORE_READ(entry, pasid);
	ring_emit(&event, sizeof(event));
	return 0;
}

/* Any work is taken for a scheduler's timeout. If it is one, its oldest job points back at it. */
SEC("raw_tp")
int BPF_PROG(gpu_work_begin, char *work)
{
	struct drm_gpu_scheduler *scheduler =
		(void *)(work - bpf_core_field_offset(struct drm_gpu_scheduler, work_tdr));
	struct drm_sched_job *job = (void *)((char *)BPF_CORE_READ(scheduler, pending_list.next) -
					     bpf_core_field_offset(struct drm_sched_job, list));
	struct drm_sched_fence *fences;
	struct hang hang;

	if (BPF_CORE_READ(job, sched) != scheduler)
		return 0;
	fences = BPF_CORE_READ(job, s_fence);
	hang.fence = &fences->finished;
	begin(&hang.event, GPU_EVENT_HANG, 0);
	if (!name_job(&hang.event, job) || fence_is_signalled(hang.fence))
		return 0;
	hang.event.pasid = BPF_CORE_READ((struct amdgpu_job *)job, pasid);
	bpf_map_update_elem(&hangs, &work, &hang, BPF_ANY);
	ring_emit(&hang.event, sizeof(hang.event));
	return 0;
}

/* With recovery turned off, the job hangs on. */
SEC("raw_tp")
int BPF_PROG(gpu_work_end, char *work)
{
	struct hang *hang = bpf_map_lookup_elem(&hangs, &work);
	__u64 now;

	if (!hang)
		return 0;
	now = bpf_ktime_get_ns();
	hang->event.duration_ns = now - hang->event.header.time_ns;
	event_begin(&hang->event.header, MODE_GPU, GPU_EVENT_RESET, 0, now);
	if (!fence_is(hang->fence, hang->event.fence) || fence_is_signalled(hang->fence))
		ring_emit(&hang->event, sizeof(hang->event));
	bpf_map_delete_elem(&hangs, &work);
	return 0;
}
