/* What container runtimes write down of their containers. `root` is "" outside tests. */
#pragma once

#include "target/container.h"

#include <stdbool.h>

/* Fills in the name for `info->id`, if some runtime knows it. */
void container_state_find_name(const char *root, struct container_info *info);

/*
 * For a container whose id is a word of its user's, as with plain runc or containerd, and so cannot
 * be told from its cgroup's name alone. Fills in id and name if `cgroup` is or lies in such a
 * container.
 */
bool container_state_find_by_cgroup(const char *root, const char *cgroup,
				    struct container_info *info);
