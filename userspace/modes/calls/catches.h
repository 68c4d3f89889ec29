/*
 * A probe where a C++ program catches its exceptions. Without one, the calls that an exception has
 * left would seem to last until their thread's next traced call.
 */
#pragma once

#include "probes/probe_tracker.h"
#include "probes/prober.h"

/* A zeroed one is not attached. */
struct catch_probe {
	struct probe_set *set;
	uint32_t file_id;
};

/* The offset to probe in the file, or 0. It waits for the file: this is the tracker's note(). */
uint64_t catch_site_find(struct mapped_file *file, bool is_executable);

/* Attaches it, or moves it to the file that the process now has. It is optional, so never fails. */
void catch_probe_update(struct catch_probe *probe, struct probe_tracker *tracker,
			struct prober *prober, const struct process *process);
void catch_probe_close(struct catch_probe *probe);
