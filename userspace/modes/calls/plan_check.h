/* Tells the user of each --arg and --span that does not fit the probes that were chosen. */
#pragma once

#include "modes/calls/value_plan.h"

/* A zeroed one has seen no probe. */
struct plan_check {
	struct plan_findings findings;
	uint32_t told_values, told_spans; /* a bit for each */
};

/* Before anything is attached: fails for one that fits no probe, unless files are yet to come. */
int plan_check_refuse(const struct plan_check *check, const struct capture_options *options,
		      bool awaits_files, struct error *error);

/* Warns, once for each, of those that fit only in part. */
void plan_check_warn(struct plan_check *check, const struct capture_options *options,
		     const struct notifier *notifier);

/* A bit for each span that has a key at both ends. */
static inline uint32_t plan_check_keyed_spans(const struct plan_check *check)
{
	return check->findings.keyed_starts & check->findings.keyed_ends;
}
