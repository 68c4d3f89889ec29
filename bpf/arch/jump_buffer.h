/* What setjmp() leaves in its buffer. */
#pragma once

#ifdef __TARGET_ARCH_x86
#include "bpf/arch/x86/jump_buffer.h"
#endif
