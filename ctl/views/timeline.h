/* The views of `tracectl timeline`: one file for each mode, and one line in its command. */
#pragma once

#include "analysis/source.h"
#include "base/json.h"

struct timeline_options {
	uint64_t max_rows; /* UINT64_MAX for all */
};

/*
 * Reads the pass that has been begun. Fills in `json`, the object under the mode's name, or if that
 * is NULL prints to standard output.
 */
typedef int timeline_view(struct source *source, const struct timeline_options *options,
			  struct json_object *json, struct error *error);

timeline_view timeline_calls;
timeline_view timeline_gpu;
