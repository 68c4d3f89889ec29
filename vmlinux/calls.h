/* What trace mode reads beyond core.h. */
#pragma once

#include "vmlinux/core.h"

struct mm_struct___calls {
	unsigned long exec_vm; /* pages that are executable and not writable */
} __attribute__((preserve_access_index));
