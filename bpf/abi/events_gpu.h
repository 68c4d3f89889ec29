/* The events of gpu.bpf.c. */
#pragma once

#include "bpf/abi/events.h"

#include <stdbool.h>

/* The same numbers as enum trace_gpu_what. */
enum gpu_event_kind {
	GPU_EVENT_SUBMIT = 1,
	GPU_EVENT_DEPENDENCY,
	GPU_EVENT_RUN,
	GPU_EVENT_DONE,
	GPU_EVENT_SIGNAL,
	GPU_EVENT_WAIT_BEGIN,
	GPU_EVENT_WAIT_END,
	GPU_EVENT_MOVE,
	GPU_EVENT_FLUSH,
	GPU_EVENT_FAULT,
	GPU_EVENT_HANG,
	GPU_EVENT_RESET,
	GPU_EVENT_WAKE,

	GPU_EVENT_POLL = 32, /* not stored: the stack for a WAKE that may follow */
};

/* The same numbers as enum trace_gpu_flags. */
enum gpu_event_flags {
	GPU_SIGNALLED = 1 << 3,
	GPU_SKIPPED = 1 << 4,
	GPU_USER_QUEUE = 1 << 5,

	GPU_POLLED = 1 << 15, /* not stored */
};

struct gpu_event_fence {
	__u64 context, seqno;
};

/* The tid is 0 unless a target caused the event. A stack may follow one that a target caused. */
struct gpu_event {
	struct event_header header;
	union {
		struct {
			struct gpu_event_fence fence;
			union {
				struct gpu_event_fence on; /* of a dependency */
				__u64 duration_ns;	   /* of a wake or a reset */
				__u64 doorbell;		   /* of a user-mode queue */
			};
		};
		struct {
			__u64 size;
			__u32 from, to;
		} move;
		struct {
			__u32 client, source, is_12_1;
			__u32 data[2];
		} fault;
	};
	__u32 pasid;
	__u16 vmid;
	__u16 flags;
	__s32 error, padding;
	char device[16], ring[16];
};

/*
 * amdgpu has no tracepoint for faults, only one for all interrupts. These are the clients and
 * sources for which its gmc_v*.c register their fault handlers.
 */
enum {
	GPU_CLIENT_LEGACY = 0x00, /* every interrupt of a chip before Vega */
	GPU_CLIENT_VMC1 = 0x06,
	GPU_CLIENT_GFX = 0x0a,
	GPU_CLIENT_VMC = 0x12,
	GPU_CLIENT_UTCL2 = 0x1b,
	GPU_SOURCE_FAULT = 0,
	GPU_SOURCE_RETRY = 1, /* only of GMC 12.1 */
	GPU_SOURCE_LEGACY_INVALID_PAGE = 146,
	GPU_SOURCE_LEGACY_PROTECTION = 147,
};

static inline bool gpu_interrupt_is_fault(__u32 client, __u32 source, bool is_12_1)
{
	if (is_12_1)
		return source <= GPU_SOURCE_RETRY &&
		       (client == GPU_CLIENT_VMC || client == GPU_CLIENT_UTCL2);
	if (client == GPU_CLIENT_LEGACY)
		return source == GPU_SOURCE_LEGACY_INVALID_PAGE ||
		       source == GPU_SOURCE_LEGACY_PROTECTION;
	return source == GPU_SOURCE_FAULT &&
	       (client == GPU_CLIENT_VMC1 || client == GPU_CLIENT_GFX || client == GPU_CLIENT_VMC ||
		client == GPU_CLIENT_UTCL2);
}
