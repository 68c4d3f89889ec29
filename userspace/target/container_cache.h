/* The container of each cgroup, so that the runtimes' files are not read again at every fork. */
#pragma once

#include "base/cache.h"
#include "target/container.h"

#include <sys/types.h>

/* A zeroed one is empty. */
struct container_cache {
	struct cache by_cgroup;
};

/* `cgroup_id` is 0 if it is not known. Leaves `info` alone if neither it nor `pid` is found. */
void container_cache_describe(struct container_cache *cache, pid_t pid, uint64_t cgroup_id,
			      struct container_info *info);

void container_cache_clear(struct container_cache *cache);
