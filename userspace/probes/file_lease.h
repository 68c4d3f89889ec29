/*
 * Keeps a probed file from changing under its probes. The kernel knows a probe by inode and offset,
 * and keeps its own copy of the instruction there. If `cp` writes another build into that inode,
 * the next process to map it runs old instructions in the middle of new ones. A read lease makes
 * such a writer wait in open() until the probes are out.
 */
#pragma once

#include "binary/code/code.h"

#include <sys/stat.h>

struct file_lease {
	int fd;	     /* -1 unless it has been taken */
	int refusal; /* why the kernel gave no lease, so that a change is only seen afterwards */
	struct statx stat;
};

/*
 * Takes the lease, and checks that the file still holds `code`, whose checksum is given. It waits
 * for the file, and up to `patience_ns` for writers to close it. -EAGAIN if one has not, and
 * -ESTALE if the code is another by now.
 */
int file_lease_take(struct file_lease *lease, int path_fd, const struct code *code,
		    uint32_t checksum, uint64_t patience_ns);

/* Whether a writer waits, or has been there. It goes on once the lease is dropped. */
bool file_lease_is_broken(const struct file_lease *lease);

void file_lease_drop(struct file_lease *lease);
