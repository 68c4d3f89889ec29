/* Keeps rocm.bpf.c's probes in each HSA runtime that a target maps. The control thread's. */
#pragma once

#include "probes/probe_tracker.h"

/* Set the first part, and leave the rest zero. */
struct runtime_probes {
	int processes_table;
	struct prober *prober; /* owned */
	/* A process, or with 0 any, is about to run without probes. */
	void (*unwatch)(void *context, pid_t pid);
	void *context;

	struct probe_tracker *tracker;
	bool is_detaching;
	VEC(pid_t) unwatched; /* those that may have run without probes; 0 stands for any */
};

int runtime_probes_open(struct runtime_probes *probes, const struct mode_host *host,
			struct error *error);

/* Returns once no probe runs any more. */
void runtime_probes_detach(struct runtime_probes *probes);

void runtime_probes_close(struct runtime_probes *probes);
