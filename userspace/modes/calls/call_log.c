#include "modes/calls/call_log.h"

#include "base/alloc.h"
#include "base/units.h"

/* A text outlives its call only if the call's record is lost. */
#define TEXTS_MAX 65536

static uint64_t text_key(uint32_t tid, uint64_t start_ns)
{
	return start_ns ^ (uint64_t)tid << 42;
}

static void clear_texts(struct call_log *log)
{
	idmap_foreach(entry, &log->texts)
		free(entry->pointer);
	idmap_clear(&log->texts);
}

static void **preset_state(struct call_log *log, const struct call_preset *preset)
{
	size_t index = 0;

	while (call_presets[index] != preset)
		index++;
	vec_extend(&log->preset_states, index + 1);
	return &log->preset_states.items[index];
}

static void forget_preset_states(struct call_log *log)
{
	for (size_t i = 0; i < log->preset_states.count; i++)
		if (log->preset_states.items[i])
			call_presets[i]->forget(log->preset_states.items[i]);
	vec_free(&log->preset_states);
}

void call_log_clear(struct call_log *log)
{
	forget_preset_states(log);
	clear_texts(log);
	vec_free(&log->cut_off);
	held_values_clear(&log->cut_off_values);
}

static void forget_text(struct call_log *log, uint64_t key)
{
	free(idmap_get_pointer(&log->texts, key));
	idmap_remove(&log->texts, key);
}

void call_log_text(struct call_log *log, const struct event_call_text *event)
{
	uint64_t key = text_key(event->header.tid, event->header.time_ns);

	if (log->texts.count >= TEXTS_MAX)
		clear_texts(log);
	forget_text(log, key);
	idmap_set_pointer(&log->texts, key, xstrndup(event->text, sizeof(event->text)));
}

/* Only those before the first whose register had been used again at the entry site. */
static struct trace_numbers arguments_of(const struct traced_function *function,
					 const __u64 *values)
{
	if (function->kind == TRACED_SYSTEM_CALL)
		return (struct trace_numbers){ (const uint64_t *)values, CALL_ARGUMENTS };
	return (struct trace_numbers){ (const uint64_t *)values,
				       __builtin_ctz(~function->sites->entry_with_args.intact) };
}

static void write_annotated(struct call_log *log, const struct traced_function *function,
			    uint32_t tid, struct trace_event *event, enum trace_keep keep)
{
	uint64_t key = text_key(tid, event->time_ns - event->call.duration_ns);
	struct preset_call call = { .host = log->functions->host,
				    .tid = tid,
				    .symbol = function->chosen->symbol->name,
				    .text = idmap_get_pointer(&log->texts, key),
				    .event = event,
				    .state = preset_state(log, function->preset) };

	function->preset->annotate(&call);
	trace_write(call.host->writer, event, keep);
	if (keep == TRACE_QUEUED)
		forget_text(log, key);
}

static void write_call(struct call_log *log, struct traced_function *function, uint32_t tid,
		       struct trace_event *event, enum trace_keep keep)
{
	const struct mode_host *host = log->functions->host;

	event->kind = TRACE_CALL;
	event->thread = pipeline_thread(host->pipeline, tid, event->time_ns);
	/* The calls that a thread's end cuts short end a moment after it. */
	if (!event->thread)
		event->thread = pipeline_thread(host->pipeline, tid,
						event->time_ns - event->call.duration_ns);
	event->call.function = function_trace_id(log->functions, function);
	if (function->kind == TRACED_SPAN)
		event->call.task = TRACE_TASK_SPANS | tid;
	if (function->plan && function->plan->has_parameters)
		event->call.flags |= TRACE_CALL_HAS_PARAMETERS;
	if (function->preset)
		write_annotated(log, function, tid, event, keep);
	else
		trace_write(host->writer, event, keep);
}

static void add_details(struct call_log *log, const struct traced_function *function,
			const struct event_call_long *details, size_t size, struct trace_call *call)
{
	call->task = details->goroutine;
	if (details->call.has_arguments) {
		call->args = arguments_of(function, details->arguments);
		if (details->call.end == CALL_END_RETURNED) {
			call->flags |= TRACE_CALL_HAS_RESULT;
			call->result = details->result;
		}
	}
	call->stack = pipeline_stack(log->functions->host->pipeline, &details->call.header, size);
}

