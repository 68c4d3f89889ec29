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

/*
 * With the lifecycle programs attached, these add processes to the map `targets`: those that are
 * named, or those of a cgroup, which itself goes into the map `cgroups`.
 */
int target_map_add_pids(const struct target_spec *spec, int targets, struct error *error);
int target_map_add_cgroup(const struct target_spec *spec, int targets, int cgroups, int cgroup_fd,
			  struct error *error);

void target_map_remove_cgroup(int cgroups, uint64_t id);

void target_map_list(const struct target_spec *spec, int targets, pid_list *pids);
bool target_map_has(int targets, pid_t pid);

bool target_pid_exited(const struct target_pid *target);
