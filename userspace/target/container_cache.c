#include "target/container_cache.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/procfs.h"
#include "target/cgroup.h"

#define CGROUPS_MAX 2048
#define FIRST_RETRY_NS (50 * NS_PER_MS)

struct known_cgroup {
	struct container_info info;
	uint64_t first_seen_ns, stale_ns;
};

/*
 * A runtime starts a container's first process before it writes down the name. So a cgroup without
 * one is looked at again, each time that it has been known for twice as long.
 */
static void remember(struct container_cache *cache, uint64_t cgroup_id,
		     const struct container_info *info)
{
	struct known_cgroup *known = cache_get_pointer(&cache->by_cgroup, cgroup_id);
	uint64_t now = clock_now();

	if (!known) {
		cache->by_cgroup.limit = CGROUPS_MAX;
		cache->by_cgroup.release = free;
		known = xmalloc(sizeof(*known));
		known->first_seen_ns = now;
		cache_add(&cache->by_cgroup, cgroup_id, (uintptr_t)known);
	}
	known->info = *info;
	known->stale_ns =
		info->name[0] ? UINT64_MAX : now + MAX(FIRST_RETRY_NS, now - known->first_seen_ns);
}

void container_cache_describe(struct container_cache *cache, pid_t pid, uint64_t cgroup_id,
			      struct container_info *info)
{
	const struct known_cgroup *known = cache_get_pointer(&cache->by_cgroup, cgroup_id);
	AUTO_FREE char *cgroup = NULL;

	if (known)
		*info = known->info;
	if (known && clock_now() < known->stale_ns)
		return;
	cgroup = cgroup_id ? cgroup_path_of(cgroup_id) : NULL;
	if (cgroup) {
		container_describe(cgroup, info);
		remember(cache, cgroup_id, info);
	} else if (!known && (cgroup = proc_cgroup(pid))) {
		container_describe(cgroup, info);
	}
}

void container_cache_clear(struct container_cache *cache)
{
	cache_clear(&cache->by_cgroup);
}
