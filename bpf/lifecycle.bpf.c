// SPDX-License-Identifier: MIT OR GPL-2.0
/*
 * Keeps the list of targets as tasks fork, move and exit, and reports each change. This object also
 * owns the maps that the modes' objects share.
 */
#include "bpf/lib/counters.bpf.h"
#include "bpf/lib/kernel_names.bpf.h"
#include "bpf/lib/ring.bpf.h"
#include "bpf/lib/target.bpf.h"
#include "bpf/runtimes/maps.bpf.h"
#include "bpf/unwind/maps.bpf.h"

#define CGROUP_MAX_DEPTH 64

char LICENSE[] SEC("license") = "Dual MIT/GPL";

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 512 * 1024);
} lifecycle SEC(".maps");

/* A set, by id. */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, TARGET_CGROUPS_MAX);
	__type(key, __u64);
	__type(value, __u8);
} target_cgroups SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct lifecycle_exec);
} exec_reports SEC(".maps");

/* How often a process has entered a cgroup that is no target, as a container's first one does. */
__u64 cgroup_entries;
/* Reports that did not fit, and processes that `targets` had no room for. */
__u64 reports_lost, targets_refused;
/* Children of targets that are none themselves, and have a copy of their parent's memory. */
__u64 strays;
/* How often a target's thread has begun or ended, made an exec or moved. */
__u64 turnover;
/* Set by user space while a new child needs nothing done for it. */
__u32 forks_can_wait;

static __always_inline void describe(struct lifecycle_event *event, enum lifecycle_kind kind,
				     struct task_struct *task, struct task_ids ids, __u32 parent)
{
	event->time_ns = bpf_ktime_get_ns();
	event->cgroup_id = BPF_CORE_READ(task, cgroups, dfl_cgrp, kn, id);
	event->kind = kind;
	event->pid = ids.pid;
	event->tid = ids.tid;
	event->parent = parent;
	BPF_CORE_READ_INTO(&event->name, task, comm);
}

static __always_inline void report(enum lifecycle_kind kind, struct task_struct *task,
				   struct task_ids ids, __u32 parent)
{
	struct lifecycle_event *event = bpf_ringbuf_reserve(&lifecycle, sizeof(*event), 0);

	__sync_fetch_and_add(&turnover, 1);
	if (!event) {
		__sync_fetch_and_add(&reports_lost, 1);
		return;
	}
	describe(event, kind, task, ids, parent);
	/* A new program may need probes at once, and a new thread a timer. */
	if (!forks_can_wait || kind == LIFECYCLE_MOVE || kind == LIFECYCLE_EXEC ||
	    bpf_ringbuf_query(&lifecycle, BPF_RB_AVAIL_DATA) >
		    bpf_ringbuf_query(&lifecycle, BPF_RB_RING_SIZE) / 4)
		bpf_ringbuf_submit(event, BPF_RB_FORCE_WAKEUP);
	else
		bpf_ringbuf_submit(event, BPF_RB_NO_WAKEUP);
}

/* The arguments are read here, since the process may be gone before user space could look. */
static __always_inline bool report_with_arguments(struct task_struct *task, struct task_ids ids)
{
	__u32 zero = 0;
	struct lifecycle_exec *exec = bpf_map_lookup_elem(&exec_reports, &zero);
	__u64 start = BPF_CORE_READ(task, mm, arg_start);
	__u64 size = BPF_CORE_READ(task, mm, arg_end) - start;

	if (size > sizeof(exec->arguments))
		size = sizeof(exec->arguments);
	if (!exec || bpf_probe_read_user(exec->arguments, size, (const void *)start) != 0)
		return false;
	describe(&exec->event, LIFECYCLE_EXEC, task, ids, 0);
	exec->size = size;
	__sync_fetch_and_add(&turnover, 1);
	return bpf_ringbuf_output(&lifecycle, exec,
				  offsetof(struct lifecycle_exec, arguments) + size,
				  BPF_RB_FORCE_WAKEUP) == 0;
}

__noinline int task_is_in_target_cgroup(__u64 task)
{
	struct cgroup *cgroup = BPF_CORE_READ((struct task_struct *)task, cgroups, dfl_cgrp);

	for (int depth = 0; cgroup && depth < CGROUP_MAX_DEPTH; depth++) {
		__u64 id = BPF_CORE_READ(cgroup, kn, id);

		if (bpf_map_lookup_elem(&target_cgroups, &id))
			return true;
		cgroup = BPF_CORE_READ(cgroup, self.parent, cgroup);
	}
	return false;
}

static __always_inline bool enlist(const struct capture_settings *set, struct task_struct *task,
				   __u32 pid)
{
	__u64 start_time = BPF_CORE_READ(task, group_leader, start_time);

	if (!target_is_allowed(set, task))
		return false;
	if (set->all || bpf_map_update_elem(&targets, &pid, &start_time, BPF_ANY) == 0)
		return true;
	__sync_fetch_and_add(&targets_refused, 1);
	return false;
}

