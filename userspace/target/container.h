/* What a cgroup's path says of the container, pod and unit that it belongs to. */
#pragma once

/* Empty strings where there is none. */
struct container_info {
	char id[65];
	char name[128];
	char pod_uid[40];
	char pod[254];
	char namespace[64];
	char image[384];
	char unit[256];
};

/* `cgroup` is a path in the v2 hierarchy, as /proc/PID/cgroup gives it. */
void container_describe(const char *cgroup, struct container_info *info);

/* The same, with the runtimes' state read from under the folder `state_root` in place of "/". */
void container_describe_in(const char *state_root, const char *cgroup, struct container_info *info);
