/* How the events of records_calls.h are stored. */
#include "trace/schema.h"

static const char *const call_flags[] = { "unfinished", "unwound", NULL };

static const struct trace_field call_fields[] = {
	EVENT_FIELD(call, function, ID, .target = TRACE_DEF_FUNCTION),
	EVENT_FIELD(call, depth, NUMBER),
	EVENT_FIELD(call, duration_ns, NUMBER),
	EVENT_FIELD(call, self_ns, NUMBER),
	EVENT_FIELD(call, flags, NUMBER, .names = call_flags, .flags = true),
	EVENT_FIELD(call, stack, ID, .target = TRACE_DEF_STACK),
	EVENT_FIELD(call, args, NUMBERS),
	EVENT_FIELD(call, label, TEXT),
};

static const struct trace_field stats_fields[] = {
	EVENT_FIELD(call_stats, function, ID, .target = TRACE_DEF_FUNCTION, .delta = true),
	EVENT_FIELD(call_stats, calls, NUMBER),
	EVENT_FIELD(call_stats, total_ns, NUMBER),
	EVENT_FIELD(call_stats, self_ns, NUMBER),
	EVENT_FIELD(call_stats, min_ns, NUMBER),
	EVENT_FIELD(call_stats, max_ns, NUMBER),
	EVENT_FIELD(call_stats, histogram, NUMBERS),
};

static const struct trace_field note_fields[] = {
	EVENT_FIELD(probe_note, function, ID, .target = TRACE_DEF_FUNCTION, .delta = true),
	EVENT_FIELD(probe_note, what, NUMBER),
	EVENT_FIELD(probe_note, reason, TEXT),
};

const struct trace_schema trace_schemas_calls[TRACE_KIND_COUNT] = {
	[TRACE_CALL] = TRACE_SCHEMA("call", call_fields, .mode = MODE_CALLS, .counted = true),
	[TRACE_CALL_STATS] = TRACE_SCHEMA("call_stats", stats_fields, .mode = MODE_CALLS),
	[TRACE_PROBE_NOTE] = TRACE_SCHEMA("probe_note", note_fields, .mode = MODE_CALLS),
};
