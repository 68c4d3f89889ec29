/* The events of GPU mode. A part of model.h. */
#pragma once

struct trace_gpu {
	uint32_t what;
	uint32_t stack;
	const char *device, *ring;
	uint64_t context, seqno;
};
