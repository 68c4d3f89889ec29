/*
 * A probe where a C++ program catches its exceptions. Without one, the calls that an exception has
 * left would seem to last until their thread's next traced call. It is in the C++ library, which
 * most hosts share, so it is always tied to a process. It is optional, so nothing here fails.
 */
#pragma once

#include "base/idmap.h"
#include "probes/probe_tracker.h"

/* A zeroed one has no probes. */
struct catch_probes {
	struct idmap by_process; /* by serial */
	size_t attached;
	uint64_t due_ns; /* when catch_probes_update() has work next; 0: never */
};

/* The offset to probe in the file, or 0. It waits for the file: this is the tracker's note(). */
uint64_t catch_site_find(struct mapped_file *file, bool is_executable);

/* The process is to have one from `due_ns`, in the file that it has then. */
void catch_probes_add(struct catch_probes *probes, struct process *process, uint64_t due_ns);
void catch_probes_remove(struct catch_probes *probes, const struct process *process);

/* Attaches those that are due. With `all`, looks at the others too: a debugger may have come. */
void catch_probes_update(struct catch_probes *probes, struct probe_tracker *tracker,
			 struct prober *prober, bool all);
void catch_probes_clear(struct catch_probes *probes);
