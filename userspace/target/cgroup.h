/* The cgroup v2 hierarchy, on unified and hybrid hosts. Paths start at its root, with a slash. */
#pragma once

#include "base/procfs.h"

/* The folder where it is mounted, or a negative errno. */
int cgroup_open_root(void);

/* The folder of `path` under `root`, or -1. */
int cgroup_open(int root, const char *path);

/* For the caller to free; NULL if it is gone. */
char *cgroup_path_of(uint64_t id);

/* Visits the cgroups under `dir`, and those under each for which `visit` returns true. */
void cgroup_walk(int dir, bool (*visit)(void *context, int dir, const char *path), void *context);

/* Appends the processes in and under `dir`. */
void cgroup_list_processes(int dir, pid_list *pids);

/* 1 if there are any, 0 if not, and a negative errno once the cgroup has been removed. */
int cgroup_is_populated(int dir);
