#include "modes/sampling/sampling.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/io.h"
#include "bpf/abi/events_wall.h"
#include "modes/sampling/wall.h"
#include "pipeline/kernel_types.h"
#include "target/cpu_events.h"

#include "sampling.skel.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/sysinfo.h>

#define RATE_LIMIT_PATH "/proc/sys/kernel/perf_event_max_sample_rate"
#define SPARSE_FREQUENCY 20

struct sampling {
	const struct mode_host *host;
	/* One of the two, by the clock. */
	struct sampling_bpf *skeleton;
	struct wall *wall;
	/*
	 * Per CPU and not per thread: a thread's own timer would start afresh with it, and so never
	 * fire in one that is shorter than the period.
	 */
	struct cpu_events timers;
};

static int set_program(void *context, int cpu, int fd, struct error *error)
{
	struct sampling *sampling = context;
	int program = bpf_program__fd(sampling->wall ? wall_timer_program(sampling->wall)
						     : sampling->skeleton->progs.tracectl_sample);

	if (ioctl(fd, PERF_EVENT_IOC_SET_BPF, program) < 0)
		return error_set(error, errno, "cannot attach to the timer of CPU %d: %m", cpu);
	return 0;
}

/* Past its limit the kernel skips samples without a word. */
static int check_frequency(uint32_t frequency, struct error *error)
{
	AUTO_FREE char *text = NULL;

	if (read_file_at(AT_FDCWD, RATE_LIMIT_PATH, 64, &text, NULL) < 0 ||
	    frequency <= strtoul(text, NULL, 10))
		return 0;
	return error_set(error, ERANGE,
			 "the kernel allows %lu samples a second; lower --frequency, or raise "
			 "kernel.perf_event_max_sample_rate",
			 strtoul(text, NULL, 10));
}

static void sampling_destroy(void *mode)
{
	struct sampling *sampling = mode;

	cpu_events_close(&sampling->timers);
	sampling_bpf__destroy(sampling->skeleton);
	wall_free(sampling->wall);
	free(sampling);
}

static int load(struct sampling *sampling, struct error *error)
{
	const struct mode_host *host = sampling->host;

	if (host->options->clock == SAMPLE_CLOCK_WALL)
		return wall_new(host, &sampling->wall, error);
	sampling->skeleton = sampling_bpf__open_opts(kernel_types_options());
	if (!sampling->skeleton)
		return error_set(error, errno, "cannot open the sampling program: %m");
	return pipeline_load(host->pipeline, sampling->skeleton->obj, "the sampling program",
			     error);
}

static int sampling_create(const struct mode_host *host, void **mode, struct error *error)
{
	struct sampling *sampling;
	int r = check_frequency(host->options->frequency, error);

	if (r < 0)
		return r;
	sampling = xcalloc(1, sizeof(*sampling));
	sampling->host = host;
	sampling->timers = (struct cpu_events){
		.attr = { .type = PERF_TYPE_SOFTWARE,
			  .config = PERF_COUNT_SW_CPU_CLOCK,
			  .sample_period = NS_PER_SEC / host->options->frequency,
			  .exclude_idle = 1 },
		.what = "the sampling timer",
		.opened = set_program,
		.context = sampling,
	};
	r = load(sampling, error);
	if (r < 0) {
		sampling_destroy(sampling);
		return r;
	}
	*mode = sampling;
	return 0;
}

static int sampling_attach(void *mode, struct error *error)
{
	struct sampling *sampling = mode;
	int r = sampling->wall ? wall_attach(sampling->wall, error) : 0;

	if (r == 0)
		r = cpu_events_update(&sampling->timers, error);
	return MIN(r, 0);
}

static void sampling_maintain(void *mode)
{
	struct sampling *sampling = mode;
	struct error error;

	if (cpu_events_update(&sampling->timers, &error) < 0)
		notify(sampling->host->notifier, "%s", error.text);
	if (sampling->wall)
		wall_maintain(sampling->wall);
}

static void sampling_catch_up(void *mode)
{
	struct sampling *sampling = mode;

	if (sampling->wall)
		wall_catch_up(sampling->wall);
}

static void sampling_detach(void *mode)
{
	struct sampling *sampling = mode;

	cpu_events_close(&sampling->timers);
	if (sampling->wall)
		wall_detach(sampling->wall);
}

static void sampling_summarize(void *mode, UNUSED enum mode_summary why, uint64_t now_ns)
{
	struct sampling *sampling = mode;

	if (sampling->wall)
		wall_summarize(sampling->wall, now_ns);
}

static void write_sample(const struct mode_host *host, const struct event_header *header,
			 size_t size, uint64_t periods)
{
	struct trace_event event = { .time_ns = header->time_ns };

	event.thread = pipeline_thread(host->pipeline, header->tid, header->time_ns);
	if (event.thread) {
		event.kind = TRACE_SAMPLE;
		event.sample.cpu = header->cpu;
		event.sample.extra_periods = periods - 1;
		event.sample.stack = pipeline_stack(host->pipeline, header, size);
	} else {
		event.kind = TRACE_LOST;
		event.lost = (struct trace_lost){ MODE_SAMPLING, 1 };
	}
	trace_write(host->writer, &event, TRACE_QUEUED);
}

static void sampling_decode(void *mode, const struct event_header *header, size_t size)
{
	const struct event_running *running = (const struct event_running *)header;
	struct sampling *sampling = mode;

	if (pipeline_before_command(sampling->host->pipeline))
		return;
	if (header->kind == SAMPLE_BY_CPU_CLOCK)
		write_sample(sampling->host, header, size, 1);
	else if (header->kind != WALL_RUNNING)
		wall_decode_wait(sampling->wall, header, size);
	else if (size >= sizeof(*running))
		write_sample(sampling->host, header, size, running->periods);
}

/* Room for the largest shipped stack, and for the usual ones while a worker wakes up. */
static uint64_t sampling_ring_size(const struct capture_options *options)
{
	if (options->clock == SAMPLE_CLOCK_WALL)
		return options->frequency > 500 ? 4 << 20 : 2 << 20;
	if (options->frequency > 2000)
		return 4 << 20;
	/* With few CPUs, the thread that empties the rings may have to wait for one. */
	if (options->frequency > 500 && get_nprocs() <= 8)
		return 2 << 20;
	return options->frequency > 100 ? 1 << 20 : 512 << 10;
}

static struct mode_needs sampling_needs(const struct capture_options *options)
{
	/* Slow sampling, as on a fleet: nothing is gained by looking often. */
	bool is_sparse =
		options->clock == SAMPLE_CLOCK_CPU && options->frequency <= SPARSE_FREQUENCY;

	return (struct mode_needs){ sampling_ring_size(options),
				    is_sparse ? WATCH_SPARSE : WATCH_STEADY, true };
}

static size_t sampling_stack_offset(const struct event_header *event)
{
	if (event->kind == SAMPLE_BY_CPU_CLOCK)
		return sizeof(*event);
	return event->kind == WALL_RUNNING ? sizeof(struct event_running)
					   : sizeof(struct event_wait);
}

const struct mode_ops sampling_ops = {
	.needs = sampling_needs,
	.stack_offset = sampling_stack_offset,
	.create = sampling_create,
	.attach = sampling_attach,
	.decode = sampling_decode,
	.maintain = sampling_maintain,
	.catch_up = sampling_catch_up,
	.detach = sampling_detach,
	.summarize = sampling_summarize,
	.destroy = sampling_destroy,
};
