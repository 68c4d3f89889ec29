/* What trace mode reads beyond core.h. */
#pragma once

#include "vmlinux/core.h"

#define PF_FORKNOEXEC 0x40
#define VM_WRITE 2

struct vm_area_struct {
	unsigned long vm_flags;
} __attribute__((preserve_access_index));

struct linux_binprm {
	const char *filename;
} __attribute__((preserve_access_index));

struct mm_struct___calls {
	unsigned long exec_vm; /* pages that are executable and not writable */
} __attribute__((preserve_access_index));
