#include "modes/memory/faults.h"

#include "base/clock.h"
#include "modes/memory/pages.h"
#include "pipeline/kernel_support.h"
#include "pipeline/kernel_types.h"

#include "resident.skel.h"

#include <math.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <sys/sysinfo.h>

#define WHAT "the program for page faults"
#define GRACE_NS (20 * NS_PER_MS)
#define PERIOD_NS (50 * NS_PER_MS)
/* For the sake of time, no fewer pages are followed than one in each half megabyte or so. */
#define SHIFT_MAX 7
/* Each further so many extents halve the share of pages that are followed. */
#define EXTENTS_PER_SHIFT (EXTENTS_MAX / 16)

static int set_program(void *context, int cpu, int fd, struct error *error)
{
	struct faults *faults = context;

	if (ioctl(fd, PERF_EVENT_IOC_SET_BPF,
		  bpf_program__fd(faults->skeleton->progs.resident_fault)) < 0)
		return error_set(error, errno, "cannot attach to the page faults of CPU %d: %m",
				 cpu);
	return 0;
}

static struct cpu_events events_of(struct faults *faults, uint64_t kind)
{
	return (struct cpu_events){
		.attr = { .type = PERF_TYPE_SOFTWARE,
			  .config = kind,
			  .sample_period = 1,
			  .sample_type = PERF_SAMPLE_ADDR },
		.what = "the count of page faults",
		.opened = set_program,
		.context = faults,
	};
}

static uint32_t least_shift(const struct faults *faults)
{
	return __builtin_ctz(faults->host->options->page_sampling);
}

int faults_open(struct faults *faults, const struct mode_host *host, double share,
		struct error *error)
{
	struct resident_bpf *skeleton = resident_bpf__open_opts(kernel_types_options());

	*faults = (struct faults){ .host = host,
				   .skeleton = skeleton,
				   .minor = events_of(faults, PERF_COUNT_SW_PAGE_FAULTS_MIN),
				   .major = events_of(faults, PERF_COUNT_SW_PAGE_FAULTS_MAJ),
				   .share = share,
				   .credit_ns = GRACE_NS };
	if (!skeleton)
		return kernel_support_explain(errno, WHAT, error);
	skeleton->rodata->numbers =
		(__typeof__(skeleton->rodata->numbers)){ SYS_mmap, SYS_munmap, SYS_mremap,
							 SYS_madvise, SYS_brk };
	/* Each CPU adds to the counts in batches of this size. */
	skeleton->rodata->many_file_pages =
		MAX(32, 2 * get_nprocs()) + FAULT_AROUND_SIZE / getpagesize();
	if (pages_skip_small_processes(host->options))
		skeleton->rodata->least_pages = SMALL_PROCESS_BYTES / getpagesize();
	bpf_program__set_autoload(skeleton->progs.resident_system_call,
				  pages_follow_system_calls(host->options));
	skeleton->bss->shift = least_shift(faults);
	return pipeline_load(host->pipeline, skeleton->obj, WHAT, error)
		       ?: pipeline_map_variables(skeleton->maps.bss, skeleton->bss, error);
}

void faults_close(struct faults *faults)
{
	faults_detach(faults);
	resident_bpf__destroy(TAKE(faults->skeleton));
}

static int update_events(struct faults *faults, struct error *error)
{
	int result = cpu_events_update(&faults->minor, error);

	if (result >= 0)
		result = cpu_events_update(&faults->major, error);
	return MIN(result, 0);
}

int faults_attach(struct faults *faults, struct error *error)
{
	int result = faults->is_attached ? 0 : resident_bpf__attach(faults->skeleton);

	faults->is_attached = true;
	faults->since_ns = clock_now();
	return result < 0 ? kernel_support_explain(result, WHAT, error)
			  : update_events(faults, error);
}

void faults_detach(struct faults *faults)
{
	cpu_events_close(&faults->minor);
	cpu_events_close(&faults->major);
	if (faults->is_attached)
		resident_bpf__detach(faults->skeleton);
	faults->is_attached = false;
}

static void keep_to_budget(struct faults *faults, size_t extents, uint64_t now_ns)
{
	uint64_t cost_ns = __atomic_load_n(&faults->skeleton->bss->cost_ns, __ATOMIC_RELAXED);
	double earned = faults->share * (double)(now_ns - faults->since_ns);
	double spent = (double)(cost_ns - faults->cost_ns);
	uint32_t shift = faults->skeleton->bss->shift;

	faults->since_ns = now_ns;
	faults->cost_ns = cost_ns;
	faults->credit_ns = fmin(faults->credit_ns + earned - spent, GRACE_NS);
	if (faults->credit_ns < 0 && 2 * spent > earned)
		shift += (uint32_t)ceil(log2(2 * spent / earned));
	else if (faults->credit_ns > 0 && 2 * spent < earned && shift)
		shift--;
	faults->skeleton->bss->shift =
		MAX(MIN(shift, SHIFT_MAX), MAX(least_shift(faults), extents / EXTENTS_PER_SHIFT));
}

void faults_maintain(struct faults *faults, size_t extents)
{
	uint64_t now_ns = clock_now();
	struct error error;

	if (update_events(faults, &error) < 0)
		notify(faults->host->notifier, "%s", error.text);
	if (faults->share && now_ns >= faults->since_ns + PERIOD_NS)
		keep_to_budget(faults, extents, now_ns);
}
