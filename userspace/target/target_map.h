/*
 * The kernel's list of targets, for the processes that are running already. The kernel adds the
 * rest.
 */
#pragma once

#include "base/error.h"
#include "base/procfs.h"
#include "bpf/abi/maps.h"
#include "target/spec.h"

/* Fills in the settings that say who is a target. */
int target_map_configure(const struct target_spec *spec, struct capture_settings *settings,
			 struct error *error);

/* With the lifecycle programs attached: adds the target's processes to the map `targets`. */
int target_map_seed(const struct target_spec *spec, int targets, struct error *error);

void target_map_list(const struct target_spec *spec, int targets, pid_list *pids);
bool target_map_has(int targets, pid_t pid);

bool target_pid_exited(const struct target_pid *target);
