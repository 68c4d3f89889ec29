/* Records gaps: the times in which a target had chosen code mapped, and no probes in it. */
#pragma once

#include "probes/probe_context.h"

struct gap {
	enum trace_gap_reason reason;
	uint64_t start_ns;
	bool is_continued; /* an earlier piece of it has been written */
};

/* For the control thread. `path` is copied. */
void gap_log_write(struct probe_context *context, pid_t pid, const char *path, struct gap gap,
		   uint64_t end_ns);
