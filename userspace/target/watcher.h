/*
 * Follows the targets on a thread of its own, which the kernel wakes for every fork and executable
 * mapping: a file has to be pinned while its process is still there.
 */
#pragma once

#include "objects/file_cache.h"
#include "target/process.h"
#include "target/spec.h"

enum watch_pace {
	WATCH_SPARSE, /* events are few, so wake-ups are most of the cost */
	WATCH_STEADY,
	WATCH_EAGER, /* probes wait for every change */
};

/* All is borrowed. */
struct watcher_config {
	const struct target_spec *spec;
	struct file_cache *files;
	int targets_map, cgroups_map, lifecycle_map;
	const volatile uint64_t *reports_lost, *cgroup_entries; /* the kernel's counts */
	const _Atomic uint32_t *forks_can_wait;
	enum watch_pace pace;
	/* Hears of each change, in order, on the watcher's thread or in watcher_catch_up(). */
	void (*changed)(void *context, const struct target_change *change);
	/* Some changes are held back until the next watcher_catch_up(), which should come soon. */
	void (*held_back)(void *context);
	void *context;
};

struct watcher;

/* Tells of the processes that are running already before it returns. */
int watcher_new(const struct watcher_config *config, struct watcher **out, struct error *error);
void watcher_free(struct watcher *watcher);

/* For any thread: tells of every change up to now. */
void watcher_catch_up(struct watcher *watcher);

/* For any thread: whether the targets have had events of late. Idle ones map nothing. */
void watcher_set_busy(struct watcher *watcher, bool are_busy);

/*
 * For a target of replicas, and for one thread only: takes in those that have come, and returns how
 * many are running, or a negative errno.
 */
int watcher_follow_replicas(struct watcher *watcher, struct error *error);
