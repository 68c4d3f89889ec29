/* What the names of the kernel's functions tell about why a thread is in the kernel. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum kernel_function_role {
	KERNEL_INTERRUPT_ENTRY = 1 << 0, /* or that of a trap or a fault */
	KERNEL_SYSTEM_CALL_ENTRY = 1 << 1,
	KERNEL_PROBE_TRAP = 1 << 2,	   /* it handles a breakpoint or a single step */
	KERNEL_PROBE_SYSTEM_CALL = 1 << 3, /* a probe's trampoline calls it, in place of a trap */
	/* It sees to probes at a mapping, a fork or an exit, or is a BPF program of ours. */
	KERNEL_PROBE_UPKEEP = 1 << 4,
	KERNEL_SAMPLING_INTERRUPT = 1 << 5,
};

/* The roles of the kernel's function of that name; most have none. */
uint32_t kernel_function_roles(const char *name);

/* Whether the object is where the kernel keeps trampolines and the instructions that it steps. */
bool is_probe_trampoline(const char *object_path);
