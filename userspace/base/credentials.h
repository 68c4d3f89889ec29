/* A client's identity, and touching files with its rights in place of ours. */
#pragma once

#include <stddef.h>
#include <sys/types.h>

#define CREDENTIALS_MAX_GROUPS 1024

struct credentials {
	uid_t uid;
	gid_t gid;
	size_t group_count;
	gid_t groups[CREDENTIALS_MAX_GROUPS];
};

/*
 * Runs `work` on this thread with the file access of `client` and no capabilities, and returns its
 * result or a negative errno. Other threads are unaffected. NULL stands for our own rights.
 */
int credentials_run(const struct credentials *client, int (*work)(void *), void *argument);
