/* How the events of records_memory.h are stored. */
#include "trace/schema.h"

static const char *const sources[] = { "heap", "go", "anonymous", "file", "huge", NULL };
static const char *const account_flags[] = { "ended",	  "killed", "sampled", "rough",
					     "unseen",	  "blind",  "missed",  "full",
					     "unchecked", "polled", "large",   NULL };

static const struct trace_field memory_fields[] = {
	EVENT_FIELD(memory, account, NUMBER, .delta = true),
	EVENT_FIELD(memory, site, NUMBER, .delta = true),
	EVENT_FIELD(memory, stack, ID, .target = TRACE_DEF_STACK),
	EVENT_FIELD(memory, source, NUMBER, .names = sources),
	EVENT_FIELD(memory, allocated_bytes, NUMBER),
	EVENT_FIELD(memory, allocations, NUMBER),
	EVENT_FIELD(memory, live_bytes, NUMBER),
	EVENT_FIELD(memory, live_count, NUMBER),
	EVENT_FIELD(memory, early_bytes, NUMBER),
	EVENT_FIELD(memory, late_bytes, NUMBER),
	EVENT_FIELD(memory, epoch, NUMBER, .delta = true),
	EVENT_FIELD(memory, is_estimate, NUMBER),
	EVENT_FIELD(memory, error_bytes, NUMBER),
	EVENT_FIELD(memory, allocated_error_bytes, NUMBER),
	EVENT_FIELD(memory, initial_bytes, NUMBER),
};

static const struct trace_field account_fields[] = {
	EVENT_FIELD(memory_account, account, NUMBER, .delta = true),
	EVENT_FIELD(memory_account, flags, NUMBER, .flags = true, .names = account_flags),
	EVENT_FIELD(memory_account, age_ns, NUMBER),
	EVENT_FIELD(memory_account, resident_bytes, NUMBER),
	EVENT_FIELD(memory_account, initial_resident_bytes, NUMBER),
	EVENT_FIELD(memory_account, allocator, TEXT),
	EVENT_FIELD(memory_account, sampled_ppm, NUMBER),
	EVENT_FIELD(memory_account, no_heap, TEXT),
};

const struct trace_schema trace_schemas_memory[TRACE_KIND_COUNT] = {
	[TRACE_MEMORY] =
		TRACE_SCHEMA("memory", memory_fields, .mode = MODE_MEMORY, .counted = true),
	[TRACE_MEMORY_ACCOUNT] =
		TRACE_SCHEMA("memory_account", account_fields, .mode = MODE_MEMORY),
};
