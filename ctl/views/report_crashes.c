/* Threads that died of a signal, for `report` and `info`. */
#include "base/text.h"
#include "base/units.h"
#include "ctl/views/report.h"
#include "export/stack_json.h"

static void add_crash(struct source *source, const struct trace_event *event,
		      struct json_object *json)
{
	const struct trace_reader *reader = source->reader;
	const struct trace_thread *thread = trace_thread(reader, event->thread);

	json_add_number(json, "time_ns", event->time_ns);
	json_add_number(json, "pid", trace_process(reader, thread->process)->pid);
	json_add_number(json, "tid", thread->tid);
	json_add_text(json, "thread", thread->name);
	json_add_number(json, "signal", event->crash.signal);
	json_add_bool(json, "partial", trace_stack(reader, event->crash.stack)->partial);
	stack_json_add(json_add_array(json, "stack"), source, event->crash.stack);
}

static void print_crash(struct source *source, const struct trace_event *event)
{
	uint32_t folds = source->frames.folds;
	const struct trace_thread *thread = trace_thread(source->reader, event->thread);
	const char *signal = sigabbrev_np(event->crash.signal);
	AUTO_FREE char *name = text_escape(thread->name);

	putchar('\n');
	report_heading("Crash", "thread %u (%s) died of signal %u%s%s after %s", thread->tid, name,
		       event->crash.signal, signal ? ", SIG" : "", signal ?: "",
		       duration_text(trace_since_start(source->reader, event->time_ns)).text);
	/* Where it crashed matters, even within a library or an interpreter. */
	source->frames.folds = 0;
	report_stack(source, event->crash.stack);
	source->frames.folds = folds;
}

void report_crashes(struct source *source, struct json_object *json)
{
	struct json_object *list =
		json && source->crashes.count ? json_add_array(json, "crashes") : NULL;

	vec_foreach(event, &source->crashes) {
		if (list)
			add_crash(source, event, json_add_object(list, NULL));
		else
			print_crash(source, event);
	}
}
