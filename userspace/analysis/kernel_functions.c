/* The names are those of Linux on x86-64. */
#include "analysis/kernel_functions.h"

#include "base/macros.h"
#include "base/text.h"

#include <fnmatch.h>

static const struct {
	const char *glob;
	enum kernel_function_role role;
} known_functions[] = {
	{ "asm_*", KERNEL_INTERRUPT_ENTRY },
	{ "entry_SYSCALL*", KERNEL_SYSTEM_CALL_ENTRY },
	{ "asm_exc_int3", KERNEL_PROBE_TRAP },
	{ "asm_exc_debug", KERNEL_PROBE_TRAP },
	{ "uprobe_notify_resume", KERNEL_PROBE_TRAP },
	/* A system call without arguments has several names, of which the kernel gives any. */
	{ "__*_sys_uprobe", KERNEL_PROBE_SYSTEM_CALL },
	{ "__*_sys_uretprobe", KERNEL_PROBE_SYSTEM_CALL },
	{ "uprobe_*", KERNEL_PROBE_UPKEEP },
	{ "bpf_prog_*_calls_*", KERNEL_PROBE_UPKEEP },
	{ "bpf_prog_*_tracectl_*", KERNEL_PROBE_UPKEEP },
	{ "perf_swevent_hrtimer", KERNEL_SAMPLING_INTERRUPT },
	{ "bpf_overflow_handler", KERNEL_SAMPLING_INTERRUPT },
};

uint32_t kernel_function_roles(const char *name)
{
	uint32_t roles = 0;

	for (size_t i = 0; i < ARRAY_SIZE(known_functions); i++) {
		if (fnmatch(known_functions[i].glob, name, 0) == 0)
			roles |= known_functions[i].role;
	}
	return roles;
}

bool is_probe_trampoline(const char *object_path)
{
	return text_after(object_path, "[uprobes");
}
