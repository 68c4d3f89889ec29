/* Threads that died of a signal, for `report` and `info`. */
#include "base/text.h"
#include "base/units.h"
#include "ctl/views/report.h"
#include "export/stack_json.h"

#define PRINTED_FRAMES 32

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

static void print_stack(struct source *source, uint32_t stack)
{
	const struct trace_reader *reader = source->reader;
	const id_list *frames = source_stack(source, stack);
	uint32_t partial = trace_stack(reader, stack)->partial;
	size_t count = MIN(frames->count, PRINTED_FRAMES);
	AUTO_TABLE struct table table = { 0 };

	table_column(&table, "", COLUMN_NUMBER);
	table_column(&table, "", COLUMN_SYMBOL);
	table_column(&table, "", COLUMN_PATH);
	for (size_t i = 0; i < count; i++) {
		const struct trace_frame *frame =
			trace_frame(reader, frames->items[frames->count - 1 - i]);
		uint32_t object = trace_function(reader, frame->function)->object;

		table_cell(&table, "  #%zu", i);
		table_cell(&table, "%s", trace_function_name(reader, frame->function));
		if (*frame->file)
			table_cell(&table, "%s:%u", frame->file, frame->line);
		else
			table_cell(&table, "%s", path_base(trace_object(reader, object)->path));
		table_style(&table, STYLE_DIM);
	}
	table_print(&table, stdout);
	if (count < frames->count)
		printf("  ... and %zu more frames; --json has all\n", frames->count - count);
	if (partial)
		printf("  [partial: %s]\n", trace_partial_name(partial));
}

static void print_crash(struct source *source, const struct trace_event *event)
{
	const struct trace_thread *thread = trace_thread(source->reader, event->thread);
	const char *signal = sigabbrev_np(event->crash.signal);
	AUTO_FREE char *name = text_escape(thread->name);

	putchar('\n');
	report_heading("Crash", "thread %u (%s) died of signal %u%s%s after %s", thread->tid, name,
		       event->crash.signal, signal ? ", SIG" : "", signal ?: "",
		       duration_text(trace_since_start(source->reader, event->time_ns)).text);
	print_stack(source, event->crash.stack);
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
