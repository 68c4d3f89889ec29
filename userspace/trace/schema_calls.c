/* How the events of records_calls.h are stored. */
#include "trace/schema.h"

static const char *const call_flags[] = { "unfinished", "unwound",	  "jumped", "has_result",
					  "instant",	"has_parameters", NULL };
static const char *const stats_scopes[] = { "unrecorded", "file", NULL };
static const char *const note_kinds[] = { "skipped",  "throttled", "late",     "jumped",
					  "deferred", "unprobed",  "overhead", NULL };

static const struct trace_field call_fields[] = {
	EVENT_FIELD(call, function, ID, .target = TRACE_DEF_FUNCTION),
	EVENT_FIELD(call, depth, NUMBER),
	EVENT_FIELD(call, duration_ns, NUMBER),
	EVENT_FIELD(call, self_ns, NUMBER),
	EVENT_FIELD(call, flags, NUMBER, .names = call_flags, .flags = true),
	EVENT_FIELD(call, stack, ID, .target = TRACE_DEF_STACK),
	EVENT_FIELD(call, task, NUMBER),
	EVENT_FIELD(call, args, NUMBERS),
	EVENT_FIELD(call, result, NUMBER),
	EVENT_FIELD(call, label, TEXT),
	EVENT_FIELD(call, values, NUMBERS, .named_values = true),
	EVENT_FIELD(call, error, NUMBER),
};

static const struct trace_field stats_fields[] = {
	EVENT_FIELD(call_stats, function, ID, .target = TRACE_DEF_FUNCTION, .delta = true),
	EVENT_FIELD(call_stats, total_ns, NUMBER),
	EVENT_FIELD(call_stats, self_ns, NUMBER),
	EVENT_FIELD(call_stats, min_ns, NUMBER),
	EVENT_FIELD(call_stats, max_ns, NUMBER),
	EVENT_FIELD(call_stats, histogram, NUMBERS),
	EVENT_FIELD(call_stats, scope, NUMBER, .names = stats_scopes),
	EVENT_FIELD(call_stats, jumped, NUMBER),
	EVENT_FIELD(call_stats, unwound, NUMBER),
	EVENT_FIELD(call_stats, untimed, NUMBER),
	EVENT_FIELD(call_stats, jumped_untimed, NUMBER),
	EVENT_FIELD(call_stats, instants, NUMBER),
	EVENT_FIELD(call_stats, errors, NUMBERS),
	EVENT_FIELD(call_stats, values, NUMBERS, .named_values = true),
};

static const struct trace_field note_fields[] = {
	EVENT_FIELD(probe_note, function, ID, .target = TRACE_DEF_FUNCTION, .delta = true),
	EVENT_FIELD(probe_note, what, NUMBER, .names = note_kinds),
	EVENT_FIELD(probe_note, reason, TEXT),
	EVENT_FIELD(probe_note, gap_ns, NUMBER),
	EVENT_FIELD(probe_note, cost_ns, NUMBER),
	EVENT_FIELD(probe_note, work_ns, NUMBER),
	EVENT_FIELD(probe_note, excess_ns, NUMBER),
};

static void add_untimed(const struct trace_event *event, struct trace_untimed *untimed)
{
	if (event->call_stats.scope == TRACE_STATS_FILE)
		untimed->in_sums += event->call_stats.untimed;
	else
		untimed->in_parts += event->call_stats.untimed;
}

const struct trace_schema trace_schemas_calls[TRACE_KIND_COUNT] = {
	[TRACE_CALL] = TRACE_SCHEMA("call", call_fields, .mode = MODE_CALLS, .counted = true,
				    .duration = &call_fields[2]),
	[TRACE_CALL_STATS] = TRACE_SCHEMA("call_stats", stats_fields, .mode = MODE_CALLS,
					  .whole_file = true, .add_untimed = add_untimed),
	[TRACE_PROBE_NOTE] =
		TRACE_SCHEMA("probe_note", note_fields, .mode = MODE_CALLS, .whole_file = true),
};
