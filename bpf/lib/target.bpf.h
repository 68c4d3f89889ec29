/*
 * Whether a task is a target, and its ids as user space knows them. lifecycle.bpf.c keeps the list.
 */
#pragma once

#include "bpf/lib/settings.bpf.h"

#define NAMESPACE_MAX_LEVEL 32
#define DUMPABLE_MASK 3
#define DUMPABLE_BY_OWNER 1

/* By pid. The value is the process's start time, or 0 if it was found running. */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, TARGETS_MAX);
	__type(key, __u32);
	__type(value, __u64);
} targets SEC(".maps");

/* In our pid namespace; 0 for a task that is outside it. */
struct task_ids {
	__u32 pid, tid;
};

/*
 * The verifier goes through a global function only once, but lets no kernel pointer be its
 * argument. A copy that a helper has made is a plain number.
 */
static __always_inline __u64 task_as_number(struct task_struct *task)
{
	__u64 number = 0;

	bpf_probe_read_kernel(&number, sizeof(number), &task);
	return number;
}

__noinline __weak int task_pid_in(__u64 task, __u32 pid_namespace)
{
	struct pid *pid = BPF_CORE_READ((struct task_struct *)task, thread_pid);
	__u32 levels = BPF_CORE_READ(pid, level);
	char *numbers = (char *)pid + bpf_core_field_offset(struct pid, numbers);

	for (__u32 level = 1; level <= levels && level <= NAMESPACE_MAX_LEVEL; level++) {
		struct upid *number = (void *)(numbers + level * bpf_core_type_size(struct upid));

		if (BPF_CORE_READ(number, ns, ns.inum) == pid_namespace)
			return BPF_CORE_READ(number, nr);
	}
	return 0;
}

static __always_inline __u64 mm_flags(struct mm_struct *mm)
{
	__u64 flags = 0;

	if (bpf_core_field_exists(mm->flags))
		return BPF_CORE_READ(mm, flags);
	bpf_core_read(&flags, sizeof(flags), &((struct mm_struct___bitmap *)mm)->flags);
	return flags;
}

static __always_inline bool task_is_dumpable(struct task_struct *task)
{
	struct mm_struct *mm = BPF_CORE_READ(task, mm);

	if (bpf_core_field_exists(task->exec_state))
		return BPF_CORE_READ(task, exec_state, dumpable) == DUMPABLE_BY_OWNER;
	return !mm || (mm_flags(mm) & DUMPABLE_MASK) == DUMPABLE_BY_OWNER;
}

/* The kernel's rule for ptrace, less the security modules. */
__noinline __weak int task_is_open_to(__u64 task, __u32 uid, __u32 gid)
{
	const struct cred *cred = BPF_CORE_READ((struct task_struct *)task, real_cred);
	struct user_namespace *user_ns = BPF_CORE_READ(cred, user_ns);
	__u64 capabilities = ~0ULL;

	if (!task_is_dumpable((struct task_struct *)task))
		return false;
	/* A user has every capability inside a user namespace that they made. */
	for (int i = 0; i < NAMESPACE_MAX_LEVEL && BPF_CORE_READ(user_ns, level) > 1; i++)
		user_ns = BPF_CORE_READ(user_ns, parent);
	if (BPF_CORE_READ(user_ns, level) == 1 && BPF_CORE_READ(user_ns, owner.val) == uid)
		return true;
	bpf_core_read(&capabilities, sizeof(capabilities), &cred->cap_permitted);
	return !capabilities && BPF_CORE_READ(cred, uid.val) == uid &&
	       BPF_CORE_READ(cred, euid.val) == uid && BPF_CORE_READ(cred, suid.val) == uid &&
	       BPF_CORE_READ(cred, gid.val) == gid && BPF_CORE_READ(cred, egid.val) == gid &&
	       BPF_CORE_READ(cred, sgid.val) == gid;
}

static __always_inline struct task_ids task_ids_in(const struct capture_settings *set,
						   struct task_struct *task)
{
	if (!set->pid_namespace)
		return (struct task_ids){ BPF_CORE_READ(task, tgid), BPF_CORE_READ(task, pid) };
	return (struct task_ids){ task_pid_in((__u64)BPF_CORE_READ(task, group_leader),
					      set->pid_namespace),
				  task_pid_in(task_as_number(task), set->pid_namespace) };
}

static __always_inline bool target_is_listed(const struct capture_settings *set, __u32 pid)
{
	return pid && (set->all || bpf_map_lookup_elem(&targets, &pid));
}

static __always_inline bool target_is_allowed(const struct capture_settings *set,
					      struct task_struct *task)
{
	return !set->restricted || task_is_open_to(task_as_number(task), set->uid, set->gid);
}

/* Both fill in `ids` whether or not the task is a target. */

static __always_inline bool task_is_target(struct task_struct *task, struct task_ids *ids)
{
	const struct capture_settings *set = settings_get();

	*ids = (struct task_ids){ 0 };
	if (!set)
		return false;
	*ids = task_ids_in(set, task);
	return target_is_listed(set, ids->pid) && target_is_allowed(set, task);
}

static __always_inline bool current_is_target(struct task_ids *ids)
{
	const struct capture_settings *set = settings_get();
	__u64 both = bpf_get_current_pid_tgid();

	if (!set || set->pid_namespace || set->restricted)
		return task_is_target((struct task_struct *)bpf_get_current_task(), ids);
	*ids = (struct task_ids){ both >> 32, both };
	return target_is_listed(set, ids->pid);
}
