/* Decides, as a capture starts, what becomes of a pattern that has chosen no function. */
#pragma once

#include "base/idmap.h"
#include "pipeline/mode_host.h"
#include "probes/selection.h"

/*
 * Fails, saying why, or only warns if a file that matches can still come. `processes` holds a
 * struct probed_process for each target. `any_chosen`: some pattern has chosen a function.
 */
int pattern_check(const struct mode_host *host, struct selection *selection,
		  const struct idmap *processes, struct error *error);
