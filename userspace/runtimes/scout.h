/*
 * A thread that tells the kernel of a new interpreter at once. The capture's thread does so too,
 * but may be busy with symbols for longer than a script runs. It is started at its first errand.
 */
#pragma once

#include "runtimes/runtime.h"

#include <sys/types.h>

struct scout;

/* The map, `runtime_processes`, is borrowed. */
struct scout *scout_new(int processes_map);
void scout_free(struct scout *scout);

/* For any thread; does not wait. `mapping` is of a file. */
void scout_send(struct scout *scout, pid_t pid, const struct mapping *mapping,
		const struct runtime_ops *runtime);
