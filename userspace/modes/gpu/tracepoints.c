#include "modes/gpu/tracepoints.h"

#include "base/cleanup.h"

#include <bpf/bpf.h>

/*
 * Linux 6.17 renamed the scheduler's tracepoints. amdgpu's own see only some jobs, or see them
 * later.
 */
const struct gpu_hook_info gpu_hooks[GPU_HOOK_COUNT] = {
	[GPU_HOOK_SIGNAL] = { "gpu_signal",
			      "the times at which dependencies are met",
			      { "dma_fence_signaled" } },
	[GPU_HOOK_DONE] = { "gpu_done",
			    "the ends of jobs that began before the capture",
			    { "drm_sched_job_done", "drm_sched_process_job" } },
	[GPU_HOOK_RUN] = { "gpu_run",
			   "the starts of jobs",
			   { "drm_sched_job_run", "drm_run_job", "amdgpu_sched_run_job" } },
	[GPU_HOOK_HELD] = { "gpu_dependency",
			    "waits for a VMID, a gang or isolation",
			    { "drm_sched_job_unschedulable", "drm_sched_job_wait_dep" } },
	[GPU_HOOK_DEPENDENCY] = { "gpu_dependency", NULL, { "drm_sched_job_add_dep" } },
	[GPU_HOOK_SUBMIT] = { "gpu_submit",
			      "submitters and their stacks",
			      { "drm_sched_job_queue", "drm_sched_job", "amdgpu_cs_ioctl" } },
	[GPU_HOOK_USER_SUBMIT] = { "gpu_user_submit", NULL, { "amdgpu_userq_emit_fence" } },
	[GPU_HOOK_WAKING] = { "gpu_waking", "the jobs that end waits", { "sched_waking" } },
	[GPU_HOOK_SWITCH] = { "gpu_switch", "waits on sync objects", { "sched_switch" } },
	[GPU_HOOK_WORK_END] = { "gpu_work_end", "resets", { "workqueue_execute_end" } },
	[GPU_HOOK_WORK_BEGIN] = { "gpu_work_begin", "hangs", { "workqueue_execute_start" } },
	[GPU_HOOK_WAIT_END] = { "gpu_wait_end", "waits on fences", { "dma_fence_wait_end" } },
	[GPU_HOOK_WAIT_BEGIN] = { "gpu_wait_begin", "waits on fences", { "dma_fence_wait_start" } },
	[GPU_HOOK_MOVE] = { "gpu_move", "buffer moves", { "amdgpu_bo_move" } },
	[GPU_HOOK_FLUSH] = { "gpu_flush", "VM flushes", { "amdgpu_vm_flush" } },
	[GPU_HOOK_INTERRUPT] = { "gpu_interrupt", "faults", { "amdgpu_iv" } },
};

bool gpu_driver_is_loaded(void)
{
	return access("/sys/module/amdgpu", F_OK) == 0;
}

int gpu_driver_check(struct error *error)
{
	if (!gpu_driver_is_loaded())
		return error_set(error, ENODEV,
				 "cannot trace the GPU: the amdgpu driver is not loaded; "
				 "GPU mode needs an AMD card that amdgpu drives");
	/*
	 * Only a loadable module has this file. A built-in driver's types are among the kernel's.
	 */
	if (access("/sys/module/amdgpu/initstate", F_OK) == 0 &&
	    access("/sys/kernel/btf/amdgpu", F_OK) < 0)
		return error_set(
			error, ENODEV,
			"cannot trace the GPU: the amdgpu module has no BTF; use the module "
			"that comes with a kernel built with CONFIG_DEBUG_INFO_BTF_MODULES");
	return 0;
}

int gpu_hook_attach(enum gpu_hook hook, int program_fd, int *choice)
{
	for (*choice = 0; gpu_hooks[hook].tracepoints[*choice]; ++*choice) {
		int link =
			bpf_raw_tracepoint_open(gpu_hooks[hook].tracepoints[*choice], program_fd);

		if (link != -ENOENT)
			return link;
	}
	return -ENOENT;
}

/* With an empty program. */
static int try_hook(enum gpu_hook hook)
{
	static const struct bpf_insn return_zero[] = {
		{ .code = BPF_ALU64 | BPF_MOV | BPF_K, .dst_reg = BPF_REG_0 },
		{ .code = BPF_JMP | BPF_EXIT },
	};
	AUTO_CLOSE int program = bpf_prog_load(BPF_PROG_TYPE_RAW_TRACEPOINT, NULL, "Dual MIT/GPL",
					       return_zero, ARRAY_SIZE(return_zero), NULL);
	AUTO_CLOSE int link = -1;
	int choice;

	if (program < 0)
		return program;
	link = gpu_hook_attach(hook, program, &choice);
	return MIN(link, 0);
}

int gpu_support_check(struct error *error)
{
	char missing[sizeof(error->text)] = "";
	int r = gpu_driver_check(error);

	if (r < 0)
		return r;
	for (int hook = 0; hook < GPU_HOOK_COUNT; hook++) {
		size_t length = strlen(missing);

		r = try_hook(hook);
		if (r == -ENOENT && gpu_hooks[hook].feature)
			snprintf(missing + length, sizeof(missing) - length, "%s%s (%s)",
				 length ? ", " : "", gpu_hooks[hook].tracepoints[0],
				 gpu_hooks[hook].feature);
		else if (r < 0 && r != -ENOENT)
			return error_set(error, r,
					 "cannot try amdgpu's tracepoints: %m; run as root");
	}
	if (*missing)
		return error_set(
			error, ENOENT,
			"GPU mode works without these tracepoints, which this kernel lacks: %s",
			missing);
	return 0;
}
