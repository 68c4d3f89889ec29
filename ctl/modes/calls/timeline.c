/* The timeline of trace mode: each thread's calls, nested, or the longest of all. */
#include "analysis/calls/list.h"
#include "base/clock.h"
#include "base/units.h"
#include "ctl/modes/calls/calls.h"
#include "ctl/views/values_text.h"
#include "export/stack_json.h"
#include "export/values_json.h"

#include <inttypes.h>

#define DEEPEST_INDENT 32
#define SMALL_NUMBER 1000000 /* larger ones are mostly addresses or bits, so in hexadecimal */

static size_t lane_length(const struct call_list *list, size_t first)
{
	size_t end = first;

	while (end < list->calls.count &&
	       list->calls.items[end].lane == list->calls.items[first].lane)
		end++;
	return end - first;
}

static void add_call_json(struct source *source, const struct listed_call *listed,
			  struct json_object *json)
{
	const struct trace_call *call = &listed->call;
	struct json_object *list;

	json_add_text(json, "name", trace_function_name(source->reader, call->function));
	json_add_number(json, "depth", call->depth);
	json_add_number(json, "start_ns", listed->start_ns);
	json_add_number(json, "duration_ns", call->duration_ns);
	json_add_number(json, "self_ns", call->self_ns);
	json_add_bool(json, "unfinished", call->flags & TRACE_CALL_UNFINISHED);
	json_add_bool(json, "unwound", call->flags & TRACE_CALL_UNWOUND);
	json_add_bool(json, "jumped", call->flags & TRACE_CALL_JUMPED);
	if (call->flags & TRACE_CALL_INSTANT)
		json_add_bool(json, "instant", true);
	if (*call->label)
		json_add_text(json, "label", call->label);
	values_json_add(json, call->values);
	list = call->args.count ? json_add_array(json, "args") : NULL;
	for (size_t i = 0; i < call->args.count; i++)
		json_add_number(list, NULL, listed->args[i]);
	if (call->flags & TRACE_CALL_HAS_RESULT)
		json_add_number(json, "result", call->result);
	if (call->stack)
		stack_json_add(json_add_array(json, "stack"), source, call->stack);
}

static void add_lane_json(struct source *source, const struct listed_call *calls, size_t count,
			  struct json_object *json)
{
	const struct trace_thread *thread = trace_thread(source->reader, calls->thread);
	struct json_object *list;

	json_add_number(json, "pid", trace_process(source->reader, thread->process)->pid);
	json_add_number(json, "tid", thread->tid);
	json_add_text(json, "name", thread->name);
	report_host_json(source, calls->thread, json);
	if (calls->call.task & TRACE_TASK_RANGES)
		json_add_bool(json, "ranges", true);
	else if (calls->call.task & TRACE_TASK_SPANS)
		json_add_bool(json, "spans", true);
	else if (calls->call.task)
		json_add_number(json, "goroutine", calls->call.task);
	list = json_add_array(json, "calls");
	for (size_t i = 0; i < count; i++)
		add_call_json(source, &calls[i], json_add_object(list, NULL));
}

static void print_number(FILE *stream, const char *before, uint64_t value)
{
	/* An int fills only the low half of its register. */
	int64_t number = value >> 32 ? (int64_t)value : (int32_t)value;

	if (number > -SMALL_NUMBER && number < SMALL_NUMBER)
		fprintf(stream, "%s%" PRId64, before, number);
	else
		fprintf(stream, "%s0x%" PRIx64, before, value);
}

static void print_registers(FILE *stream, const struct listed_call *listed)
{
	const struct trace_call *call = &listed->call;

	for (size_t i = 0; i < call->args.count; i++)
		print_number(stream, i ? ", " : " (", listed->args[i]);
	if (call->args.count)
		fputc(')', stream);
	if (call->flags & TRACE_CALL_HAS_RESULT)
		print_number(stream, " = ", call->result);
}

static void print_call(FILE *stream, const struct trace_reader *reader,
		       const struct listed_call *listed, uint32_t depth)
{
	const struct trace_call *call = &listed->call;
	AUTO_FREE char *values = values_text(call->values);

	fprintf(stream, "%*s", 2 * (int)MIN(depth, DEEPEST_INDENT), "");
	if (depth > DEEPEST_INDENT)
		fprintf(stream, "%u: ", depth);
	fputs(trace_function_name(reader, call->function), stream);
	/* A label says what the registers mean, and so do parameters. */
	if (*call->label)
		fprintf(stream, " %s", call->label);
	else if (!(call->flags & TRACE_CALL_HAS_PARAMETERS))
		print_registers(stream, listed);
	fputs(values, stream);
}

static const char *ending_of(uint32_t flags)
{
	if (flags & TRACE_CALL_UNFINISHED)
		return "unfinished";
	if (flags & TRACE_CALL_UNWOUND)
		return "unwound";
	return flags & TRACE_CALL_JUMPED ? "jumped" : "";
}

