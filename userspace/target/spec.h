/* Who is to be traced, by descriptors that cannot come to mean somebody else. All are borrowed. */
#pragma once

#include "base/credentials.h"
#include "options/capture_options.h"

#include <stdbool.h>

struct target_pid {
	pid_t pid; /* in our pid namespace */
	int pidfd;
};

/* One of: pids, a cgroup, or all. */
struct target_spec {
	const struct target_pid *pids;
	size_t pid_count;
	bool children;
	/*
	 * The one pid is a command that waits before its exec of this file, until the capture is
	 * active.
	 */
	const char *command_path;

	bool by_cgroup;
	int cgroup_fd; /* a folder of the cgroup v2 hierarchy */
	/* If this is set: of what is under that folder, the containers or pods of this name. */
	const char *replica_name;
	enum target_kind replica_kind;

	bool all;
	bool command_lines; /* are wanted */

	/*
	 * Only processes that this user could ptrace are traced, and only while they could. NULL:
	 * any.
	 */
	const struct credentials *restrict_to;
};
