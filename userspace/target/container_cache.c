#include "target/container_cache.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/procfs.h"
#include "base/text.h"
#include "target/cgroup.h"

#define CGROUPS_MAX 8192
#define FIRST_RETRY_NS (50 * NS_PER_MS)
#define RENAME_CHECK_NS NS_PER_SEC

struct known_cgroup {
	char *path;
	struct container_info info;
	struct container_record record;
	uint64_t first_seen_ns, stale_ns;
};

static void forget(void *value)
{
	struct known_cgroup *known = value;

	free(known->path);
	free(known->record.path);
	free(known);
}

void container_cache_add(struct container_cache *cache, uint64_t id, const char *path)
{
	struct known_cgroup *known;

	if (cache_get(&cache->by_cgroup, id))
		return;
	cache->by_cgroup.limit = CGROUPS_MAX;
	cache->by_cgroup.release = forget;
	known = xcalloc(1, sizeof(*known));
	known->path = xstrdup(path);
	known->first_seen_ns = clock_now();
	cache_add(&cache->by_cgroup, id, (uintptr_t)known);
}

uint64_t container_cache_add_process(struct container_cache *cache, pid_t pid, uint64_t cgroup_id)
{
	AUTO_FREE char *path = NULL;
	uint64_t key = cgroup_id;

	if (key && cache_get(&cache->by_cgroup, key))
		return key;
	path = key ? cgroup_path_of(key) : NULL;
	if (!path) {
		path = proc_cgroup(pid);
		key = path ? hash_bytes((uintptr_t)cache, path, strlen(path)) : 0;
	}
	if (key)
		container_cache_add(cache, key, path);
	return key;
}

/*
 * A runtime may start a container's first process before it writes down the name. So a cgroup
 * without one is looked at again, each time that it has been known for twice as long.
 */
static void bring_up_to_date(struct known_cgroup *known, uint64_t now)
{
	struct container_info info;

	if (!container_is_named(&known->info) || container_record_changed(&known->record)) {
		container_describe(known->path, &info, &known->record);
		/* One that has just been removed keeps its name. */
		if (container_is_named(&info) || !container_is_named(&known->info))
			known->info = info;
	}
	known->stale_ns = now + (container_is_named(&known->info)
					 ? RENAME_CHECK_NS
					 : MAX(FIRST_RETRY_NS, now - known->first_seen_ns));
}

const struct container_info *container_cache_get(struct container_cache *cache, uint64_t key)
{
	struct known_cgroup *known = cache_get_pointer(&cache->by_cgroup, key);
	uint64_t now = clock_now();

	if (!known)
		return NULL;
	if (now >= known->stale_ns)
		bring_up_to_date(known, now);
	return &known->info;
}

void container_cache_inherit(struct container_cache *cache, uint64_t key,
			     const struct container_info *parents)
{
	const struct container_info *own = container_cache_get(cache, key);
	struct known_cgroup *known = cache_get_pointer(&cache->by_cgroup, key);

	if (own && own->id[0] && streq(own->id, parents->id) && !container_is_named(own))
		known->info = *parents;
}

void container_cache_clear(struct container_cache *cache)
{
	cache_clear(&cache->by_cgroup);
}
