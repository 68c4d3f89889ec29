/*
 * Deletes old rotated files. A file is ours only if it has a rotated file's name, is a regular file
 * of the user whom we run as, and starts like a trace. An output's newest file stays until it is
 * complete, since it may be open.
 */
#pragma once

#include "base/error.h"

#include <stdint.h>

struct retention_settings {
	uint64_t max_age_ns; /* since a file was last written; 0: no limit */
	uint64_t max_size;   /* of all the files together; 0: no limit */
};

/*
 * Applies the limits to the rotated files of `output` in the folder `dir`, or with no `output` to
 * those of every output there, oldest first. Returns how many it deleted, and tells `notifier` of
 * trouble. It waits for the disk, and may run on any thread.
 */
size_t retention_apply(const struct retention_settings *settings, int dir, const char *output,
		       const struct notifier *notifier);
