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
	TRACE_GPU_DONE,	      /* the ring finished the job; has flags and error */
	TRACE_GPU_SIGNAL,     /* of a dependency, or of a job that had no DONE or has an error */
	TRACE_GPU_WAIT_BEGIN, /* the thread waits for the fence, or with none on sync objects */
	TRACE_GPU_WAIT_END,
	TRACE_GPU_MOVE,	 /* a buffer of `value` bytes moved between two domains */
	TRACE_GPU_FLUSH, /* the ring flushed the translations of vmid */
	TRACE_GPU_FAULT, /* vmid and pasid faulted on the page at `value`; has flags */
	TRACE_GPU_HANG,	 /* the scheduler timed the job out */
	TRACE_GPU_RESET, /* the driver recovered in `duration_ns`, from the job if there is one */
	/* The fence woke the thread, which had slept for `duration_ns`. Its WAIT_END follows. */
	TRACE_GPU_WAKE,
	/* What KFD tells of ROCm's memory and queues. The end of each, which took `duration_ns`. */
	TRACE_GPU_PAGE_FAULT, /* on the page at `value`, which was then brought in; has flags */
	TRACE_GPU_MIGRATION,  /* of `value` bytes between two domains */
	TRACE_GPU_EVICTION,   /* the process's queues were stopped */
};

/* The kernel's numbers for where a buffer is. Those of amdgpu itself follow. */
enum trace_gpu_domain {
	TRACE_GPU_SYSTEM,
	TRACE_GPU_GTT,
	TRACE_GPU_VRAM,
	TRACE_GPU_PREEMPTIBLE = 6, /* GTT, for ROCm */
};

#define TRACE_GPU_NOWHERE UINT32_MAX /* before a buffer is made, and after it is released */

enum trace_gpu_flags {
	TRACE_GPU_FAULT_WRITE = 1 << 0,
	TRACE_GPU_FAULT_RETRY = 1 << 1,	     /* the driver may page it in, and the GPU goes on */
	TRACE_GPU_FAULT_NO_ADDRESS = 1 << 2, /* chips before Vega keep it in a register */
	TRACE_GPU_SIGNALLED = 1 << 3,	     /* a dependency that was met before it was seen */
	TRACE_GPU_SKIPPED = 1 << 4,	     /* a job that is done and never reached the hardware */
	TRACE_GPU_USER_QUEUE = 1 << 5,	     /* a job that went round the scheduler */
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
	uint32_t error; /* an errno */
	uint64_t duration_ns;
};

enum trace_gpu_packet_flags {
	TRACE_GPU_ORDERED = 1 << 0, /* it started when all before it on its queue had ended */
	TRACE_GPU_BARRIER = 1 << 1, /* it was no dispatch */
	TRACE_GPU_AGAIN = 1 << 2, /* this is who launched it, and not who an earlier record said */
};

/* The thread launched a ROCm kernel. A packet is named by its process, queue and index. */
struct trace_gpu_dispatch {
	uint32_t kernel; /* a function */
	uint32_t stack;
	uint64_t queue, packet;
	uint32_t grid_x, grid_y, grid_z; /* in work-items */
	uint32_t workgroup_x, workgroup_y, workgroup_z;
	uint32_t flags;
};

/* The device stamped a packet's start and end. Its thread is the process's first. */
struct trace_gpu_completion {
	uint64_t queue, packet;
	uint64_t duration_ns;
	const char *device; /* "" if its clock fits those of several */
	uint32_t flags;
};

/* A fence as the key of a table. Only a forged trace has two that collide. */
static inline uint64_t trace_gpu_key(uint64_t context, uint64_t seqno)
{
	return hash_u64(context) + seqno;
}
