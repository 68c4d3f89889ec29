/* What threads were doing, by a trace's samples, for a mode that sets that beside its own events.
 */
#pragma once

#include "analysis/source.h"

struct activity {
	uint32_t thread, stack;
	uint64_t start_ns, end_ns;
};

/* Makes a pass, if the files have samples. */
int activity_read(struct source *source,
		  void (*visit)(void *context, const struct activity *activity), void *context,
		  struct error *error);
