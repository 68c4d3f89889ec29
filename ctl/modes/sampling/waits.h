/* Blocked time by its kind, and within each kind by place. */
#pragma once

#include "analysis/profile.h"
#include "base/json.h"

/* Of these entries of a profile whose stacks were left in place. */
void waits_print(const struct profile *profile, const struct profile_entry *entries, size_t count,
		 uint64_t top);
void waits_add_json(const struct profile *profile, uint64_t top, struct json_object *list);
