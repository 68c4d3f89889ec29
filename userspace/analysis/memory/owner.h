/* Which function of a stack its memory is credited to: the innermost outside the allocator. */
#pragma once

#include "analysis/memory/usage.h"

/* Set `profile`, and zero the rest. */
struct owners {
	struct profile *profile;
	VEC(uint8_t) roles; /* by symbol */
};

void owners_clear(struct owners *owners);

/* The node of the site's stack, less the allocator's frames. */
uint32_t owner_node(struct owners *owners, const struct usage_site *site);
