#include "modes/sampling/waits.h"

#include "base/alloc.h"
#include "base/clock.h"

/* Of a wait that goes on, this much is written at a time. */
#define INSTALMENT_NS NS_PER_SEC

_Static_assert((int)WALL_SLEEPING == TRACE_SLEEPING && (int)WALL_IO_WAIT == TRACE_IO_WAIT &&
		       (int)WALL_RUNNABLE == TRACE_RUNNABLE,
	       "the kernel numbers the states as we do");

struct wait {
	struct event_wait report; /* the latest */
	uint64_t written;	  /* periods */
	uint64_t generation;	  /* of the writer, for `stack` */
	uint32_t stack;
};

static bool has_stack(const struct waits *waits, const struct wait *wait)
{
	return wait->generation == trace_writer_generation(waits->host->writer);
}

/* Writes the wait's periods up to number `periods`, as a sample that ends at `end_ns`. */
static void write_part(struct waits *waits, struct wait *wait, uint32_t state, uint64_t periods,
		       uint64_t end_ns)
{
	const struct mode_host *host = waits->host;
	const struct event_wait *report = &wait->report;
	struct trace_event event = { .kind = TRACE_SAMPLE,
				     .time_ns = MAX(end_ns, waits->summary_ns) };

	if (periods <= wait->written)
		return;
	event.thread = pipeline_thread(host->pipeline, report->header.tid, report->header.time_ns);
	event.sample = (struct trace_sample){
		.stack = has_stack(waits, wait)
				 ? wait->stack
				 : trace_define_stack(host->writer, NULL, 0, TRACE_PARTIAL_BUSY),
		.cpu = report->header.kind == WALL_WAIT_ENDED ? report->header.cpu : 0,
		.state = state,
		.extra_periods = MIN(periods - wait->written - 1, UINT32_MAX),
	};
	if (state != TRACE_RUNNABLE)
		event.sample.waker = edges_waker(host, report);
	if (!event.thread) {
		event.kind = TRACE_LOST;
		event.lost = (struct trace_lost){ MODE_SAMPLING, 1 };
	}
	trace_write(host->writer, &event, TRACE_QUEUED);
	wait->written = periods;
}

static void write_report(struct waits *waits, struct wait *wait)
{
	const struct event_wait *report = &wait->report;

	write_part(waits, wait, report->state, report->periods.blocked,
		   report->woken_ns ?: report->header.time_ns);
	write_part(waits, wait, TRACE_RUNNABLE, report->periods.blocked + report->periods.runnable,
		   report->header.time_ns);
}

static void write_instalment(struct waits *waits, struct wait *wait)
{
	const struct event_wait *report = &wait->report;
	uint64_t periods = report->periods.blocked + report->periods.runnable;

	if (!has_stack(waits, wait) || periods < wait->written + INSTALMENT_NS / waits->period_ns)
		return;
	if (report->woken_ns)
		write_report(waits, wait);
	else /* One period is kept back, to carry the waker. */
		write_part(waits, wait, report->state, periods - 1,
			   report->header.time_ns - waits->period_ns);
}

void waits_decode(struct waits *waits, const struct event_wait *event, size_t size)
{
	const struct event_header *header = &event->header;
	struct wait *open = idmap_get_pointer(&waits->open, header->tid), wait = { 0 };

	if (header->kind == WALL_WAKING) {
		edges_note_waker(&waits->edges, waits->host, event, size);
		return;
	}
	if (open && open->report.since_ns == event->since_ns)
		wait = *open;
	else if (size == sizeof(*event) && header->kind != WALL_WAIT_ENDED)
		return; /* a reminder that the report of the wait's end has overtaken */
	wait.report = *event;
	if (size > sizeof(*event)) {
		wait.stack = pipeline_stack(waits->host->pipeline, header, size);
		wait.generation = trace_writer_generation(waits->host->writer);
	}
	if (header->kind == WALL_WAIT_GOES_ON) {
		write_instalment(waits, &wait);
	} else {
		write_report(waits, &wait);
		edges_write(&waits->edges, waits->host, event,
			    has_stack(waits, &wait) ? wait.stack : 0,
			    header->time_ns - event->late_ns, TRACE_QUEUED);
	}

	if (header->kind == WALL_WAIT_ENDED) {
		idmap_remove(&waits->open, header->tid);
		free(open);
	} else if (open) {
		*open = wait;
	} else {
		idmap_set_pointer(&waits->open, header->tid, xmemdup(&wait, sizeof(wait)));
	}
}

void waits_extend(struct waits *waits, uint64_t trusted_ns, uint64_t now_ns)
{
	idmap_foreach(entry, &waits->open) {
		struct wait *wait = entry->pointer;
		const struct event_wait *report = &wait->report;

		if (report->header.time_ns < trusted_ns || !has_stack(waits, wait))
			continue;
		if (report->woken_ns)
			write_report(waits, wait);
		write_part(waits, wait, report->woken_ns ? TRACE_RUNNABLE : report->state,
			   wall_periods_by(now_ns, report->due_ns, waits->period_ns), now_ns);
		edges_write(&waits->edges, waits->host, report, wait->stack, now_ns, TRACE_SUMMARY);
	}
	waits->summary_ns = now_ns;
}

void waits_expire(struct waits *waits, uint64_t time_ns)
{
	AUTO_VEC VEC(uint64_t) tids = { 0 };

	idmap_foreach(entry, &waits->open)
		if (((const struct wait *)entry->pointer)->report.header.time_ns < time_ns)
			vec_push(&tids, entry->key);
	vec_foreach(tid, &tids) {
		free(idmap_get_pointer(&waits->open, *tid));
		idmap_remove(&waits->open, *tid);
	}
	edges_expire(&waits->edges, time_ns);
}

void waits_clear(struct waits *waits)
{
	waits_expire(waits, UINT64_MAX);
	idmap_clear(&waits->open);
	edges_clear(&waits->edges);
}
