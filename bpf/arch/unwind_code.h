/* What a stack walk can tell from a few bytes of machine code, in the kernel or in user space. */
#pragma once

#ifdef __TARGET_ARCH_x86
#include "bpf/arch/x86/unwind_code.h"
#endif
