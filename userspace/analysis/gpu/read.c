#include "analysis/gpu/read.h"

#include "base/text.h"
#include "trace/schema.h"

/* Losses are counted at each tick of a capture. */
#define LOSS_DELAY_NS (200 * NS_PER_MS)

struct filter {
	struct source *source;
	const struct gpu_sink *sink;
	uint64_t paused_ns;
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

static void filter_dispatch(void *context, const struct gpu_dispatch *dispatch)
{
	const struct filter *filter = context;

	if (filter->sink->dispatch && source_selects_thread(filter->source, dispatch->thread) &&
	    in_window(filter, dispatch->launch_ns,
		      dispatch->start_ns || dispatch->is_in_batch ? dispatch->last_ns
								  : dispatch->launch_ns))
		filter->sink->dispatch(filter->sink->context, dispatch);
}

static void filter_batch(void *context, const struct gpu_batch *batch)
{
	const struct filter *filter = context;
	bool is_selected = false;

	for (size_t i = 0; i < batch->count && !is_selected; i++)
		is_selected = source_selects_thread(filter->source, batch->dispatches[i].thread);
	if (filter->sink->batch && is_selected && in_window(filter, batch->start_ns, batch->end_ns))
		filter->sink->batch(filter->sink->context, batch);
}

static void tell_unwatched(const struct filter *filter, uint64_t start_ns, uint64_t end_ns)
{
	if (filter->sink->unwatched && start_ns < end_ns)
		filter->sink->unwatched(filter->sink->context, start_ns, end_ns);
}

/* Launches went unseen in a gap, in a pause, in a hole of a merged trace, and before a loss. */
static void find_unwatched(struct filter *filter, const struct trace_event *event,
			   uint64_t last_seen_ns)
{
	uint64_t time_ns = event->time_ns;

	if (event->kind == TRACE_GAP && event->gap.mode == MODE_GPU)
		tell_unwatched(filter, time_ns - MIN(event->gap.duration_ns, time_ns), time_ns);
	if (event->kind == TRACE_LOST && event->lost.mode == MODE_GPU)
		tell_unwatched(filter, MIN(last_seen_ns, time_ns - MIN(LOSS_DELAY_NS, time_ns)),
			       time_ns);
	if (event->kind != TRACE_NOTICE)
		return;
	tell_unwatched(filter, time_ns, time_ns + event->notice.hole_ns);
	if (streq(event->notice.text, TRACE_NOTICE_PAUSED))
		filter->paused_ns = time_ns;
	else if (streq(event->notice.text, TRACE_NOTICE_RESUMED))
		tell_unwatched(filter, MIN(filter->paused_ns, last_seen_ns), time_ns);
}

static void tell_between_files(const struct filter *filter)
{
	AUTO_VEC span_list recorded = source_recorded_spans(filter->source);

	for (size_t i = 1; i < recorded.count; i++)
		tell_unwatched(filter, recorded.items[i - 1].end_ns, recorded.items[i].start_ns);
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
	struct filter filter = { .source = source, .sink = sink };
	CLEANUP(gpu_assembler_freep)
	struct gpu_assembler *assembler = gpu_assembler_new(
		&(struct gpu_sink){ filter_job, filter_wait, filter_event, .context = &filter });
	CLEANUP(gpu_dispatcher_clear)
	struct gpu_dispatcher dispatcher = { source->reader,
					     .sink = { filter_dispatch, filter_batch, &filter } };
	struct trace_event event;
	uint64_t latest_ns = 0;
	size_t file = 0;
	int r;

	source_begin(source, MODE_BIT(MODE_GPU));
	while ((r = source_next_unfiltered(source, &event, error)) > 0) {
		size_t current = trace_reader_current_file(source->reader);

		if (current != file && latest_ns && !continues(source, file, current, latest_ns)) {
			gpu_assembler_finish(assembler, latest_ns);
			gpu_dispatcher_finish(&dispatcher, latest_ns);
			latest_ns = 0;
		}
		file = current;
		find_unwatched(&filter, &event, latest_ns);
		if (trace_kind_mode(event.kind) == MODE_GPU)
			latest_ns = MAX(latest_ns, event.time_ns);
		if (event.kind == TRACE_COUNTER &&
		    text_after(event.counter.name, TRACE_GPU_COUNTER_PREFIX))
			filter_event(&filter, &event, NULL);
		gpu_assembler_add(assembler, &event);
		gpu_dispatcher_add(&dispatcher, &event);
	}
	if (r < 0)
		return r;
	gpu_assembler_finish(assembler, trace_reader_summary(source->reader)->end_ns);
	gpu_dispatcher_finish(&dispatcher, trace_reader_summary(source->reader)->end_ns);
	tell_between_files(&filter);
	return 0;
}

uint64_t gpu_time_in_window(const struct source *source, uint64_t start_ns, uint64_t end_ns)
{
	return source_clip(source, &start_ns, &end_ns) ? end_ns - start_ns : 0;
}

uint64_t gpu_busy_in_window(const struct source *source, const struct gpu_job *job)
{
	return gpu_time_in_window(source, job->start_ns, job->start_ns + gpu_job_busy_ns(job));
}
