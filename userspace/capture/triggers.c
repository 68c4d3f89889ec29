#include "capture/triggers.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "pipeline/kernel_support.h"
#include "pipeline/kernel_types.h"

#include "crash.skel.h"

#include <inttypes.h>

int triggers_watch_crashes(struct triggers *triggers, const struct mode_host *host,
			   struct error *error)
{
	const char *what = "the watch for crashes";
	int r;

	if (!host->options->trigger.crash)
		return 0;
	triggers->skeleton = crash_bpf__open_opts(kernel_types_options());
	if (!triggers->skeleton)
		return kernel_support_explain(errno, what, error);
	r = pipeline_load(host->pipeline, triggers->skeleton->obj, what, error);
	if (r < 0)
		return r;
	r = crash_bpf__attach(triggers->skeleton);
	return r < 0 ? kernel_support_explain(r, what, error) : 0;
}

void triggers_close(struct triggers *triggers)
{
	crash_bpf__destroy(TAKE(triggers->skeleton));
}

static void fire(struct triggers *triggers, const struct mode_host *host, uint64_t *next_ns,
		 const char *cause)
{
	/* The snapshot that is owed will hold this cause too. */
	if (triggers->pending)
		return;
	if (clock_now() < *next_ns) {
		triggers->skipped++;
		return;
	}
	triggers->pending = true;
	triggers->fired++;
	*next_ns = clock_now() + (triggers->fired < TRIGGER_MAX_FILES ? TRIGGER_INTERVAL_NS
								      : TRIGGER_LATE_INTERVAL_NS);
	notify(host->notifier, "triggered a snapshot: %s", cause);
	if (triggers->fired == TRIGGER_MAX_FILES)
		notify(host->notifier,
		       "that makes %d triggered snapshots; from now on one an hour replaces the "
		       "oldest",
		       TRIGGER_MAX_FILES);
}

void triggers_fire(struct triggers *triggers, const struct mode_host *host, const char *cause)
{
	fire(triggers, host, &triggers->next_ns, cause);
}

void triggers_decode_crash(struct triggers *triggers, const struct mode_host *host,
			   const struct event_header *event, size_t size)
{
	const struct process *process =
		pipeline_process(host->pipeline, event->tid, event->time_ns);
	const struct event_crash *crash = (const struct event_crash *)event;
	struct trace_event written = { .kind = TRACE_CRASH, .time_ns = event->time_ns };
	AUTO_FREE char *cause = NULL;

	/* The thread that took the signal comes first, and the others die of that. */
	if (size < sizeof(*crash) || !process || process->serial == triggers->last_crashed)
		return;
	triggers->last_crashed = process->serial;
	written.thread = pipeline_thread(host->pipeline, event->tid, event->time_ns);
	written.crash.signal = crash->signal;
	written.crash.stack = pipeline_stack(host->pipeline, event, size);
	trace_write(host->writer, &written, TRACE_QUEUED);

	cause = xasprintf("pid %d died of SIG%s", process->pid,
			  sigabbrev_np(crash->signal) ?: "RT");
	/* By a limit of its own: a slow call often comes just before. */
	fire(triggers, host, &triggers->next_crash_ns, cause);
}

void triggers_sum_up(const struct triggers *triggers, const struct mode_host *host)
{
	if (triggers->skipped)
		notify(host->notifier,
		       "%" PRIu64 " triggers made no snapshot: the limits are one a second, and "
		       "after %d one an hour",
		       triggers->skipped, TRIGGER_MAX_FILES);
}
