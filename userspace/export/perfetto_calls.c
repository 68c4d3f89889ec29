/* Traced calls in Perfetto: slices on their threads, and marks where probes were throttled. */
#include "export/perfetto.h"

#include <inttypes.h>

perfetto_part perfetto_write_calls;

typedef VEC(struct perfetto_arg) arg_list;

static void list_args(const struct trace_call *call, arg_list *args)
{
	static const char *const names[] = { "arg0", "arg1", "arg2", "arg3",
					     "arg4", "arg5", "arg6", "arg7" };

	args->count = 0;
	for (size_t i = 0; i < MIN(call->args.count, ARRAY_SIZE(names)); i++)
		vec_push(args, { names[i], PERFETTO_SIGNED, .number = call->args.items[i] });
	if (call->flags & TRACE_CALL_HAS_RESULT)
		vec_push(args, { "result", PERFETTO_SIGNED, .number = call->result });
	if (*call->label)
		vec_push(args, { "label", PERFETTO_TEXT, .text = call->label });
	if (call->stack)
		vec_push(args, { "stack", PERFETTO_STACK, .number = call->stack });
	if (call->flags & TRACE_CALL_UNFINISHED)
		vec_push(args, { "unfinished", PERFETTO_BOOL, .number = true });
	if (call->flags & TRACE_CALL_UNWOUND)
		vec_push(args, { "unwound", PERFETTO_BOOL, .number = true });
	if (call->flags & TRACE_CALL_JUMPED)
		vec_push(args, { "jumped", PERFETTO_BOOL, .number = true });
}

/* A goroutine moves between threads, so its calls nest only on a track of its own. */
static uint64_t track_of(struct perfetto *perfetto, const struct trace_event *event)
{
	char name[48];

	if (!event->call.task && event->thread)
		return perfetto_thread_track(perfetto, event->thread);
	if (event->call.task & TRACE_TASK_RANGES)
		snprintf(name, sizeof(name), "ranges %s %u",
			 event->call.task & TRACE_TASK_SHARED ? "in lane" : "of tid",
			 (uint32_t)event->call.task);
	else
		snprintf(name, sizeof(name), "task %#" PRIx64, event->call.task);
	return perfetto_track(perfetto, perfetto_process_track(perfetto, event->thread), name);
}

static void write_call(struct perfetto *perfetto, const struct trace_reader *reader,
		       const struct trace_event *event, arg_list *args)
{
	struct perfetto_event slice = {
		.track = track_of(perfetto, event),
		.category = "call",
		.name = trace_function_name(reader, event->call.function),
		.start_ns = event->time_ns - MIN(event->time_ns, event->call.duration_ns),
		.end_ns = event->time_ns,
	};

	list_args(&event->call, args);
	slice.args = args->items;
	slice.arg_count = args->count;
	perfetto_slice(perfetto, &slice);
}

static void write_note(struct perfetto *perfetto, const struct trace_reader *reader,
		       const struct trace_event *event)
{
	const struct trace_probe_note *note = &event->probe_note;
	const struct perfetto_arg throttled[] = {
		{ "function", PERFETTO_TEXT, .text = trace_function_name(reader, note->function) },
		{ "reason", PERFETTO_TEXT, .text = note->reason },
	};
	const struct perfetto_arg late = { "gap_ns", .number = note->gap_ns };

	if (note->what == TRACE_PROBE_THROTTLED)
		perfetto_mark(perfetto, event->time_ns, "probe throttled", throttled,
			      ARRAY_SIZE(throttled));
	else if (note->what == TRACE_PROBE_LATE)
		perfetto_mark(perfetto, event->time_ns, "probed late", &late, 1);
}

int perfetto_write_calls(struct perfetto *perfetto, struct source *source, struct error *error)
{
	AUTO_VEC arg_list args = { 0 };
	struct trace_event event;
	int r;

	while ((r = perfetto_next(perfetto, &event, error)) > 0) {
		if (event.kind == TRACE_CALL)
			write_call(perfetto, source->reader, &event, &args);
		else if (event.kind == TRACE_PROBE_NOTE)
			write_note(perfetto, source->reader, &event);
	}
	return r;
}
