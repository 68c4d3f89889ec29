/*
 * The events of GPU mode. A part of model.h. They are kept as the kernel told them, and put
 * together into jobs when they are read. A fence is named by its context and sequence number, and a
 * job by the fence that signals its end. An event has a thread and a stack only if a target caused
 * it.
 */
#pragma once

#include "base/hash.h"

enum trace_gpu_what {
	TRACE_GPU_SUBMIT = 1, /* the job entered the scheduler */
	TRACE_GPU_DEPENDENCY, /* the job needs the fence on_context, on_seqno; has flags */
	TRACE_GPU_RUN,	      /* the job was handed to its ring; has pasid */
	TRACE_GPU_DONE,	      /* the ring finished the job */
	TRACE_GPU_SIGNAL,     /* a fence signalled: a dependency, or a job that had no DONE */
	TRACE_GPU_WAIT_BEGIN, /* the thread waits for the fence */
	TRACE_GPU_WAIT_END,
	TRACE_GPU_MOVE,	 /* a buffer of `value` bytes moved between two domains */
	TRACE_GPU_FLUSH, /* the ring flushed the translations of vmid */
	TRACE_GPU_FAULT, /* vmid and pasid faulted on the page at `value`; has flags */
};

/* The kernel's numbers for where a buffer is. Those of amdgpu itself follow. */
enum trace_gpu_domain {
	TRACE_GPU_SYSTEM,
	TRACE_GPU_GTT,
	TRACE_GPU_VRAM,
};

enum trace_gpu_flags {
	TRACE_GPU_FAULT_WRITE = 1 << 0,
	TRACE_GPU_FAULT_RETRY = 1 << 1,	     /* the driver may page it in, and the GPU goes on */
	TRACE_GPU_FAULT_NO_ADDRESS = 1 << 2, /* chips before Vega keep it in a register */
	TRACE_GPU_SIGNALLED = 1 << 3,	     /* a dependency that was met before it was seen */
};

/* Starts the name of each TRACE_COUNTER that is a sensor of a GPU. */
#define TRACE_GPU_COUNTER_PREFIX "GPU "

struct trace_gpu {
	uint32_t what;
	uint32_t stack;
	const char *device, *ring;
	uint64_t context, seqno;
	uint64_t on_context, on_seqno;
	uint64_t value;
	uint32_t from_domain, to_domain;
	uint32_t vmid, pasid;
	uint32_t flags;
};

/* A fence as the key of a table. Only a forged trace has two that collide. */
static inline uint64_t trace_gpu_key(uint64_t context, uint64_t seqno)
{
	return hash_u64(context) + seqno;
}