static void add_call_row(struct table *table, const struct source *source,
			 const struct listed_call *listed, bool is_nested)
{
	bool lasts = !(listed->call.flags & TRACE_CALL_INSTANT);
	int64_t start_ns = listed->start_ns - trace_reader_summary(source->reader)->start_ns;
	AUTO_FREE char *text = NULL;
	size_t size;
	FILE *stream = open_memstream(&text, &size);

	if (stream) {
		print_call(stream, source->reader, listed, is_nested ? listed->call.depth : 0);
		fclose(stream);
	}
	table_cell(table, "%.6fs", (double)start_ns / NS_PER_SEC);
	table_style(table, STYLE_DIM);
	table_duration(table, lasts, listed->call.duration_ns);
	table_duration(table, lasts, listed->call.self_ns);
	table_cell_if(table, !is_nested, "%u", trace_thread(source->reader, listed->thread)->tid);
	table_cell(table, "%s", ending_of(listed->call.flags));
	table_style(table, STYLE_YELLOW);
	table_cell(table, "%s", text ?: "");
}

static void print_lane_title(const struct source *source, const struct listed_call *first)
{
	const struct trace_thread *thread = trace_thread(source->reader, first->thread);
	const struct trace_process *process = trace_process(source->reader, thread->process);
	AUTO_FREE char *host = report_host_text(source, first->thread);
	AUTO_TABLE struct table table = { 0 };

	table_column(&table, "", COLUMN_TEXT);
	if (first->call.task & TRACE_TASK_RANGES)
		table_cell(&table, "%s (pid %u)%s, ranges %s %u", process->name, process->pid, host,
			   first->call.task & TRACE_TASK_SHARED ? "in lane" : "of tid",
			   (uint32_t)first->call.task);
	else if (first->call.task & TRACE_TASK_SPANS)
		table_cell(&table, "%s (pid %u)%s, spans of tid %u", process->name, process->pid,
			   host, thread->tid);
	else if (first->call.task)
		table_cell(&table, "%s (pid %u)%s, goroutine at 0x%" PRIx64, process->name,
			   process->pid, host, first->call.task);
	else
		table_cell(&table, "%s (pid %u)%s, thread %s (tid %u)", process->name, process->pid,
			   host, thread->name, thread->tid);
	table_style(&table, STYLE_BOLD);
	table_print(&table, stdout);
}

/* Either those of one lane, which nest, or those of all. */
static void print_calls(const struct source *source, const struct listed_call *calls, size_t count,
			bool is_nested)
{
	AUTO_TABLE struct table table = { 0 };
	bool with_ending = false;

	for (size_t i = 0; i < count; i++)
		with_ending |= *ending_of(calls[i].call.flags);
	table_number_columns(&table, "Start", "Duration", "Self", is_nested ? "" : "Tid");
	table_column(&table, with_ending ? "End" : "", COLUMN_FIXED);
	table_column(&table, "Call", COLUMN_TEXT);
	for (size_t i = 0; i < count; i++)
		add_call_row(&table, source, &calls[i], is_nested);
	if (is_nested)
		print_lane_title(source, calls);
	table_print(&table, stdout);
}

static void print_footer(const struct source *source, const struct call_list *list)
{
	const struct trace_summary *summary = trace_reader_summary(source->reader);
	uint64_t filtered = summary->mode_counts[MODE_CALLS].filtered;

	if (!list->calls.count && list->min_duration_ns)
		printf("No recorded call took %s or more.\n",
		       duration_text(list->min_duration_ns).text);
	else if (!list->calls.count)
		report_nothing(source, &calls_profile);
	if (list->omitted)
		printf("... and %s %s calls; see --max-rows, --from and --tid\n",
		       count_text(list->omitted).text, list->longest_first ? "shorter" : "later");
	if (filtered && list->calls.count)
		printf("%sThe trace also counts %s calls under the threshold.%s\n",
		       style(stdout, STYLE_DIM), count_text(filtered).text,
		       style(stdout, STYLE_PLAIN));
}

int timeline_calls(struct source *source, const struct timeline_options *options,
		   struct json_object *json, struct error *error)
{
	CLEANUP(call_list_clear)
	struct call_list list = { .limit = options->max_rows,
				  .min_duration_ns = options->min_duration_ns,
				  .longest_first = options->longest_first };
	int r = call_list_read(&list, source, error);
	struct json_object *lanes = json ? json_add_array(json, "threads") : NULL;

	for (size_t first = 0, count; r == 0 && first < list.calls.count; first += count) {
		count = list.longest_first && !json ? list.calls.count : lane_length(&list, first);
		if (json) {
			add_lane_json(source, &list.calls.items[first], count,
				      json_add_object(lanes, NULL));
			continue;
		}
		if (first)
			putchar('\n');
		print_calls(source, &list.calls.items[first], count, !list.longest_first);
	}
	if (json)
		json_add_number(json, "omitted", list.omitted);
	else if (r == 0)
		print_footer(source, &list);
	return r;
}