static __always_inline void dismiss(struct task_struct *task, struct task_ids ids)
{
	if (bpf_map_delete_elem(&targets, &ids.pid) == 0)
		report(LIFECYCLE_EXIT, task, ids, 0);
}

/* Runs before the child does. */
SEC("tp_btf/sched_process_fork")
int BPF_PROG(tracectl_fork, struct task_struct *parent, struct task_struct *child)
{
	const struct capture_settings *set = settings_get();
	struct task_ids ids;
	__u32 parent_pid;
	bool wanted;

	if (!set)
		return 0;
	ids = task_ids_in(set, child);
	if (!ids.pid)
		return 0;
	if (ids.pid != ids.tid) {
		if (target_is_listed(set, ids.pid))
			report(LIFECYCLE_THREAD, child, ids, 0);
		return 0;
	}

	/* Whoever had this pid before is gone: a stranger must not inherit its place. */
	bpf_map_delete_elem(&targets, &ids.pid);
	bpf_map_delete_elem(&unwind_spaces, &ids.pid);
	bpf_map_delete_elem(&runtime_processes, &ids.pid);
	parent_pid = task_ids_in(set, parent).pid;
	if (set->by_cgroup)
		wanted = task_is_in_target_cgroup(task_as_number(child));
	else
		wanted = set->all || (set->children && target_is_listed(set, parent_pid));
	/* With CLONE_INTO_CGROUP there is no move. */
	if (!wanted && child->cgroups != parent->cgroups)
		__sync_fetch_and_add(&cgroup_entries, 1);
	if (wanted && enlist(set, child, ids.pid)) {
		runtime_inherit(ids.pid, parent_pid);
		report(LIFECYCLE_FORK, child, ids, parent_pid);
	} else if (target_is_listed(set, parent_pid)) {
		__sync_fetch_and_add(&strays, child->mm != parent->mm);
		/* It may have inherited a timer that was meant for a target. */
		__sync_fetch_and_add(&turnover, set->children || set->by_cgroup);
	}
	return 0;
}

SEC("tp_btf/sched_process_exec")
int BPF_PROG(tracectl_exec, struct task_struct *task)
{
	const struct capture_settings *set = settings_get();
	struct task_ids ids;

	if (!set)
		return 0;
	ids = task_ids_in(set, task);
	bpf_map_delete_elem(&unwind_spaces, &ids.pid);
	if (!target_is_allowed(set, task))
		dismiss(task, ids);
	else if (target_is_listed(set, ids.pid) &&
		 !(set->command_lines && report_with_arguments(task, ids)))
		report(LIFECYCLE_EXEC, task, ids, 0);
	return 0;
}

SEC("tp_btf/cgroup_attach_task")
int BPF_PROG(tracectl_move, struct cgroup *to, const char *path, struct task_struct *task)
{
	const struct capture_settings *set = settings_get();
	struct task_ids ids;

	/* A move in a v1 hierarchy, or of a single thread, does not move the process. */
	if (!set || BPF_CORE_READ(task, cgroups, dfl_cgrp) != to || task->pid != task->tgid)
		return 0;
	ids = task_ids_in(set, task);
	if (!ids.pid)
		return 0;
	if (set->by_cgroup && !task_is_in_target_cgroup(task_as_number(task))) {
		__sync_fetch_and_add(&cgroup_entries, 1);
		dismiss(task, ids);
	} else if (set->by_cgroup ? enlist(set, task, ids.pid) : target_is_listed(set, ids.pid)) {
		report(LIFECYCLE_MOVE, task, ids, 0);
	}
	return 0;
}

SEC("tp_btf/sched_process_exit")
int BPF_PROG(tracectl_exit, struct task_struct *task)
{
	const struct capture_settings *set = settings_get();
	struct task_ids ids;

	if (!set)
		return 0;
	ids = task_ids_in(set, task);
	if (!target_is_listed(set, ids.pid))
		return 0;
	report(LIFECYCLE_THREAD_EXIT, task, ids, 0);
	if (BPF_CORE_READ(task, signal, live.counter) != 0)
		return 0;
	if (target_is_allowed(set, task))
		counters_emit(task_as_number(task), true);
	report(LIFECYCLE_EXIT, task, ids, 0);
	/* In a pid namespace this is the last chance: a freed task has no number there. */
	if (set->pid_namespace)
		bpf_map_delete_elem(&targets, &ids.pid);
	return 0;
}

/* A process stays listed until here, so that the time it takes to exit is sampled too. */
SEC("tp_btf/sched_process_free")
int BPF_PROG(tracectl_free, struct task_struct *task)
{
	const struct capture_settings *set = settings_get();
	__u32 pid = task->tgid;
	__u64 *start_time;

	if (!set || set->pid_namespace || task->pid != task->tgid)
		return 0;
	start_time = bpf_map_lookup_elem(&targets, &pid);
	if (start_time && (!*start_time || *start_time == task->start_time))
		bpf_map_delete_elem(&targets, &pid);
	return 0;
}
