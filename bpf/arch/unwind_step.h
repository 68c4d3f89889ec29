/* unwind_step(), which moves a cursor from a frame to its caller's by one rule. */
#pragma once

#ifdef __TARGET_ARCH_x86
#include "bpf/arch/x86/unwind_step.h"
#endif
