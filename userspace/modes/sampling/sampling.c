#include "modes/sampling/sampling.h"

#include "base/alloc.h"
#include "bpf/abi/events_wall.h"
#include "modes/sampling/timers.h"
#include "modes/sampling/wall.h"

#include <sys/sysinfo.h>

#define SPARSE_FREQUENCY 20

struct sampling {
	const struct mode_host *host;
	/* One of the two, by the clock. */
	struct timer_program *program;
	struct wall *wall;
	struct timers *timers;
};

static void sampling_unload(void *preloaded)
{
	timer_program_free(preloaded);
}

static void *sampling_preload(const struct core_object *core)
{
	struct timer_program *program = NULL;
	struct error error;

	timer_program_load(core, &program, &error);
	return program;
}

static void sampling_destroy(void *mode)
{
	struct sampling *sampling = mode;

	timers_free(sampling->timers);
	timer_program_free(sampling->program);
	wall_free(sampling->wall);
	free(sampling);
}

static int load(struct sampling *sampling, struct error *error)
{
	const struct mode_host *host = sampling->host;

	if (host->options->clock == SAMPLE_CLOCK_WALL)
		return wall_new(host, &sampling->wall, error);
	sampling->program = TAKE(host->preloaded[MODE_SAMPLING]);
	if (sampling->program)
		return 0;
	return timer_program_load(pipeline_core(host->pipeline), &sampling->program, error);
}

static int sampling_create(const struct mode_host *host, void **mode, struct error *error)
{
	struct sampling *sampling;
	int r = timers_check_frequency(host->options->frequency, error);

	if (r < 0)
		return r;
	sampling = xcalloc(1, sizeof(*sampling));
	sampling->host = host;
	r = load(sampling, error);
	if (r == 0)
		r = timers_new(host,
			       sampling->wall ? wall_timer_program(sampling->wall)
					      : *sampling->program,
			       &sampling->timers, error);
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

	return r ? MIN(r, 0) : timers_start(sampling->timers, error);
}

static void sampling_maintain(void *mode)
{
	struct sampling *sampling = mode;

	timers_maintain(sampling->timers);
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

	timers_stop(sampling->timers);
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

	return (struct mode_needs){ .ring_size = sampling_ring_size(options),
				    .pace = is_sparse ? WATCH_SPARSE : WATCH_STEADY,
				    .has_stacks = true,
				    .can_share_ring = options->clock == SAMPLE_CLOCK_CPU };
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
	.preload = sampling_preload,
	.unload = sampling_unload,
	.create = sampling_create,
	.attach = sampling_attach,
	.decode = sampling_decode,
	.maintain = sampling_maintain,
	.catch_up = sampling_catch_up,
	.detach = sampling_detach,
	.summarize = sampling_summarize,
	.destroy = sampling_destroy,
};
