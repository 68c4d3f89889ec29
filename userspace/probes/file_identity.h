/* Recognizes a file among the mappings of any process. */
#pragma once

#include "base/procfs.h"

struct file_identity {
	uint64_t device, inode;
	const char *path; /* borrowed */
	uid_t owner;
};

/* `fd` may be an O_PATH descriptor. It does not wait for the file system. */
struct file_identity file_identity_of(int fd, const char *path);

/*
 * Whether the kernel may take the mapping for this file. Probes belong to the file underneath any
 * overlay, and each overlay shows that file with a device of its own, so this errs toward true.
 */
bool file_identity_matches(const struct file_identity *file, const struct map_report *map);
