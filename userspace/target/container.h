/* The container, pod and unit that a cgroup belongs to. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Empty strings where there is none. */
struct container_info {
	char id[65];
	char name[256];
	char pod_uid[40];
	char pod[254];
	char namespace[64];
	char image[384];
	char replica_of[256]; /* as in struct trace_process */
	char unit[256];
};

/* The file in which a runtime would rename a container, as it was. A zeroed one is none. */
struct container_record {
	char *path; /* on the host; for the holder to free */
	uint64_t inode, changed_ns;
};

/* `cgroup` is a path in the v2 hierarchy, as /proc/PID/cgroup gives it. `record` is brought up to
 * date. */
void container_describe(const char *cgroup, struct container_info *info,
			struct container_record *record);

/* Whether the file is there, and has been written since. */
bool container_record_changed(const struct container_record *record);

/* Whether a runtime has told of it. A pod's sandbox has no name of its own. */
static inline bool container_is_named(const struct container_info *info)
{
	return info->name[0] || info->pod[0];
}

/* How much of the path of a container's cgroup is that of its pod's; 0 if there is no such one. */
int container_pod_path_length(const char *cgroup);
