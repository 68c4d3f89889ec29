#include "analysis/explain/subjects.h"

#include "analysis/calls/list.h"
#include "analysis/identity.h"
#include "base/alloc.h"
#include "base/text.h"
#include "trace/call_sum.h"
#include "trace/values.h"

#include <fnmatch.h>

struct ended_call {
	uint64_t duration_ns, end_ns;
	uint32_t thread;
	enum subject_kind kind;
};

struct function_calls {
	bool is_known, is_wanted, is_sorted;
	VEC(struct ended_call) recorded;
	uint64_t unrecorded;
};

struct reading {
	const struct subjects *subjects;
	const struct trace_reader *reader;
	VEC(struct function_calls) functions; /* by id */
	struct subject command;
};

static enum subject_kind kind_of(const struct trace_call *call)
{
	struct trace_value key;

	if (call->task & TRACE_TASK_RANGES)
		return call->task & TRACE_TASK_SHARED ? SUBJECT_SPAN : SUBJECT_CALL;
	if (call->task & TRACE_TASK_SPANS)
		return trace_values_find(call->values, "key", &key) ? SUBJECT_SPAN : SUBJECT_CALL;
	return call->task ? SUBJECT_GOROUTINE : SUBJECT_CALL;
}

static bool name_matches(const char *glob, const char *name)
{
	return streq(glob, name) || fnmatch(glob, name, 0) == 0;
}

static struct function_calls *calls_of(struct reading *reading, uint32_t id)
{
	const char *glob = reading->subjects->function;
	struct function_calls *calls;

	vec_extend(&reading->functions, (size_t)id + 1);
	calls = &reading->functions.items[id];
	if (!calls->is_known) {
		const char *name = trace_function_name(reading->reader, id);
		AUTO_FREE char *bare = xstrndup(name, strcspn(name, "("));

		calls->is_wanted = !glob || name_matches(glob, name) || name_matches(glob, bare) ||
				   name_matches(glob, trace_function(reading->reader, id)->symbol);
	}
	calls->is_known = true;
	return calls;
}

/* The command ends on the thread that exits last. */
static void note_command(struct reading *reading, const struct trace_event *event)
{
	const struct trace_process *process = process_of(reading->reader, event->thread);

	if (!process->is_command ||
	    (event->kind != TRACE_EXIT && reading->command.name && !reading->command.is_unfinished))
		return;
	reading->command = (struct subject){ .kind = SUBJECT_COMMAND,
					     .name = process->name,
					     .thread = event->thread,
					     .end_ns = event->time_ns,
					     .is_unfinished = event->kind != TRACE_EXIT };
}

static bool note_event(void *context, const struct trace_event *event)
{
	CLEANUP(call_sum_clear) struct call_sum sum = { 0 };
	const struct trace_call *call = &event->call;
	struct reading *reading = context;
	struct function_calls *calls;

	if (event->kind == TRACE_CALL_STATS && event->call_stats.scope == TRACE_STATS_UNRECORDED) {
		call_sum_add_stats(&sum, &event->call_stats);
		calls_of(reading, event->call_stats.function)->unrecorded += sum.timed;
	}
	if (event->kind != TRACE_CALL) {
		note_command(reading, event);
		return false;
	}
	calls = calls_of(reading, call->function);
	if (!calls->is_wanted || !event->thread ||
	    call->flags & (TRACE_CALL_INSTANT | TRACE_CALL_JUMPED))
		return false;
	if (!(call->flags & TRACE_CALL_UNFINISHED))
		vec_push(&calls->recorded, { MIN(call->duration_ns, event->time_ns), event->time_ns,
					     event->thread, kind_of(call) });
	return true;
}

static int compare_durations(const void *left, const void *right)
{
	const struct ended_call *a = left, *b = right;

	return COMPARE(a->duration_ns, b->duration_ns) ?: COMPARE(a->end_ns, b->end_ns);
}

/* The calls that were only counted are those under the threshold. */
static void find_median(struct function_calls *calls, struct slow_subject *slow)
{
	const struct ended_call *median;

	slow->peers = calls->recorded.count + calls->unrecorded;
	if (!calls->recorded.count || (slow->peers - 1) / 2 < calls->unrecorded ||
	    slow->peers < calls->unrecorded)
		return;
	if (!calls->is_sorted)
		vec_sort(&calls->recorded, compare_durations);
	calls->is_sorted = true;
	median = &calls->recorded.items[(slow->peers - 1) / 2 - calls->unrecorded];
	slow->median = (struct subject){ .kind = median->kind,
					 .name = slow->subject.name,
					 .thread = median->thread,
					 .start_ns = median->end_ns - median->duration_ns,
					 .end_ns = median->end_ns };
}

static void add_call(struct subjects *subjects, struct reading *reading, struct listed_call *listed)
{
	struct slow_subject slow = {
		.subject = { .kind = kind_of(&listed->call),
			     .name = trace_function_name(reading->reader, listed->call.function),
			     .thread = listed->thread,
			     .start_ns = listed->start_ns,
			     .end_ns = listed->start_ns +
				       MIN(listed->call.duration_ns, UINT64_MAX - listed->start_ns),
			     .is_unfinished = listed->call.flags & TRACE_CALL_UNFINISHED,
			     .values = { TAKE(listed->call.values.items),
					 listed->call.values.count } }
	};

	find_median(calls_of(reading, listed->call.function), &slow);
	vec_push(&subjects->slowest, slow);
}

static void add_command(struct subjects *subjects, const struct source *source,
			struct subject command)
{
	struct span span = source_span(source);

	command.start_ns = span.start_ns;
	command.end_ns = command.is_unfinished ? span.end_ns : command.end_ns;
	if (command.start_ns < command.end_ns)
		vec_push(&subjects->slowest, { .subject = command });
}

int subjects_read(struct subjects *subjects, struct source *source, struct error *error)
{
	struct reading reading = { .subjects = subjects, .reader = source->reader };
	CLEANUP(call_list_clear)
	struct call_list list = { .limit = subjects->limit,
				  .longest_first = true,
				  .admits = note_event,
				  .context = &reading };
	int r;

	source_begin(source, MODE_BIT(MODE_CALLS));
	r = call_list_read(&list, source, error);
	vec_foreach(listed, &list.calls)
		add_call(subjects, &reading, listed);
	if (!list.calls.count && !subjects->function && reading.command.name)
		add_command(subjects, source, reading.command);
	vec_foreach(calls, &reading.functions) {
		subjects->unrecorded += calls->is_wanted ? calls->unrecorded : 0;
		vec_free(&calls->recorded);
	}
	vec_free(&reading.functions);
	return r;
}

void subjects_clear(struct subjects *subjects)
{
	vec_foreach(slow, &subjects->slowest)
		free((uint64_t *)slow->subject.values.items);
	vec_free(&subjects->slowest);
}

bool subjects_can_be_calls(const struct source *source)
{
	return source_modes(source) & MODE_BIT(MODE_CALLS);
}
