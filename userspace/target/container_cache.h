/* The container of each cgroup, so that the runtimes' files are not read again at every fork. */
#pragma once

#include "base/cache.h"
#include "target/container.h"

#include <sys/types.h>

/* A zeroed one is empty. */
struct container_cache {
	struct cache by_cgroup;
};

/*
 * Makes a process's cgroup known, and returns its key; 0 if both are gone. `cgroup_id` is 0 if it
 * is not known.
 */
uint64_t container_cache_add_process(struct container_cache *cache, pid_t pid, uint64_t cgroup_id);

/* Makes a cgroup known, with its id as the key. */
void container_cache_add(struct container_cache *cache, uint64_t id, const char *path);

/* What it is called by now; NULL if it is not known. Valid until the next call. */
const struct container_info *container_cache_get(struct container_cache *cache, uint64_t key);

/* A parent's container may have been removed, and so lost its name, before a fork is heard of. */
void container_cache_inherit(struct container_cache *cache, uint64_t key,
			     const struct container_info *parents);

void container_cache_clear(struct container_cache *cache);
