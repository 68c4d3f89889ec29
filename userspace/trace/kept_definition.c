#include "trace/kept_definition.h"

#include "base/alloc.h"

#include <stdlib.h>

struct kept_definition *kept_definition_new(enum trace_definition kind)
{
	size_t count = kind == TRACE_DEF_TEXT ? 0 : trace_definition_schema(kind)->field_count;
	struct kept_definition *kept = xcalloc(1, sizeof(*kept) + count * sizeof(*kept->fields));

	kept->kind = kind;
	kept->field_count = count;
	return kept;
}

void kept_definition_free(struct kept_definition *kept)
{
	if (!kept)
		return;
	for (size_t i = 0; i < kept->field_count; i++)
		kept_definition_free(kept->fields[i].target);
	free(kept->text);
	free(kept);
}