static void trigger_slow(const struct mode_host *host, const struct traced_function *function,
			 uint64_t duration_ns)
{
	AUTO_FREE char *name = function_name(function);
	AUTO_FREE char *cause = xasprintf("%s took %s", name, duration_text(duration_ns).text);

	host->trigger(host->context, cause);
}

void call_log_call(struct call_log *log, const struct event_header *event, size_t size)
{
	const struct event_call_long *details = (const void *)event;
	const struct event_call *call = &details->call;
	const struct mode_host *host = log->functions->host;
	struct traced_function *function = function_get(log->functions, call->function);
	struct valued_call valued = { .function = function,
				      .tid = event->tid,
				      .error = call->error,
				      .start_ns = event->time_ns - call->duration_ns };
	uint64_t slow_ns = host->options->trigger.slow_ns;
	struct trace_event out = { .time_ns = event->time_ns,
				   .call = { .depth = call->depth,
					     .error = call->error,
					     .duration_ns = call->duration_ns,
					     .self_ns = call->self_ns } };

	if (!function)
		return;
	out.call.flags = call_end_flags(function, call->end);
	if (size >= sizeof(*details)) {
		add_details(log, function, details, size, &out.call);
		valued.result = &details->result;
	}
	out.call.values = value_log_of_call(log->values, &log->values->decoded, &valued);
	call_sum_add_call(&function->sum, &out.call);
	write_call(log, function, event->tid, &out, TRACE_QUEUED);
	if (call->end == CALL_END_JUMPED)
		function_explain_jumps(log->functions, function);
	/* An unwound call may have ended long before that was noticed. */
	if (slow_ns && call->duration_ns >= slow_ns && call->end != CALL_END_UNWOUND)
		trigger_slow(host, function, call->duration_ns);
}

static void write_open_call(struct call_log *log, const struct open_call *call,
			    struct held_values *values, uint64_t now_ns, enum trace_keep keep)
{
	const struct call_frame *frame = &call->frame;
	struct traced_function *function = function_get(log->functions, frame->function);
	uint64_t end_ns = frame->jumped_ns ? frame->jumped_ns : now_ns;
	uint64_t duration = end_ns - MIN(end_ns, frame->start_ns);
	struct trace_event out = { .time_ns = end_ns,
				   .call = { .depth = frame->depth,
					     .flags = TRACE_CALL_UNFINISHED,
					     .duration_ns = duration,
					     .self_ns = duration - MIN(duration, frame->callees_ns),
					     .task = frame->goroutine } };

	if (!function)
		return;
	if (frame->flags & CALL_SITE_ARGUMENTS)
		out.call.args = arguments_of(function, call->arguments.value);
	out.call.values = value_log_of_call(log->values, values,
					    &(struct valued_call){ .function = function,
								   .fate = CALL_UNFINISHED,
								   .tid = frame->tid,
								   .start_ns = frame->start_ns });
	write_call(log, function, frame->tid, &out, keep);
}

static void list_open(const struct call_log *log, uint64_t before_ns, open_call_list *calls,
		      struct held_values *values)
{
	frame_table_list(log->frames, before_ns, calls);
	vec_foreach(call, calls)
		if (log->frames->blocks && call->frame.block - 1u < CALL_BLOCKS)
			held_values_add_open(values, &log->frames->blocks[call->frame.block - 1],
					     &call->frame);
	spans_list(log->spans, before_ns, calls, values);
}

struct cut_off {
	struct call_log *log;
	open_call_list calls;
	struct held_values values;
	uint64_t time_ns;
};

static void take_cut_off(void *context)
{
	AUTO_FREE struct cut_off *cut_off = context;
	struct call_log *log = cut_off->log;

	/* After a resume that failed, those of the pause are still here. */
	call_log_write_cut_off(log, TRACE_QUEUED);
	log->cut_off_ns = cut_off->time_ns;
	log->cut_off_values = cut_off->values;
	vec_foreach(call, &cut_off->calls) {
		struct event_call untimed = {
			.header = { .time_ns = call->frame.start_ns, .tid = call->frame.tid },
			.function = call->frame.function,
			.end = CALL_END_UNSEEN,
		};

		/* It may have returned long ago, with no probe to see it. */
		if (call->frame.unwatched)
			tallies_add(log->tallies, &untimed, &log->cut_off_values);
		else
			vec_push(&log->cut_off, *call);
	}
	vec_free(&cut_off->calls);
	tallies_write(log->tallies, cut_off->time_ns);
}

