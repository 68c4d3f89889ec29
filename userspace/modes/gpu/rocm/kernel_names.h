/* Names ROCm's kernels by the code objects that their processes have loaded. The sequencer's. */
#pragma once

#include "base/idmap.h"
#include "bpf/abi/events_gpu_rocm.h"
#include "pipeline/target_reader.h"

#define KERNEL_NAMES_MAX (1 << 20) /* of one process; later ones have no name */

struct kernel_lookup;

/* Those of one process. Set the first part, and leave the rest zero. */
struct kernel_names {
	struct reader *reader;
	struct process *process; /* borrowed */

	struct idmap by_address;
	VEC(struct kernel_lookup *) unstarted;
	unsigned int unfinished;
	bool has_warned;
};

void kernel_names_add(struct kernel_names *names, const struct rocm_kernel_event *event);

/* Starts to look up those that were added. `processes` is that table of rocm.bpf.c. */
void kernel_names_look_up(struct kernel_names *names, int processes);

/* The function in the trace of a packet's kernel, whose name may come late. */
uint32_t kernel_names_function(struct kernel_names *names, const struct rocm_packet_event *packet);

/* No look-up may be unfinished, unless the reader has been cleared. */
void kernel_names_clear(struct kernel_names *names);
