#include "probes/gap_log.h"

#include "base/alloc.h"

#define MAX_PINNED 1000

struct posted_gap {
	const struct mode_host *host;
	struct trace_event event;
	enum trace_keep keep;
};

static void write_gap(void *context)
{
	AUTO_FREE struct posted_gap *posted = context;
	struct trace_event *event = &posted->event;

	event->thread = pipeline_thread(posted->host->pipeline, event->gap.pid, event->time_ns);
	trace_write(posted->host->writer, event, posted->keep);
	free((char *)event->gap.object);
}

void gap_log_write(struct probe_context *context, pid_t pid, const char *path, struct gap gap,
		   uint64_t end_ns)
{
	struct posted_gap posted = {
		.host = context->host,
		.event = { .kind = TRACE_GAP,
			   .time_ns = end_ns,
			   .gap = { .pid = pid,
				    .reason = gap.reason,
				    .mode = context->ops->mode,
				    .duration_ns = end_ns - MIN(gap.start_ns, end_ns),
				    .object = xstrdup(path) } },
		.keep = TRACE_QUEUED,
	};

	/* Results that outlast the flight recorder's queue need the gaps that qualify them. */
	if (context->pins_gaps && context->gaps_pinned++ < MAX_PINNED)
		posted.keep = TRACE_PINNED;
	*context->host->gaps += !gap.is_continued;
	mode_post(context->host, write_gap, xmemdup(&posted, sizeof(posted)));
}
