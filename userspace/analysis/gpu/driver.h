/* The figures of what the driver did besides running jobs: memory, faults, resets and sensors. */
#pragma once

#include "base/intern.h"
#include "trace/reader.h"

#define GPU_MAX_FAULTS 1000 /* that are listed, and as many hangs and resets; all are counted */
#define GPU_MAX_SENSORS 1024
#define GPU_DOMAINS 9 /* the last stands for all later ones */

struct gpu_move_summary {
	uint32_t from, to;
	uint64_t count, bytes;
};

/* Of all processes' buffers. They may have come before the trace, and so more may go than come. */
struct gpu_domain_summary {
	uint64_t allocations, allocated_bytes, released_bytes;
	int64_t change_bytes, peak_bytes; /* with moves, since the start */
};

/* What KFD did for ROCm. */
struct gpu_stall_summary {
	uint32_t what, from, to;
	bool is_others; /* not known to be a target's */
	uint64_t count, failed, bytes, total_ns;
};

struct gpu_sensor_summary {
	const char *name, *unit;
	uint64_t readings;
	int64_t min, max;
	double sum;
};

/* A zeroed one is empty. */
struct gpu_driver_summary {
	VEC(struct gpu_move_summary) moves; /* that copied */
	struct gpu_domain_summary domains[GPU_DOMAINS];
	VEC(struct gpu_stall_summary) stalls;
	uint64_t fault_count, hang_count, reset_count;
	VEC(struct trace_event) faults, incidents; /* the second: hangs and resets */
	VEC(struct gpu_sensor_summary) sensors;

	/* Private */
	struct intern sensor_names, texts;
};

/* Any event that gpu_read() passes on, but for a flush. */
void gpu_driver_summary_add(struct gpu_driver_summary *summary, const struct trace_reader *reader,
			    const struct trace_event *event);

/* Puts the most bytes first. */
void gpu_driver_summary_sort(struct gpu_driver_summary *summary);

void gpu_driver_summary_clear(struct gpu_driver_summary *summary);

/* Whether a TRACE_GPU_MOVE copied the buffer, and did not just make, map or release it. */
bool gpu_move_copies(const struct trace_gpu *move);

/* Applies a TRACE_GPU_MOVE to GPU_DOMAINS domains. System memory is not followed. */
void gpu_domains_add(struct gpu_domain_summary *domains, const struct trace_gpu *move);

/* "VRAM" and the like. */
const char *gpu_domain_name(uint32_t domain);

/* "hang", "migration" and the like. */
const char *gpu_event_name(uint32_t what);
