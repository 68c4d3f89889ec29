/* How the events of records_coverage.h are stored. */
#include "trace/schema.h"

static const char *const site_flags[] = { "entry", "block", "undecoded", "unprobed", NULL };

static const struct trace_field site_fields[] = {
	EVENT_FIELD(coverage_site, function, ID, .target = TRACE_DEF_FUNCTION, .delta = true),
	EVENT_FIELD(coverage_site, offset, NUMBER, .delta = true),
	EVENT_FIELD(coverage_site, flags, NUMBER, .flags = true, .names = site_flags),
	EVENT_FIELD(coverage_site, file, TEXT),
	EVENT_FIELD(coverage_site, lines, NUMBERS),
};

static const struct trace_field hit_fields[] = {
	EVENT_FIELD(coverage_hit, function, ID, .target = TRACE_DEF_FUNCTION, .delta = true),
	EVENT_FIELD(coverage_hit, offset, NUMBER, .delta = true),
};

const struct trace_schema trace_schemas_coverage[TRACE_KIND_COUNT] = {
	[TRACE_COVERAGE_SITE] = TRACE_SCHEMA("coverage_site", site_fields, .mode = MODE_COVERAGE,
					     .whole_file = true),
	[TRACE_COVERAGE_HIT] =
		TRACE_SCHEMA("coverage_hit", hit_fields, .mode = MODE_COVERAGE, .counted = true),
};
