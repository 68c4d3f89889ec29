#include "modes/sampling/edges.h"

#include "base/alloc.h"
#include "base/clock.h"

/* A thread that was woken may wait this long for a CPU, and still have its waker's stack. */
#define KEEP_NS (10 * NS_PER_SEC)

struct waker_stack {
	uint64_t woken_ns;
	uint64_t generation; /* of the writer */
	uint32_t stack;
};

void edges_note_waker(struct edges *edges, const struct mode_host *host,
		      const struct event_wait *event, size_t size)
{
	struct waker_stack *noted =
		idmap_get_pointer(&edges->waker_stacks, event->woken) ?: xmalloc(sizeof(*noted));

	noted->woken_ns = event->header.time_ns;
	noted->stack = pipeline_stack(host->pipeline, &event->header, size);
	noted->generation = trace_writer_generation(host->writer);
	idmap_set_pointer(&edges->waker_stacks, event->woken, noted);
}

uint32_t edges_waker(const struct mode_host *host, const struct event_wait *report)
{
	const struct wall_wakeup *wakeup = &report->wakeup;

	if (!wakeup->waker)
		return 0;
	if (wakeup->cause == WAIT_EXIT)
		return pipeline_exiting_thread(host->pipeline, wakeup->waker, report->woken_ns);
	return pipeline_thread(host->pipeline, wakeup->waker, report->woken_ns);
}

static uint32_t waker_stack(const struct edges *edges, const struct mode_host *host,
			    const struct event_wait *report)
{
	const struct waker_stack *noted =
		idmap_get_pointer(&edges->waker_stacks, report->header.tid);

	return noted && noted->woken_ns == report->woken_ns &&
			       noted->generation == trace_writer_generation(host->writer)
		       ? noted->stack
		       : 0;
}

void edges_write(struct edges *edges, const struct mode_host *host, const struct event_wait *report,
		 uint32_t stack, uint64_t end_ns, enum trace_keep keep)
{
	const struct wall_wakeup *wakeup = &report->wakeup;
	bool has_ended = report->header.kind == WALL_WAIT_ENDED;
	uint64_t since_ns = MIN(report->since_ns, end_ns);
	char outsider[sizeof(wakeup->outsider_name) + 1] = "";
	struct trace_event event = { .kind = TRACE_WAIT, .time_ns = end_ns };

	event.thread = pipeline_thread(host->pipeline, report->header.tid, report->header.time_ns);
	if (!event.thread)
		return;
	memcpy(outsider, wakeup->outsider_name, sizeof(wakeup->outsider_name));
	event.wait = (struct trace_wait){
		.duration_ns = end_ns - since_ns,
		.runnable_ns = report->woken_ns ? end_ns - MIN(report->woken_ns, end_ns) : 0,
		.before_ns = since_ns - MIN(report->told_ns, since_ns),
		.skipped_ns = report->skipped_ns,
		.sampled_ns = report->futex
				      ? report->periods.blocked * host->options->sample_period_ns
				      : 0,
		.futex = report->futex,
		.queued_ns = wakeup->queued_ns,
		.cause = has_ended ? wakeup->cause : WAIT_GOES_ON,
		.state = report->state,
		.flags = report->flags,
		.stack = stack,
		.waker = edges_waker(host, report),
		.waker_stack = waker_stack(edges, host, report),
		.outsider_tid = wakeup->outsider,
		.outsider = *outsider ? outsider : NULL,
	};
	trace_write(host->writer, &event, keep);
}

void edges_expire(struct edges *edges, uint64_t time_ns)
{
	AUTO_VEC VEC(uint64_t) tids = { 0 };

	idmap_foreach(entry, &edges->waker_stacks)
		if (((const struct waker_stack *)entry->pointer)->woken_ns + KEEP_NS < time_ns)
			vec_push(&tids, entry->key);
	vec_foreach(tid, &tids) {
		free(idmap_get_pointer(&edges->waker_stacks, *tid));
		idmap_remove(&edges->waker_stacks, *tid);
	}
}

void edges_clear(struct edges *edges)
{
	edges_expire(edges, UINT64_MAX);
	idmap_clear(&edges->waker_stacks);
}
