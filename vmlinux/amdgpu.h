/*
 * The fields that GPU mode reads of fences, the DRM scheduler and amdgpu. As in core.h, order and
 * gaps mean nothing. Most of these types are in modules' BTF.
 */
#pragma once

#include "vmlinux/core.h"

enum dma_fence_flag_bits {
	DMA_FENCE_FLAG_SIGNALED_BIT,
};

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct kobject {
	const char *name;
};

struct device_driver {
	const char *name;
};

struct device {
	struct kobject kobj;
	struct device_driver *driver;
};

struct xarray {
	void *xa_head;
};

struct xa_node {
	unsigned char shift, count;
	void *slots[1];
};

struct dma_fence {
	__u64 context, seqno;
	unsigned long flags;
};

struct drm_gpu_scheduler {
	const char *name;
	struct device *dev;
};

struct drm_sched_fence {
	struct dma_fence finished;
	struct drm_gpu_scheduler *sched;
};

struct drm_sched_job {
	struct drm_gpu_scheduler *sched;
	struct drm_sched_fence *s_fence;
	struct xarray dependencies;
};

/* It starts with its struct drm_sched_job. */
struct amdgpu_job {
	unsigned int pasid;
};

struct amdgpu_ring {
	struct drm_gpu_scheduler sched;
};

struct drm_gem_object {
	unsigned long size;
};

struct ttm_buffer_object {
	struct drm_gem_object base;
};

struct amdgpu_bo {
	struct ttm_buffer_object tbo;
};

struct amdgpu_iv_entry {
	unsigned int client_id, src_id, vmid, pasid;
	unsigned int src_data[2];
};

#pragma clang attribute pop
