/*
 * Samples in Perfetto. Those of running threads are its own kind of sample, and make its flame
 * graphs. Those of blocked threads would be taken for CPU time there, so they become slices.
 */
#include "analysis/profile.h"
#include "analysis/sampling/tracer_overhead.h"
#include "export/perfetto_paths.h"

#define MAX_REPEATS 1000

/* Consecutive samples of one thread that found it waiting in the same place. */
struct wait {
	struct trace_sample sample;
	uint64_t start_ns, end_ns;
	uint64_t periods; /* 0: none is open, and end_ns is where the last one ended */
};

perfetto_part perfetto_write_sampling;

/* Perfetto's samples have no weight, so one that stands for several periods is repeated. */
static void write_running(struct perfetto *perfetto, const struct source *source,
			  struct trace_event event, bool is_overhead)
{
	uint64_t period = source_sample_period(source), end_ns = event.time_ns;

	for (uint64_t left = MIN(event.sample.extra_periods, MAX_REPEATS) + 1; left--;) {
		event.time_ns = end_ns - MIN(end_ns, left * period);
		perfetto_sample(perfetto, &event, is_overhead);
	}
}

static void end_wait(struct perfetto *perfetto, const struct trace_reader *reader, uint32_t thread,
		     struct wait *wait)
{
	const struct trace_thread *waker = trace_thread(reader, wait->sample.waker);
	const struct perfetto_arg args[] = {
		{ "stack", PERFETTO_STACK, .number = wait->sample.stack },
		{ "samples", .number = wait->periods },
		{ "waker", PERFETTO_TEXT, .text = waker->name },
		{ "waker_tid", .number = waker->tid },
	};

	if (!wait->periods)
		return;
	perfetto_slice(perfetto, &(struct perfetto_event){
					 .track = perfetto_track(
						 perfetto, perfetto_thread_track(perfetto, thread),
						 "blocked"),
					 .category = "blocked",
					 .name = trace_state_name(wait->sample.state),
					 .start_ns = wait->start_ns,
					 .end_ns = wait->end_ns,
					 .args = args,
					 .arg_count = wait->sample.waker ? 4 : 2,
				 });
	wait->periods = 0;
}

static void add_to_wait(struct perfetto *perfetto, struct source *source,
			const struct trace_event *event, struct wait *wait)
{
	const struct trace_sample *sample = &event->sample;
	uint64_t period = source_sample_period(source),
		 periods = (uint64_t)sample->extra_periods + 1;
	uint64_t start_ns = event->time_ns - MIN(event->time_ns, periods * period);

	if (sample->stack != wait->sample.stack || sample->state != wait->sample.state ||
	    wait->sample.waker || start_ns > wait->end_ns + period / 2)
		end_wait(perfetto, source->reader, event->thread, wait);
	if (!wait->periods) {
		wait->sample = *sample;
		/* Sampled waits are rounded to periods, and may not overlap for all that. */
		wait->start_ns = MAX(start_ns, wait->end_ns);
	}
	/* A long wait comes in parts, and only the last knows who ended it. */
	wait->sample.waker = sample->waker;
	wait->end_ns = MAX(event->time_ns, wait->end_ns);
	wait->periods += periods;
}

/* In a trace with probes, this reads the pass that has been begun, and begins another. */
static int observe_overhead(struct tracer_overhead *overhead, struct source *source,
			    struct error *error)
{
	struct trace_event event;
	int r;

	if (!(trace_reader_modes(source->reader) & UPROBE_MODES))
		return 0;
	while ((r = source_next(source, &event, error)) > 0) {
		if (event.kind == TRACE_SAMPLE && event.sample.state == TRACE_RUNNING)
			tracer_overhead_observe(overhead, event.sample.stack,
						(uint64_t)event.sample.extra_periods + 1);
	}
	source_begin(source, MODE_BIT(MODE_SAMPLING));
	return r;
}

int perfetto_write_sampling(struct perfetto *perfetto, struct source *source, struct error *error)
{
	CLEANUP(tracer_overhead_clear) struct tracer_overhead overhead = { .source = source };
	AUTO_VEC VEC(struct wait) waits = { 0 }; /* by thread */
	struct trace_event event;
	bool has_edges = false;
	int r = observe_overhead(&overhead, source, error);

	if (r < 0)
		return r;
	while ((r = perfetto_next(perfetto, &event, error)) > 0) {
		has_edges |= event.kind == TRACE_WAIT;
		if (event.kind != TRACE_SAMPLE)
			continue;
		if (event.sample.state == TRACE_RUNNING) {
			write_running(perfetto, source, event,
				      tracer_overhead_includes(&overhead, event.sample.stack));
			continue;
		}
		vec_extend(&waits, (size_t)event.thread + 1);
		add_to_wait(perfetto, source, &event, &waits.items[event.thread]);
	}
	for (size_t thread = 0; thread < waits.count; thread++)
		end_wait(perfetto, source->reader, thread, &waits.items[thread]);
	return r == 0 && has_edges ? perfetto_write_paths(perfetto, source, error) : r;
}
