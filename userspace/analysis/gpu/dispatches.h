/*
 * Puts ROCm's launches together with the device's stamps. A dispatch with stamps of its own has
 * exact times. Those without form a batch, which lies between their first launch and the next
 * stamp on their queue. Memory follows the dispatches that await a stamp.
 */
#pragma once

#include "base/idmap.h"
#include "trace/reader.h"

#define GPU_MAX_OPEN_DISPATCHES (1 << 20) /* past that, those so far are given up as untimed */

struct gpu_dispatch {
	struct trace_gpu_dispatch launch;
	uint32_t thread;
	const char *device; /* "" if unknown */
	uint64_t launch_ns;
	uint64_t start_ns, end_ns; /* 0 unless the device measured them */
	uint64_t last_ns;	   /* by when it had ended, or else the end of the trace */
	bool is_in_batch;
};

/* Its span is an upper bound of its dispatches' time, since it has the pauses between them too. */
struct gpu_batch {
	const struct gpu_dispatch *dispatches;
	size_t count;
	uint64_t start_ns, end_ns;
};

/* What these are given lasts for the call. A batch comes after its dispatches. */
struct gpu_dispatch_sink {
	void (*dispatch)(void *context, const struct gpu_dispatch *dispatch);
	void (*batch)(void *context, const struct gpu_batch *batch);
	void *context;
};

/* Set the first two, and leave the rest zero. */
struct gpu_dispatcher {
	const struct trace_reader *reader;
	struct gpu_dispatch_sink sink;

	struct idmap queues;
	size_t open;
};

/* Ignores other kinds of event. */
void gpu_dispatcher_add(struct gpu_dispatcher *dispatcher, const struct trace_event *event);

/* Gives the sink what is still open when the trace ends. Events of another trace may follow. */
void gpu_dispatcher_finish(struct gpu_dispatcher *dispatcher, uint64_t end_ns);

void gpu_dispatcher_clear(struct gpu_dispatcher *dispatcher);

struct gpu_queue_name {
	char text[48];
};

/* "queue PID:NUMBER" */
struct gpu_queue_name gpu_queue_name(const struct trace_reader *reader,
				     const struct gpu_dispatch *dispatch);
