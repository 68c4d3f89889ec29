/* What the wall clock, the process counters and GPU mode read of the kernel's types, beyond core.h.
 */
#pragma once

#include "vmlinux/core.h"

#define TASK_RUNNING 0
#define TASK_INTERRUPTIBLE 0x1
#define TASK_UNINTERRUPTIBLE 0x2
#define TASK_DEAD 0x80
#define TASK_WAKING 0x200
#define PF_EXITING 0x4

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct list_head {
	struct list_head *next;
};

struct sched_entity {
	__u64 sum_exec_runtime, prev_sum_exec_runtime;
};

struct inode___sched {
	unsigned short i_mode;
};

struct file___sched {
	struct inode___sched *f_inode;
};

struct fdtable {
	unsigned int max_fds;
	struct file___sched **fd;
};

struct files_struct {
	struct fdtable *fdt;
};

struct task_struct___sched {
	unsigned int __state;
	int exit_state;
	int on_cpu; /* a byte in newer kernels */
	unsigned int in_iowait : 1;
	unsigned int flags;
	void *stack;
	struct sched_entity se;
	unsigned long nvcsw, nivcsw, min_flt, maj_flt;
	struct list_head thread_node;
	struct files_struct *files;
	void *bpf_storage;
};

/* The counts are those of the threads that are gone. */
struct signal_struct___sched {
	struct list_head thread_head;
	unsigned long long sum_sched_runtime;
	unsigned long nvcsw, nivcsw, min_flt, maj_flt, maxrss;
};

struct percpu_counter {
	__s64 count;
};

struct mm_struct___sched {
	unsigned long hiwater_rss;
	struct percpu_counter rss_stat[4];
};

/* Before 6.2. */
struct mm_rss_stat {
	struct {
		__s64 counter;
	} count[4];
};

struct mm_struct___atomic {
	struct mm_rss_stat rss_stat;
};

struct bpf_iter__task {
	struct task_struct *task;
};

#pragma clang attribute pop

static __always_inline struct task_struct___sched *task_sched(struct task_struct *task)
{
	return (struct task_struct___sched *)task;
}
