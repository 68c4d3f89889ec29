#include "analysis/gpu/read.h"

#include "base/text.h"

struct filter {
	struct source *source;
	const struct gpu_sink *sink;
};

static bool in_window(const struct filter *filter, uint64_t start_ns, uint64_t end_ns)
{
	return source_clip(filter->source, &start_ns, &end_ns);
}

static void filter_job(void *context, const struct gpu_job *job)
{
	const struct filter *filter = context;

	if (filter->sink->job && source_selects_thread(filter->source, job->thread) &&
	    in_window(filter, job->first_ns, job->last_ns))
		filter->sink->job(filter->sink->context, job);
}

static void filter_wait(void *context, const struct gpu_wait *wait)
{
	const struct filter *filter = context;
	struct gpu_wait clipped = *wait;

	if (filter->sink->wait && source_selects_thread(filter->source, wait->thread) &&
	    source_clip(filter->source, &clipped.begin_ns, &clipped.end_ns))
		filter->sink->wait(filter->sink->context, &clipped);
}

static void filter_event(void *context, const struct trace_event *event,
			 const struct gpu_ring *ring)
{
	const struct filter *filter = context;
	/* The others are the device's, unless they are known to be a target's. */
	bool has_owner =
		event->thread || (event->kind == TRACE_GPU && event->gpu.what == TRACE_GPU_MOVE);

	if (filter->sink->event && in_window(filter, event->time_ns, event->time_ns) &&
	    (!has_owner || source_selects_thread(filter->source, event->thread)))
		filter->sink->event(filter->sink->context, event, ring);
}

/* Whether a file takes up where another, whose events reach to `latest_ns`, left off. */
static bool continues(const struct source *source, size_t before, size_t file, uint64_t latest_ns)
{
	const struct trace_header *header = trace_reader_header(source->reader, file);

	return streq(header->host, trace_reader_header(source->reader, before)->host) &&
	       header->wall_ns >= source_wall_time(source, latest_ns);
}

int gpu_read(struct source *source, const struct gpu_sink *sink, struct error *error)
{
	struct filter filter = { source, sink };
	CLEANUP(gpu_assembler_freep)
	struct gpu_assembler *assembler = gpu_assembler_new(
		&(struct gpu_sink){ filter_job, filter_wait, filter_event, &filter });
	struct trace_event event;
	uint64_t latest_ns = 0;
	size_t file = 0;
	int r;

	source_begin(source, MODE_BIT(MODE_GPU));
	while ((r = source_next_unfiltered(source, &event, error)) > 0) {
		size_t current = trace_reader_current_file(source->reader);

		if (current != file && latest_ns && !continues(source, file, current, latest_ns)) {
			gpu_assembler_finish(assembler, latest_ns);
			latest_ns = 0;
		}
		file = current;
		if (event.kind == TRACE_GPU)
			latest_ns = MAX(latest_ns, event.time_ns);
		if (event.kind == TRACE_COUNTER && !event.thread &&
		    text_after(event.counter.name, TRACE_GPU_COUNTER_PREFIX))
			filter_event(&filter, &event, NULL);
		gpu_assembler_add(assembler, &event);
	}
	if (r == 0)
		gpu_assembler_finish(assembler, trace_reader_summary(source->reader)->end_ns);
	return r;
}

uint64_t gpu_busy_in_window(const struct source *source, const struct gpu_job *job)
{
	uint64_t start_ns = job->start_ns, end_ns = start_ns + gpu_job_busy_ns(job);

	return source_clip(source, &start_ns, &end_ns) ? end_ns - start_ns : 0;
}
