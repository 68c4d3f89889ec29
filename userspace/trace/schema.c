/* The definitions, the events of sampling, and those that all modes share. */
#include "trace/schema.h"

#define DEFINITION_FIELD(kind, member, ...) \
	TRACE_FIELD(struct trace_##kind, member, #member, __VA_ARGS__)

static const char *const object_kinds[] = { "file", "kernel", "vdso", "anonymous", "script", NULL };
static const char *const frame_flags[] = { "inline", NULL };
static const char *const thread_states[] = { "running", "sleeping", "io-wait", "runnable", NULL };

static const char *const wait_flags[] = { "poll", "shared", NULL };

static const char *const wait_causes[WAIT_CAUSE_COUNT + 1] = {
	[WAIT_UNKNOWN] = "unknown", [WAIT_PREEMPTED] = "preempted", [WAIT_FUTEX] = "futex",
	[WAIT_PIPE] = "pipe",	    [WAIT_SOCKET] = "socket",	    [WAIT_SIGNAL] = "signal",
	[WAIT_EXIT] = "exit",	    [WAIT_THREAD] = "thread",	    [WAIT_TIMER] = "timer",
	[WAIT_DISK] = "disk",	    [WAIT_NETWORK] = "network",	    [WAIT_INTERRUPT] = "interrupt",
	[WAIT_BORN] = "born",	    [WAIT_DIED] = "died",	    [WAIT_GOES_ON] = "unfinished",
};

static const char *const partial_names[TRACE_PARTIAL_COUNT + 1] = {
	[TRACE_WHOLE] = "whole",
	[TRACE_PARTIAL_TOO_DEEP] = "too deep",
	[TRACE_PARTIAL_UNREADABLE] = "unreadable stack",
	[TRACE_PARTIAL_NO_UNWIND_DATA] = "no unwind data",
	[TRACE_PARTIAL_UNKNOWN_CODE] = "unknown code",
	[TRACE_PARTIAL_BAD_RULE] = "bad unwind rule",
	[TRACE_PARTIAL_REMAPPED] = "code replaced",
	[TRACE_PARTIAL_32_BIT] = "32-bit code",
	[TRACE_PARTIAL_BUSY] = "unwinder busy",
	[TRACE_PARTIAL_DAMAGED] = "damaged file",
};

static const char *const gap_reasons[TRACE_GAP_REASON_COUNT + 1] = {
	[TRACE_GAP_NONE] = "none",
	[TRACE_GAP_LATE] = "late",
	[TRACE_GAP_NEW_FILE] = "new file",
	[TRACE_GAP_NEW_PROCESS] = "new process",
	[TRACE_GAP_SHARED_FILE] = "shared file",
	[TRACE_GAP_TOO_MANY_PROCESSES] = "too many processes",
	[TRACE_GAP_DEBUGGER] = "debugger",
	[TRACE_GAP_FILE_WRITTEN] = "file written",
	[TRACE_GAP_REFUSED] = "refused",
};

static const struct trace_field object_fields[] = {
	DEFINITION_FIELD(object, path, TEXT, .delta = true),
	DEFINITION_FIELD(object, build_id, TEXT),
	DEFINITION_FIELD(object, kind, NUMBER, .names = object_kinds),
};

static const struct trace_field function_fields[] = {
	DEFINITION_FIELD(function, name, TEXT, .delta = true),
	DEFINITION_FIELD(function, object, ID, .target = TRACE_DEF_OBJECT),
	DEFINITION_FIELD(function, offset, NUMBER),
	DEFINITION_FIELD(function, file, TEXT),
	DEFINITION_FIELD(function, line, NUMBER),
	DEFINITION_FIELD(function, symbol, TEXT),
	DEFINITION_FIELD(function, ticket, NUMBER),
};

static const struct trace_field frame_fields[] = {
	DEFINITION_FIELD(frame, function, ID, .target = TRACE_DEF_FUNCTION),
	DEFINITION_FIELD(frame, offset, NUMBER),
	DEFINITION_FIELD(frame, file, TEXT),
	DEFINITION_FIELD(frame, line, NUMBER),
	DEFINITION_FIELD(frame, flags, NUMBER, .names = frame_flags, .flags = true),
	DEFINITION_FIELD(frame, ticket, NUMBER),
};

/* The depth follows from the parent. The dictionary relies on this order. */
static const struct trace_field stack_fields[] = {
	DEFINITION_FIELD(stack, parent, ID, .target = TRACE_DEF_STACK, .delta = true),
	DEFINITION_FIELD(stack, frame, ID, .target = TRACE_DEF_FRAME),
	DEFINITION_FIELD(stack, partial, NUMBER, .names = partial_names),
};

static const struct trace_field process_fields[] = {
	DEFINITION_FIELD(process, pid, NUMBER, .delta = true),
	DEFINITION_FIELD(process, start_ns, NUMBER, .delta = true),
	DEFINITION_FIELD(process, name, TEXT),
	DEFINITION_FIELD(process, unit, TEXT),
	DEFINITION_FIELD(process, container_id, TEXT),
	DEFINITION_FIELD(process, container_name, TEXT),
	DEFINITION_FIELD(process, pod_uid, TEXT),
	DEFINITION_FIELD(process, pod, TEXT),
	DEFINITION_FIELD(process, namespace, TEXT),
	DEFINITION_FIELD(process, image, TEXT),
	DEFINITION_FIELD(process, host, TEXT),
	DEFINITION_FIELD(process, labels, TEXT),
	DEFINITION_FIELD(process, replica_of, TEXT),
	DEFINITION_FIELD(process, parent, NUMBER),
	DEFINITION_FIELD(process, command, TEXT),
	DEFINITION_FIELD(process, is_command, NUMBER),
};

static const struct trace_field thread_fields[] = {
	DEFINITION_FIELD(thread, process, ID, .target = TRACE_DEF_PROCESS, .delta = true),
	DEFINITION_FIELD(thread, tid, NUMBER, .delta = true),
	DEFINITION_FIELD(thread, name, TEXT),
};

static const struct trace_schema definitions[TRACE_DEF_COUNT] = {
	[TRACE_DEF_TEXT] = { .name = "text" },
	[TRACE_DEF_OBJECT] = TRACE_SCHEMA("object", object_fields),
	[TRACE_DEF_FUNCTION] = TRACE_SCHEMA("function", function_fields),
	[TRACE_DEF_FRAME] = TRACE_SCHEMA("frame", frame_fields),
	[TRACE_DEF_STACK] = TRACE_SCHEMA("stack", stack_fields),
	[TRACE_DEF_PROCESS] = TRACE_SCHEMA("process", process_fields),
	[TRACE_DEF_THREAD] = TRACE_SCHEMA("thread", thread_fields),
};

static const struct trace_field sample_fields[] = {
	EVENT_FIELD(sample, stack, ID, .target = TRACE_DEF_STACK),
	EVENT_FIELD(sample, cpu, NUMBER, .delta = true),
	EVENT_FIELD(sample, state, NUMBER, .names = thread_states),
	EVENT_FIELD(sample, extra_periods, NUMBER),
	EVENT_FIELD(sample, waker, ID, .target = TRACE_DEF_THREAD),
};

static const struct trace_field wait_fields[] = {
	EVENT_FIELD(wait, duration_ns, NUMBER),
	EVENT_FIELD(wait, runnable_ns, NUMBER),
	EVENT_FIELD(wait, before_ns, NUMBER),
	EVENT_FIELD(wait, cause, NUMBER, .names = wait_causes),
	EVENT_FIELD(wait, state, NUMBER, .names = thread_states),
	EVENT_FIELD(wait, waker, ID, .target = TRACE_DEF_THREAD),
	EVENT_FIELD(wait, flags, NUMBER, .names = wait_flags, .flags = true),
	EVENT_FIELD(wait, skipped_ns, NUMBER),
	EVENT_FIELD(wait, stack, ID, .target = TRACE_DEF_STACK),
	EVENT_FIELD(wait, waker_stack, ID, .target = TRACE_DEF_STACK),
	EVENT_FIELD(wait, sampled_ns, NUMBER),
	EVENT_FIELD(wait, futex, NUMBER),
	EVENT_FIELD(wait, queued_ns, NUMBER),
	EVENT_FIELD(wait, outsider, TEXT),
	EVENT_FIELD(wait, outsider_tid, NUMBER),
};

static const struct trace_field lost_fields[] = {
	EVENT_FIELD(lost, mode, NUMBER, .names = mode_names),
	EVENT_FIELD(lost, count, NUMBER),
};

static const struct trace_field notice_fields[] = {
	EVENT_FIELD(notice, text, TEXT),
	EVENT_FIELD(notice, hole_ns, NUMBER),
	EVENT_FIELD(notice, object, TEXT),
};

static const struct trace_field crash_fields[] = {
	EVENT_FIELD(crash, signal, NUMBER),
	EVENT_FIELD(crash, stack, ID, .target = TRACE_DEF_STACK),
};

static const struct trace_field counter_fields[] = {
	EVENT_FIELD(counter, name, TEXT),
	EVENT_FIELD(counter, unit, TEXT),
	EVENT_FIELD(counter, value, SIGNED),
};

static const struct trace_field late_name_fields[] = {
	EVENT_FIELD(late_name, ticket, NUMBER, .delta = true),
	EVENT_FIELD(late_name, stack, ID, .target = TRACE_DEF_STACK, .delta = true),
	EVENT_FIELD(late_name, function, ID, .target = TRACE_DEF_FUNCTION),
	EVENT_FIELD(late_name, interim, NUMBER),
};

static const struct trace_field gap_fields[] = {
	EVENT_FIELD(gap, duration_ns, NUMBER),
	EVENT_FIELD(gap, pid, NUMBER, .delta = true),
	EVENT_FIELD(gap, object, TEXT),
	EVENT_FIELD(gap, reason, NUMBER, .names = gap_reasons),
	EVENT_FIELD(gap, mode, NUMBER, .names = mode_names),
};

static const struct trace_schema common_events[TRACE_KIND_COUNT] = {
	[TRACE_SAMPLE] =
		TRACE_SCHEMA("sample", sample_fields, .mode = MODE_SAMPLING, .counted = true),
	[TRACE_WAIT] = TRACE_SCHEMA("wait", wait_fields, .mode = MODE_SAMPLING, .adds_detail = true,
				    .duration = &wait_fields[0]),
	/* It has no fields, but a walk over them may not start from NULL. */
	[TRACE_EXIT] = { .name = "exit", .fields = crash_fields, .mode = -1 },
	[TRACE_LOST] = TRACE_SCHEMA("lost", lost_fields, .mode = -1),
	[TRACE_NOTICE] = TRACE_SCHEMA("notice", notice_fields, .mode = -1),
	[TRACE_CRASH] = TRACE_SCHEMA("crash", crash_fields, .mode = -1),
	[TRACE_COUNTER] = TRACE_SCHEMA("counter", counter_fields, .mode = -1),
	[TRACE_LATE_NAME] = TRACE_SCHEMA("late_name", late_name_fields, .mode = -1),
	[TRACE_GAP] = TRACE_SCHEMA("gap", gap_fields, .mode = -1, .duration = &gap_fields[0]),
};

const struct trace_schema *trace_event_schema(uint64_t kind)
{
	static const struct trace_schema *const tables[] = {
		common_events,	   trace_schemas_calls,	 trace_schemas_coverage,
		trace_schemas_gpu, trace_schemas_memory,
	};

	for (size_t i = 0; kind < TRACE_KIND_COUNT && i < ARRAY_SIZE(tables); i++)
		if (tables[i][kind].name)
			return &tables[i][kind];
	return NULL;
}

const struct trace_schema *trace_definition_schema(enum trace_definition kind)
{
	return &definitions[kind];
}

const char *trace_field_value_name(const struct trace_field *field, uint64_t value)
{
	for (uint64_t i = 0; field->names && field->names[i]; i++)
		if (i == value)
			return field->names[i];
	return NULL;
}

int trace_kind_mode(enum trace_kind kind)
{
	const struct trace_schema *schema = trace_event_schema(kind);

	return schema ? schema->mode : -1;
}

uint32_t trace_event_stack(const struct trace_event *event)
{
	const struct trace_schema *schema = trace_event_schema(event->kind);

	for (size_t i = 0; i < schema->field_count; i++)
		if (schema->fields[i].target == TRACE_DEF_STACK)
			return trace_field_number(&schema->fields[i], event);
	return 0;
}

const char *trace_partial_name(enum trace_partial partial)
{
	return partial < TRACE_PARTIAL_COUNT ? partial_names[partial] : "unknown";
}

const char *trace_gap_reason_name(uint32_t reason)
{
	return reason < TRACE_GAP_REASON_COUNT ? gap_reasons[reason] : "unknown";
}

const char *trace_wait_cause_name(uint32_t cause)
{
	return wait_causes[cause < WAIT_CAUSE_COUNT ? cause : WAIT_UNKNOWN];
}

const char *trace_state_name(uint32_t state)
{
	return state < ARRAY_SIZE(thread_states) - 1 ? thread_states[state] : "blocked";
}
