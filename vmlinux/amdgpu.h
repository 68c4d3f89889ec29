/*
 * The fields that GPU mode reads of fences, the DRM scheduler and amdgpu. As in core.h, order and
 * gaps mean nothing. Most of these types are in modules' BTF.
 */
#pragma once

#include "vmlinux/sched.h"

enum dma_fence_flag_bits {
	DMA_FENCE_FLAG_SIGNALED_BIT,
	DMA_FENCE_FLAG_INLINE_LOCK_BIT,
};

enum amd_hw_ip_block_type {
	MAX_HWIP,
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
	int error;
	void *lock;
};

/* In newer kernels a fence may have its lock in place of this pointer. */
struct dma_fence___inline {
	void *extern_lock;
};

struct dma_fence_chain {
	struct dma_fence *fence;
};

struct dma_fence_array {
	unsigned int num_fences;
	struct dma_fence **fences;
};

struct delayed_work {
	int cpu;
};

struct drm_gpu_scheduler {
	struct delayed_work work_tdr;
	struct list_head pending_list;
	struct task_struct *thread; /* before 6.8 */
	bool pause_submit;	    /* from 6.8 */
	const char *name;
	struct device *dev;
};

struct drm_sched_fence {
	struct dma_fence finished;
	struct dma_fence *parent;
	struct drm_gpu_scheduler *sched;
};

struct drm_sched_job {
	struct drm_gpu_scheduler *sched;
	struct drm_sched_fence *s_fence;
	struct xarray dependencies;
	struct list_head list;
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
	void *ttm;
};

struct amdgpu_bo {
	struct ttm_buffer_object tbo;
};

struct amdgpu_usermode_queue {
	__u64 doorbell_index;
};

struct amdgpu_ih_ring {
	unsigned int ring_size;
};

struct amdgpu_irq {
	struct amdgpu_ih_ring ih, ih_soft;
};

struct amdgpu_device {
	struct amdgpu_irq irq;
	__u32 ip_versions[1]; /* for each kind of block, a row of its instances */
};

struct amdgpu_iv_entry {
	struct amdgpu_ih_ring *ih;
	unsigned int client_id, src_id, vmid, pasid;
	unsigned int src_data[2];
};

#pragma clang attribute pop
