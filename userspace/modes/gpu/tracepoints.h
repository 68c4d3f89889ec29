/* What GPU mode needs of the kernel: the driver, and the tracepoints under all of their names. */
#pragma once

#include "base/error.h"

#include <stdbool.h>

/*
 * In the order of attaching: ends before beginnings, so that what is seen to begin is seen to end.
 */
enum gpu_hook {
	GPU_HOOK_SIGNAL,
	GPU_HOOK_DONE,
	GPU_HOOK_RUN,
	GPU_HOOK_HELD,
	GPU_HOOK_DEPENDENCY,
	GPU_HOOK_SUBMIT,
	GPU_HOOK_USER_SUBMIT,
	GPU_HOOK_WAKING,
	GPU_HOOK_SWITCH,
	GPU_HOOK_WORK_END,
	GPU_HOOK_WORK_BEGIN,
	GPU_HOOK_WAIT_END,
	GPU_HOOK_WAIT_BEGIN,
	GPU_HOOK_MOVE,
	GPU_HOOK_FLUSH,
	GPU_HOOK_INTERRUPT,
	GPU_HOOK_COUNT,
};

struct gpu_hook_info {
	const char *program;	    /* in gpu.bpf.c */
	const char *feature;	    /* what is lost without it; NULL if only new kernels need it */
	const char *tracepoints[4]; /* that will do, the best first; ends with NULL */
};

extern const struct gpu_hook_info gpu_hooks[GPU_HOOK_COUNT];

bool gpu_driver_is_loaded(void);

/* 0, or -ENODEV if amdgpu is not loaded or its types cannot be had. */
int gpu_driver_check(struct error *error);

/*
 * Attaches a program to the first of the hook's tracepoints that the kernel has. Returns the link's
 * descriptor, and in `choice` that tracepoint's index; or -ENOENT if there is none.
 */
int gpu_hook_attach(enum gpu_hook hook, int program_fd, int *choice);

/* For `tracectl doctor`: checks the driver, tries every hook, and names those that are missing. */
int gpu_support_check(struct error *error);
