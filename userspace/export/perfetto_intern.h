/* Perfetto's interned data: each text, frame and stack is defined once, ahead of its first use. */
#pragma once

#include "analysis/source.h"
#include "base/idmap.h"
#include "base/intern.h"
#include "export/protobuf.h"

/* Set `source`, and leave the rest zero. */
struct perfetto_interner {
	struct source *source;
	struct protobuf pending; /* the fields of an InternedData, for the writer to take */

	struct intern texts;
	VEC(uint32_t) tables_of_text; /* a bit for each INTERNED_ field that has defined it */
	struct idmap defined;	      /* by INTERNED_ field and id */
	struct idmap stack_texts;
};

void perfetto_interner_clear(struct perfetto_interner *interner);

/* These return ids. `table` is an INTERNED_ field. */
uint32_t perfetto_intern_text(struct perfetto_interner *interner, uint32_t table, const char *text);
uint64_t perfetto_intern_callstack(struct perfetto_interner *interner, uint32_t stack,
				   bool is_overhead);

/* An argument's text, with a line for each frame, innermost first. */
uint32_t perfetto_intern_stack_text(struct perfetto_interner *interner, uint32_t stack);
