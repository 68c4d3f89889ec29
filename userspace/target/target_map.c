#include "target/target_map.h"

#include "base/cleanup.h"
#include "base/idmap.h"
#include "target/cgroup.h"

#include <bpf/bpf.h>
#include <poll.h>
#include <sys/stat.h>

#define INITIAL_PID_NAMESPACE 0xeffffffcU
/* Each pass finds the children that were forked during the one before. */
#define MAX_PASSES 8

int target_map_configure(const struct target_spec *spec, struct capture_settings *settings,
			 struct error *error)
{
	char self[16] = "";
	struct stat status;

	if (readlink("/proc/self", self, sizeof(self) - 1) < 0 ||
	    strtol(self, NULL, 10) != getpid() || stat("/proc/self/ns/pid", &status) < 0)
		return error_set(error, ENOENT,
				 "/proc is not that of our pid namespace; mount one that is");
	settings->pid_namespace = status.st_ino == INITIAL_PID_NAMESPACE ? 0 : status.st_ino;
	settings->all = spec->all;
	settings->children = spec->children;
	settings->by_cgroup = spec->by_cgroup;
	settings->command_lines = spec->command_lines;
	if (spec->restrict_to) {
		settings->restricted = true;
		settings->uid = spec->restrict_to->uid;
		settings->gid = spec->restrict_to->gid;
	}
	return 0;
}

bool target_pid_exited(const struct target_pid *target)
{
	return poll(&(struct pollfd){ .fd = target->pidfd, .events = POLLIN }, 1, 0) > 0;
}

bool target_map_has(int targets, pid_t pid)
{
	uint64_t start_time;

	return bpf_map_lookup_elem(targets, &pid, &start_time) == 0;
}

/*
 * A process's files in /proc belong to its effective user, or to root if it is not dumpable. The
 * kernel side checks each event in full; this keeps out even the names and mappings of others'
 * processes.
 */
static bool is_allowed(const struct target_spec *spec, pid_t pid)
{
	struct stat status;

	return !spec->restrict_to ||
	       (stat(proc_path(proc_live_thread(pid), "maps").text, &status) == 0 &&
		status.st_uid == spec->restrict_to->uid);
}

/* 1 if it was added, 0 if it was there. */
static int add(int targets, pid_t pid, struct error *error)
{
	uint64_t found_running = 0;

	if (bpf_map_update_elem(targets, &pid, &found_running, BPF_NOEXIST) == 0)
		return 1;
	if (errno == EEXIST)
		return 0;
	return error_set(error, errno, "cannot trace more than %d processes at once: %m; use --all",
			 TARGETS_MAX);
}

/*
 * Throughout, a pid is added first and checked afterwards. If it is reused before the add, the
 * check sees that; if it is reused later, the kernel side removes it.
 */

static int add_children(const struct target_spec *spec, int targets, struct error *error)
{
	CLEANUP(idmap_clear) struct idmap parents = { 0 };
	AUTO_VEC pid_list pids = { 0 };
	struct proc_stat stat;
	int total = 0, before;

	proc_list_processes(&pids);
	vec_foreach(pid, &pids)
		if (*pid != getpid() && proc_read_stat(*pid, &stat) == 0)
			idmap_set(&parents, *pid, stat.parent);
	do {
		before = total;
		vec_foreach(pid, &pids) {
			pid_t parent = idmap_get(&parents, *pid);
			int r;

			if (!parent || !target_map_has(targets, parent) || !is_allowed(spec, *pid))
				continue;
			idmap_remove(&parents, *pid);
			r = add(targets, *pid, error);
			if (r < 0)
				return r;
			if (r && (proc_read_stat(*pid, &stat) < 0 || stat.parent != parent))
				bpf_map_delete_elem(targets, pid);
			total += r;
		}
	} while (total != before);
	return total;
}

int target_map_add_pids(const struct target_spec *spec, int targets, struct error *error)
{
	int r = 0;

	for (size_t i = 0; i < spec->pid_count; i++) {
		r = add(targets, spec->pids[i].pid, error);
		if (r < 0)
			return r;
		if (target_pid_exited(&spec->pids[i]))
			bpf_map_delete_elem(targets, &spec->pids[i].pid);
	}
	for (int pass = 0; spec->children && !spec->command_path && r > 0 && pass < MAX_PASSES;
	     pass++)
		r = add_children(spec, targets, error);
	return MIN(r, 0);
}

int target_map_add_cgroup(const struct target_spec *spec, int targets, int cgroups, int cgroup_fd,
			  struct error *error)
{
	CLEANUP(idmap_clear) struct idmap added = { 0 };
	AUTO_VEC pid_list pids = { 0 };
	struct stat status;

	if (fstat(cgroup_fd, &status) < 0)
		return error_set(error, errno, "cannot look at the cgroup: %m");
	if (bpf_map_update_elem(cgroups, &(uint64_t){ status.st_ino }, &(uint8_t){ 1 }, BPF_ANY) <
	    0)
		return error_set(error, errno,
				 "cannot trace more than %d containers at once: %m; use --all",
				 TARGET_CGROUPS_MAX);
	cgroup_list_processes(cgroup_fd, &pids);
	vec_foreach(pid, &pids) {
		int r = is_allowed(spec, *pid) ? add(targets, *pid, error) : 0;

		if (r < 0)
			return r;
		idmap_set(&added, *pid, r);
	}
	pids.count = 0;
	cgroup_list_processes(cgroup_fd, &pids);
	vec_foreach(pid, &pids)
		idmap_remove(&added, *pid);
	idmap_foreach(entry, &added)
		bpf_map_delete_elem(targets, &(pid_t){ entry->key });
	return 0;
}

void target_map_remove_cgroup(int cgroups, uint64_t id)
{
	bpf_map_delete_elem(cgroups, &id);
}

void target_map_list(const struct target_spec *spec, int targets, pid_list *pids)
{
	AUTO_VEC pid_list running = { 0 };

	/* Not by walking the map, which starts over whenever the kernel deletes the current key. */
	proc_list_processes(&running);
	vec_foreach(pid, &running)
		if (spec->all || target_map_has(targets, *pid))
			vec_push(pids, *pid);
}
