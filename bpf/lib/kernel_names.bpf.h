/*
 * Asks the kernel for the name of one of its addresses. Unlike /proc/kallsyms, that takes no time
 * to load, knows where each function ends, and sees modules that came a moment ago.
 */
#pragma once

#include "bpf/abi/maps.h"
#include "vmlinux/core.h"

char kernel_name[KERNEL_NAME_SIZE];

/* Never attached: user space runs it, with the address as its one argument. */
SEC("raw_tp")
int tracectl_name(__u64 *arguments)
{
	static const char format[] = "%pS";
	__u64 address = arguments[0];

	return bpf_snprintf(kernel_name, sizeof(kernel_name), format, &address, sizeof(address));
}
