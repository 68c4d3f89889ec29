/* The value plans of all that is chosen in one file. */
#pragma once

#include "modes/calls/value_plan.h"
#include "probes/probe_tracker.h"

struct file_plans {
	VEC(struct value_plan *) plans; /* as the file's functions, or empty; NULL for most */
	struct plan_findings findings;
};

/* For a background thread, since it may read DWARF. Marks the ends of spans as named exactly. */
void file_plans_make(struct file_plans *out, const struct capture_options *options,
		     struct probed_file *file);
void file_plans_clear(struct file_plans *plans);
