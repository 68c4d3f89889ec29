/* What debuggers.bpf.c reads beyond core.h. */
#pragma once

#include "vmlinux/core.h"

#define MMF_HAS_UPROBES 19

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct task_struct___debuggers {
	unsigned int ptrace;
};

struct mm_struct___debuggers {
	unsigned long start_stack, exec_vm;
};

struct bpf_iter_meta___debuggers {
	struct seq_file *seq;
};

struct bpf_iter__task___debuggers {
	struct bpf_iter_meta___debuggers *meta;
};

#pragma clang attribute pop
