#include "capture/doctor_checks.h"

#include "modes/gpu/rocm/rocm.h"
#include "modes/gpu/tracepoints.h"
#include "modes/sampling/timer_program.h"
#include "pipeline/core_object.h"
#include "pipeline/kernel_support.h"
#include "probes/prober.h"
#include "target/cgroup.h"
#include "target/cpu_events.h"

static int check_programs(struct error *error)
{
	CLEANUP(core_object_close) struct core_object core = { 0 };
	struct timer_program *program = NULL;
	int r = core_object_open(&core, &(struct target_spec){ 0 }, (struct ring_plan){ 0 }, error);

	if (r == 0)
		r = timer_program_load(&core, &program, error);
	timer_program_free(program);
	return r;
}

static int check_timer(struct error *error)
{
	CLEANUP(cpu_events_close)
	struct cpu_events timers = {
		.attr = { .type = PERF_TYPE_SOFTWARE, .config = PERF_COUNT_SW_CPU_CLOCK },
		.what = "the sampling timer",
	};
	int r = cpu_events_update(&timers, error);

	return MIN(r, 0);
}

static int check_cgroups(struct error *error)
{
	AUTO_CLOSE int root = cgroup_open_root();

	return root < 0 ? error_set(error, root, "cgroup v2 is not mounted; mount it") : 0;
}

static int check_probes(struct error *error)
{
	struct prober_support support;

	return prober_check_host(&support, error);
}

const struct doctor_check *doctor_checks(size_t *count)
{
	static const struct doctor_check checks[] = {
		{ "privileges", true, "loading BPF programs", kernel_check_privileges, NULL },
		{ "btf", true, "fitting the programs to this kernel", kernel_check_btf, NULL },
		{ "lockdown", true, "reading the kernel's memory", kernel_check_lockdown, NULL },
		{ "programs", true, "rings, targets and the stack walker", check_programs, NULL },
		{ "cpu-clock", true, "sampling, with no need of a cycle counter", check_timer,
		  NULL },
		{ "cgroups", false, "--cgroup, --container and --unit", check_cgroups, NULL },
		{ "uprobes", false, "--mode trace and --mode coverage", check_probes, NULL },
		{ "amdgpu", false, "--mode gpu: the scheduler's jobs", gpu_support_check,
		  "GPU mode was never tried on a real card. To check its jobs against ftrace:\n"
		  "  trace-cmd record -e gpu_scheduler -- tracectl record --mode gpu -- vkcube --c "
		  "600\n"
		  "'tracectl report' should have as many as 'trace-cmd report' has submits." },
		{ "rocm", false, "--mode gpu: ROCm's kernels, with their times", rocm_support_check,
		  "ROCm's kernels were never tried on a real card. To check them against AMD's "
		  "profiler:\n"
		  "  GPU_FORCE_QUEUE_PROFILING=1 tracectl record --mode gpu -- ./program\n"
		  "  rocprofv3 --kernel-trace --stats -- ./program\n"
		  "'tracectl report' should have the same names and counts, and means within a few "
		  "percent." },
	};

	*count = ARRAY_SIZE(checks);
	return checks;
}
