/* A copy of a definition, with all that it refers to, that outlives the writer's generation. */
#pragma once

#include "trace/schema.h"

struct kept_definition {
	enum trace_definition kind;
	char *text; /* for TRACE_DEF_TEXT, which has no fields */
	size_t field_count;
	struct {
		uint64_t number;
		struct kept_definition *target; /* for an id or a text */
	} fields[];
};

/* With all fields zero. */
struct kept_definition *kept_definition_new(enum trace_definition kind);
void kept_definition_free(struct kept_definition *kept);
