/* What container runtimes write down of their containers. */
#pragma once

#include "target/container.h"

#define HEX_DIGITS "0123456789abcdef"
#define ID_LENGTH 64

/* Fills in what some runtime knows of `info->id`. */
void container_state_find_names(struct container_info *info, struct container_record *record);

/*
 * For a container whose id is a word of its user's, as with plain runc or containerd, and so cannot
 * be told from its cgroup's name alone. Fills in id and name if `cgroup` is or lies in such a
 * container.
 */
void container_state_find_by_cgroup(const char *cgroup, struct container_info *info);
