/*
 * The kernel's types, with only the fields that the shared BPF headers read. CO-RE finds each field
 * in the running kernel, so order and gaps here mean nothing. A program that needs more fields of
 * one of these declares a flavour of its own, such as struct task_struct___wall.
 */
#pragma once

#include <linux/bpf.h>
#include <linux/ptrace.h>
#include <linux/types.h>
#include <stdbool.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>
#include <bpf/bpf_tracing.h>

#define PF_KTHREAD 0x00200000

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

typedef struct {
	int counter;
} atomic_t;

typedef struct {
	__u32 val;
} kuid_t;

typedef struct {
	__u32 val;
} kgid_t;

struct ns_common {
	unsigned int inum;
};

struct pid_namespace {
	struct ns_common ns;
};

struct user_namespace {
	struct user_namespace *parent;
	int level;
	kuid_t owner;
};

struct upid {
	int nr;
	struct pid_namespace *ns;
};

struct pid {
	unsigned int level;
	struct upid numbers[1];
};

struct cred {
	kuid_t uid, euid, suid;
	kgid_t gid, egid, sgid;
	struct {
		__u64 bits; /* the kernel has had two forms of these 8 bytes */
	} cap_permitted;
	struct user_namespace *user_ns;
};

struct kernfs_node {
	__u64 id;
};

struct cgroup_subsys_state {
	struct cgroup_subsys_state *parent;
	struct cgroup *cgroup;
};

struct cgroup {
	struct cgroup_subsys_state self;
	struct kernfs_node *kn;
};

struct css_set {
	struct cgroup *dfl_cgrp;
};

struct xol_area {
	unsigned long vaddr;
};

struct uprobes_state {
	struct xol_area *xol_area;
};

struct mm_struct {
	unsigned long start_stack, arg_start, arg_end;
	unsigned long flags;
	struct uprobes_state uprobes_state;
};

/* From 6.18 the flags are a bitmap. */
struct mm_struct___bitmap {
	struct {
		__u64 bits;
	} flags;
};

/* The newest kernels keep the dumpable mode here, and no longer in the mm's flags. */
enum task_dumpable {
	TASK_DUMPABLE_OFF
};

struct task_exec_state {
	enum task_dumpable dumpable;
};

struct return_instance {
	unsigned long stack;
	unsigned long orig_ret_vaddr;
	struct return_instance *next;
};

struct uprobe_task {
	unsigned int depth;
	unsigned long vaddr, xol_vaddr;
	struct uprobe *active_uprobe;
	struct return_instance *return_instances;
};

struct signal_struct {
	atomic_t live;
	int group_exit_code;
};

struct sigaction {
	void (*sa_handler)(int);
};

struct k_sigaction {
	struct sigaction sa;
};

struct task_struct {
	unsigned int flags;
	unsigned int in_execve : 1;
	int pid, tgid;
	__u64 start_time;
	char comm[16];
	struct mm_struct *mm;
	struct task_exec_state *exec_state;
	struct task_struct *group_leader;
	struct pid *thread_pid;
	struct signal_struct *signal;
	const struct cred *real_cred;
	struct css_set *cgroups;
	struct uprobe_task *utask;
};

#pragma clang attribute pop
