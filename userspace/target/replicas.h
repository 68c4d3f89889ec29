/* The cgroups of all the containers or pods of one name, as they come and go. */
#pragma once

#include "target/container_search.h"

struct replica {
	uint64_t id;
	int fd;
};

/* Fill in the first fields and zero the rest. */
struct replicas {
	enum target_kind kind;
	const char *name;
	int root; /* of the hierarchy; borrowed, like the name */

	VEC(struct replica) running;
	struct container_cache containers;
	uint64_t entries, last_entry_ns, last_search_ns;
};

/*
 * Appends those that have come to `running`, and returns how many. `entries` counts the times that
 * any process has entered a cgroup: while it stands still, little is done.
 */
size_t replicas_find_new(struct replicas *replicas, uint64_t entries);

/* Forgets one whose processes have all ended, and returns its id; 0 if there is none. */
uint64_t replicas_take_ended(struct replicas *replicas);

void replicas_clear(struct replicas *replicas);
