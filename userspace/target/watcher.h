/*
 * Follows the targets on a thread of its own, which the kernel wakes for every fork and executable
 * mapping: a file has to be pinned while its process is still there.
 */
#pragma once

#include "objects/file_cache.h"
#include "target/process.h"
#include "target/spec.h"

enum watch_pace {
	WATCH_STEADY,
	WATCH_SPARSE, /* events are few, so wake-ups are most of the cost */
	WATCH_EAGER,  /* probes wait for every change */
};

/* All is borrowed. */
struct watcher_config {
	const struct target_spec *spec;
	struct file_cache *files;
	int targets_map, lifecycle_map;
	const volatile uint64_t *reports_lost; /* the kernel's count */
	int wakeup; /* signalled when code has been replaced, and if eager for every change */
	enum watch_pace pace;
	/* Hears of most CHANGE_MAPs ahead of watcher_take(), on either thread but never both. */
	void (*mapped)(void *context, const struct target_change *change);
	void *context;
};

struct watcher;

/* The first changes are of the processes that are running already. */
int watcher_new(const struct watcher_config *config, struct watcher **out, struct error *error);
void watcher_free(struct watcher *watcher);

/*
 * Catches up, and appends every change up to now. The caller releases them. One that is too `busy`
 * to act on them at once has `mapped` hear of them first.
 */
void watcher_take(struct watcher *watcher, change_list *changes, bool busy);