void call_log_cut_off(struct call_log *log, uint64_t now_ns)
{
	struct cut_off cut_off = { .log = log, .time_ns = now_ns };

	list_open(log, UINT64_MAX, &cut_off.calls, &cut_off.values);
	frame_table_clear(log->frames);
	spans_clear(log->spans);
	mode_post(log->functions->host, take_cut_off, xmemdup(&cut_off, sizeof(cut_off)));
}

void call_log_write_cut_off(struct call_log *log, enum trace_keep keep)
{
	if (log->cut_off_ns)
		forget_preset_states(log);
	open_calls_settle(&log->cut_off, log->cut_off_ns);
	vec_foreach(call, &log->cut_off)
		write_open_call(log, call, &log->cut_off_values, log->cut_off_ns, keep);
	vec_free(&log->cut_off);
	held_values_clear(&log->cut_off_values);
	log->cut_off_ns = 0;
}

struct lookahead {
	struct function_table *functions;
	open_call_list calls;
	struct held_values values;
	uint64_t now_ns;
};

static void add_if_open(void *context, const struct event_header *event, size_t size)
{
	const struct event_call_long *details = (const void *)event;
	const struct event_call *call = &details->call;
	struct lookahead *lookahead = context;
	const struct event_call_values *values = (const void *)event;
	const struct traced_function *function;
	struct open_call open;

	if (event->kind == CALL_EVENT_VALUES && size >= sizeof(*call) &&
	    values->start_ns < lookahead->now_ns)
		held_values_add(&lookahead->values, values, size);
	if (event->kind != CALL_EVENT_ENDED || size < sizeof(*call) ||
	    event->time_ns - call->duration_ns >= lookahead->now_ns)
		return;
	open = (struct open_call){ .later_ns = call->duration_ns,
				   .frame = { .start_ns = event->time_ns - call->duration_ns,
					      .callees_ns = call->duration_ns - call->self_ns,
					      .tid = event->tid,
					      .function = call->function,
					      .depth = call->depth } };
	if (size >= sizeof(*details)) {
		open.frame.goroutine = details->goroutine;
		open.frame.flags = call->has_arguments ? CALL_SITE_ARGUMENTS : 0;
		memcpy(&open.arguments, details->arguments, sizeof(open.arguments));
	}
	function = function_get(lookahead->functions, call->function);
	if (function && function->kind == TRACED_SPAN)
		open.frame.goroutine = TRACE_TASK_SPANS | event->tid;
	vec_push(&lookahead->calls, open);
}

void call_log_write_open(struct call_log *log, uint64_t now_ns)
{
	struct lookahead lookahead = { .functions = log->functions, .now_ns = now_ns };

	/* In this order, since a call is in a ring before it leaves the table. */
	list_open(log, now_ns, &lookahead.calls, &lookahead.values);
	pipeline_peek(log->functions->host->pipeline, MODE_CALLS, add_if_open, &lookahead);
	open_calls_settle(&lookahead.calls, now_ns);
	vec_foreach(call, &lookahead.calls)
		if (!call->frame.unwatched)
			write_open_call(log, call, &lookahead.values, now_ns, TRACE_SUMMARY);
	vec_free(&lookahead.calls);
	held_values_clear(&lookahead.values);
}

void call_log_write_sums(struct call_log *log, uint64_t now_ns, bool restart)
{
	function_foreach(function, log->functions) {
		struct trace_event event = { .kind = TRACE_CALL_STATS,
					     .time_ns = now_ns,
					     .call_stats = call_sum_stats(&function->sum) };

		/* That a function which was asked for by name was never called is worth saying. */
		if (!call_sum_calls(&function->sum) &&
		    !(function->chosen->exact && function->is_timed &&
		      !(function_plan_flags(function) & CALL_SITE_SILENT)))
			continue;
		event.call_stats.function = function_trace_id(log->functions, function);
		event.call_stats.scope = TRACE_STATS_FILE;
		trace_write(log->functions->host->writer, &event, TRACE_SUMMARY);
		if (restart)
			call_sum_clear(&function->sum);
	}
}
