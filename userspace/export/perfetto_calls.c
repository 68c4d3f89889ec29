/* Traced calls in Perfetto: slices on their threads, and marks where probes were throttled. */
#include "export/perfetto.h"

#include "base/alloc.h"
#include "base/idmap.h"
#include "base/text.h"

#include <inttypes.h>

perfetto_part perfetto_write_calls;

/* Spans that overlap go on separate tracks. Past so many at once, they share the last. */
#define MAX_SPAN_TRACKS 4096

typedef VEC(struct perfetto_arg) arg_list;
typedef VEC(uint64_t) time_list;

struct call_writer {
	struct perfetto *perfetto;
	const struct trace_reader *reader;
	arg_list args;
	VEC(char *) texts;	/* that the arguments point to */
	struct idmap span_ends; /* by process: a time_list, with the latest end on each track */
};

static const char *hold_text(struct call_writer *writer, char *text)
{
	vec_push(&writer->texts, text);
	return text;
}

static void list_values(struct call_writer *writer, struct trace_numbers values)
{
	for (struct trace_value value; trace_values_take(&values, &value);) {
		struct perfetto_arg arg = { hold_text(writer, xstrdup(value.name)), PERFETTO_TEXT,
					    .number = value.number };

		if (value.kind == TRACE_VALUE_SIGNED)
			arg.type = PERFETTO_SIGNED;
		else if (value.kind == TRACE_VALUE_UNSIGNED)
			arg.type = PERFETTO_NUMBER;
		else if (value.kind == TRACE_VALUE_POINTER)
			arg.type = PERFETTO_POINTER;
		else if (value.kind == TRACE_VALUE_BOOL)
			arg.type = PERFETTO_BOOL;
		else
			arg.text = hold_text(writer, trace_value_text(&value));
		vec_push(&writer->args, arg);
	}
}

/* Perfetto keeps only one of two arguments that have the same name. */
static void drop_shadowed(arg_list *args, size_t first_value)
{
	for (size_t i = 0; i < first_value; i++)
		for (size_t value = first_value; args->items[i].name && value < args->count;
		     value++)
			if (streq(args->items[i].name, args->items[value].name))
				args->items[i].name = NULL;
}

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

/* The first of its process's tracks that has been free since the span began. */
static size_t span_track(struct call_writer *writer, const struct trace_event *event)
{
	uint64_t start_ns = event->time_ns - MIN(event->time_ns, event->call.duration_ns);
	uint64_t process = perfetto_process_track(writer->perfetto, event->thread);
	time_list *ends = idmap_get_pointer(&writer->span_ends, process);
	size_t track = 0;

	if (!ends) {
		ends = xcalloc(1, sizeof(*ends));
		idmap_set_pointer(&writer->span_ends, process, ends);
	}
	while (track < MIN(ends->count, MAX_SPAN_TRACKS - 1) && ends->items[track] > start_ns)
		track++;
	vec_extend(ends, track + 1);
	ends->items[track] = event->time_ns;
	return track;
}

/* A goroutine moves between threads, so its calls nest only on a track of its own. */
static uint64_t track_of(struct call_writer *writer, const struct trace_event *event)
{
	struct perfetto *perfetto = writer->perfetto;
	char name[48];

	if (!event->call.task && event->thread)
		return perfetto_thread_track(perfetto, event->thread);
	if (event->call.task & TRACE_TASK_RANGES)
		snprintf(name, sizeof(name), "ranges %s %u",
			 event->call.task & TRACE_TASK_SHARED ? "in lane" : "of tid",
			 (uint32_t)event->call.task);
	else if (event->call.task & TRACE_TASK_SPANS)
		snprintf(name, sizeof(name), "spans %zu", span_track(writer, event) + 1);
	else
		snprintf(name, sizeof(name), "task %#" PRIx64, event->call.task);
	return perfetto_track(perfetto, perfetto_process_track(perfetto, event->thread), name);
}

static void write_call(struct call_writer *writer, const struct trace_event *event)
{
	arg_list *args = &writer->args;
	size_t first_value;
	struct perfetto_event slice = {
		.track = track_of(writer, event),
		.category = "call",
		.name = trace_function_name(writer->reader, event->call.function),
		.start_ns = event->time_ns - MIN(event->time_ns, event->call.duration_ns),
		.end_ns = event->time_ns,
	};

	list_args(&event->call, args);
	first_value = args->count;
	list_values(writer, event->call.values);
	drop_shadowed(args, first_value);
	slice.args = args->items;
	slice.arg_count = args->count;
	if (event->call.flags & TRACE_CALL_INSTANT)
		perfetto_instant(writer->perfetto, &slice);
	else
		perfetto_slice(writer->perfetto, &slice);
	while (writer->texts.count)
		free(writer->texts.items[--writer->texts.count]);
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
	struct call_writer writer = { .perfetto = perfetto, .reader = source->reader };
	struct trace_event event;
	int r;

	while ((r = perfetto_next(perfetto, &event, error)) > 0) {
		if (event.kind == TRACE_CALL)
			write_call(&writer, &event);
		else if (event.kind == TRACE_PROBE_NOTE)
			write_note(perfetto, source->reader, &event);
	}
	idmap_foreach(entry, &writer.span_ends) {
		vec_free((time_list *)entry->pointer);
		free(entry->pointer);
	}
	idmap_clear(&writer.span_ends);
	vec_free(&writer.args);
	vec_free(&writer.texts);
	return r;
}
