#include "target/replicas.h"

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/macros.h"
#include "target/cgroup.h"

#include <errno.h>
#include <sys/stat.h>

#define SEARCH_PAUSE_MIN_NS NS_PER_SEC
/* A container can also come by a rename, of which the kernel knows nothing. */
#define SEARCH_PAUSE_MAX_NS (30 * NS_PER_SEC)

static bool is_known(const struct replicas *replicas, uint64_t id)
{
	vec_foreach(replica, &replicas->running)
		if (replica->id == id)
			return true;
	return false;
}

/* The pauses double after an entry, since a runtime may be late to write down the name. */
static bool is_search_due(struct replicas *replicas, uint64_t entries)
{
	uint64_t now = clock_now(), quiet_ns = replicas->last_search_ns - replicas->last_entry_ns;
	bool entered = entries != replicas->entries || !replicas->last_search_ns;

	if (now - replicas->last_search_ns <
	    MAX(SEARCH_PAUSE_MIN_NS, entered ? 0 : MIN(quiet_ns, SEARCH_PAUSE_MAX_NS)))
		return false;
	if (entered)
		replicas->last_entry_ns = now;
	replicas->entries = entries;
	replicas->last_search_ns = now;
	return true;
}

size_t replicas_find_new(struct replicas *replicas, uint64_t entries)
{
	CLEANUP(match_list_free) match_list matches = { 0 };
	size_t before = replicas->running.count;

	if (is_search_due(replicas, entries))
		container_search(replicas->root, replicas->kind, replicas->name,
				 &replicas->containers, &matches);
	vec_foreach(match, &matches) {
		AUTO_CLOSE int fd = cgroup_open(replicas->root, match->path);
		struct stat status;

		if (container_fit_is_by_name(match->fit) && fd >= 0 && fstat(fd, &status) == 0 &&
		    !is_known(replicas, status.st_ino))
			vec_push(&replicas->running, { status.st_ino, take_fd(&fd) });
	}
	return replicas->running.count - before;
}

uint64_t replicas_take_ended(struct replicas *replicas)
{
	vec_foreach(replica, &replicas->running) {
		int populated = cgroup_is_populated(replica->fd);
		uint64_t id = replica->id;

		if (populated != 0 && populated != -ENOENT && populated != -ENODEV)
			continue;
		close(replica->fd);
		*replica = replicas->running.items[--replicas->running.count];
		return id;
	}
	return 0;
}

void replicas_clear(struct replicas *replicas)
{
	vec_foreach(replica, &replicas->running)
		close(replica->fd);
	vec_free(&replicas->running);
	container_cache_clear(&replicas->containers);
}
