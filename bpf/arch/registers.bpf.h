/* What BPF programs need of a task's registers, beyond libbpf's PT_REGS_IP() and the like. */
#pragma once

#ifdef __TARGET_ARCH_x86
#include "bpf/arch/x86/registers.bpf.h"
#endif
