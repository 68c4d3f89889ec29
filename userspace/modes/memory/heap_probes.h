/*
 * Keeps probes on the targets' allocators, and on the progress points. Where probes/ says that a
 * file's probes are due, only those are in that windows.c wants at the moment. For the control
 * thread.
 */
#pragma once

#include "modes/memory/allocators.h"
#include "probes/uretprobe_lock.h"

/* Each of these is attached and closed by itself. */
enum probe_group {
	GROUP_FREES,
	GROUP_ALLOCATIONS,
	GROUP_POINTS,
	GROUP_COUNT,
};

/* The `data` of a probed_file. */
struct heap_file {
	probe_list groups[GROUP_COUNT];
	struct uretprobe_lock lock;
	int result;
	struct error error;
};

struct heap_probes {
	const struct mode_host *host;
	struct heap_bpf *skeleton;
	struct prober *prober;
	struct probe_tracker *tracker;
	VEC(struct placement *) placements;
	bool is_in[GROUP_COUNT];
	uint32_t sets; /* attached so far */

	/* Probes have come out against the plan, in one process or with NULL in any. */
	void (*interrupted)(void *context, struct process *process);
	void *context;
};

/* Set `host` and the callback, and zero the rest. It is to be closed even after a failure. */
int heap_probes_open(struct heap_probes *probes, struct error *error);
void heap_probes_close(struct heap_probes *probes);

/* Taking them out does not wait. */
void heap_probes_set(struct heap_probes *probes, enum probe_group group, bool is_in);

/* Puts a file's progress points in anew, after they have changed. */
void heap_probes_renew_points(struct heap_probes *probes, const struct probed_file *file);
