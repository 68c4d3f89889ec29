/* Finds the parts of what pprof_encode() wrote, where ids count from 1 and lists are packed. */
#pragma once

#include "export/protobuf.h"

typedef VEC(struct protobuf_view) pprof_table;

/* Points into the encoded profile. */
struct pprof_parts {
	pprof_table sample_types, samples, mappings, locations, functions, strings;
	struct protobuf_view period_type;
	uint64_t period, time_ns, duration_ns;
};

/* False if it is damaged. Either way `parts` is to be cleared. */
bool pprof_read(struct protobuf_view encoded, struct pprof_parts *parts);
void pprof_parts_clear(struct pprof_parts *parts);

/* The text that a field of a message refers to; empty if there is none. */
struct protobuf_view pprof_text(const struct pprof_parts *parts, struct protobuf_view message,
				uint32_t field);

/* Whether a sample type, or the period's, has that name. */
bool pprof_type_is(const struct pprof_parts *parts, struct protobuf_view type, const char *name);
