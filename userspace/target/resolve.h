/* From what the user typed to a descriptor of the target. Both return one, or a negative errno. */
#pragma once

#include "base/error.h"
#include "options/capture_options.h"

/* A pidfd. */
int target_open_pid(pid_t pid, struct error *error);

/*
 * The folder of a cgroup, container or unit. -ENOENT if there is none now, though there may be
 * later.
 */
int target_open_cgroup(enum target_kind kind, const char *name, struct error *error);
