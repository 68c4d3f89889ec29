/* The three ways to weigh the stacks of memory mode. */
#pragma once

#include "analysis/profile.h"

/* Unless it is asked for by name, the first gives way to the last in a trace with no heap. */
extern const struct profile_type live_profile, allocated_profile, resident_profile;

/* Ends with NULL. */
extern const struct profile_type *const memory_metrics[];
