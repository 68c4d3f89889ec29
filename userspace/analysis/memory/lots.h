/*
 * When a site's bytes came, for a profile that is sliced by time. What is freed is taken from the
 * newest, so that a slice has the growth from its time that has lasted.
 */
#pragma once

#include "analysis/memory/usage.h"

/* Set the first three, and leave the rest zero. */
struct lots {
	struct profile *profile;
	const struct usage *usage;
	bool of_total; /* of the bytes allocated, and not of those that are live */
	VEC(struct site_lots) by_site;
};

/* For the usage's `changed`, with the lots as its context. */
void lots_note(void *context, const struct usage_change *change);

/* Adds a site's entry to the profile, in parts. What no change has told of goes to the first slice.
 */
void lots_add_entry(struct lots *lots, const struct usage_site *site, struct profile_entry entry);

void lots_clear(struct lots *lots);
