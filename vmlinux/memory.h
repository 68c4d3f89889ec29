/* What memory mode reads of the kernel's types, beyond core.h. */
#pragma once

#include "vmlinux/core.h"

#define VM_SHARED 0x8
#define VM_HUGETLB 0x400000

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct task_struct___memory {
	__u64 self_exec_id;
};

struct maple_tree {
	void *ma_root;
};

struct mm_struct___memory {
	struct maple_tree mm_mt;
	unsigned long brk;
	struct {
		__s64 counter;
	} hugetlb_usage;
};

struct vm_area_struct {
	unsigned long vm_start, vm_end, vm_flags;
	struct file *vm_file;
};

#pragma clang attribute pop
