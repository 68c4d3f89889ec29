/*
 * Deletes old rotated files. A file is ours only if it has a rotated file's name, is a regular file
 * of the user whom we run as, and starts like a trace. An empty one counts as that, since a full
 * disk or a killed daemon can leave one. A file that a capture has open stays.
 */
#pragma once

#include "base/error.h"

#include <stdbool.h>
#include <stdint.h>

struct retention_settings {
	uint64_t max_age_ns; /* since a file was last written; 0: no limit */
	uint64_t max_size;   /* of all the files together; 0: no limit */
	uint64_t min_free;   /* on their disk; 0: no floor */
};

static inline bool retention_is_on(const struct retention_settings *settings)
{
	return settings->max_age_ns || settings->max_size || settings->min_free;
}

/* Whether the disk of `dir` is so near its floor that retention_apply() would make room. */
bool retention_lacks_room(const struct retention_settings *settings, int dir);

/*
 * Applies the limits to the rotated files of `output` in the folder `dir`, or with no `output` to
 * those of every output there, oldest first. Returns how many it deleted, and tells `notifier` of
 * trouble. It waits for the disk, and may run on any thread.
 */
size_t retention_apply(const struct retention_settings *settings, int dir, const char *output,
		       const struct notifier *notifier);
