/*
 * Unwind rules and registers. Other code may copy and compare a struct unwind_rule and test for
 * UNWIND_NONE, _END, _SIGNAL and _COMPLEX. Of the registers it knows UNWIND_REG_PC, _SP, _FP and
 * _RETURN. Where a frame keeps its return address is the architecture's affair.
 */
#pragma once

#ifdef __TARGET_ARCH_x86
#include "bpf/arch/x86/unwind_rule.h"
#endif
