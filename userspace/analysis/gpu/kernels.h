/* The figures of ROCm's kernels, by name. */
#pragma once

#include "analysis/gpu/dispatches.h"
#include "base/intern.h"

struct gpu_kernel {
	const char *name;
	uint64_t launches;
	uint64_t timed, device_ns, max_ns; /* of those that the device measured */
};

/* A zeroed one is empty. */
struct gpu_kernels {
	uint64_t dispatches, timed, in_batches, unnamed;
	uint64_t device_ns;
	uint64_t on_unknown_gpu; /* of the timed ones */
	uint64_t batches, batch_ns;
	VEC(struct gpu_kernel) list;

	/* Private */
	struct intern names;
	struct idmap by_function;
};

void gpu_kernels_add(struct gpu_kernels *kernels, const struct trace_reader *reader,
		     const struct gpu_dispatch *dispatch);

/* These put the most first. Nothing may be added afterwards. */
void gpu_kernels_sort_by_launches(struct gpu_kernels *kernels);
void gpu_kernels_sort_by_time(struct gpu_kernels *kernels);

void gpu_kernels_clear(struct gpu_kernels *kernels);
