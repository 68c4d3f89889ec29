/* Finds the processes that map a file but are no targets: those that file-wide probes would hit. */
#pragma once

#include "probes/file_identity.h"

struct strangers {
	struct file_identity file;
	size_t count;
	pid_t oldest;	  /* the one with the lowest pid, which is the likeliest to last */
	bool copies_code; /* one of them is known to, and would die of a probe */
};

/*
 * Fills in each item for its `file`. `targets_fd` is the kernel's map of the targets. It reads the
 * mappings of every other process, and may have to wait for them.
 */
void strangers_find(int targets_fd, struct strangers *items, size_t count);
