/* From what the user typed to a descriptor of the target. Both return one, or a negative errno. */
#pragma once

#include "base/error.h"
#include "options/capture_options.h"
#include "target/container_cache.h"

/* A pidfd. */
int target_open_pid(pid_t pid, struct error *error);

/* The search of a configured capture, which is repeated until it succeeds. Start with it zeroed. */
struct standing_search {
	struct container_cache containers;
	/* The name means every container or pod that has it, and the folder is the root's. */
	bool takes_replicas;
};

/*
 * The folder of a cgroup, container, pod or unit. -ENOENT if there is none now, though there may be
 * later. If `standing` is NULL, a name must mean only one.
 */
int target_open_cgroup(enum target_kind kind, const char *name, struct standing_search *standing,
		       struct error *error);
