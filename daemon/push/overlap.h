/* Notices two captures that push the same process at once, which a server then counts twice. */
#pragma once

#include "analysis/profile.h"

/* A zeroed one, with its notifier set, is ready. */
struct overlap_watch {
	const struct notifier *notifier;
	VEC(struct pushed_file *) latest; /* of each capture, oldest first */
	struct intern warned;		  /* pairs of captures */
};

/* Warns once for each pair. `profile` is of one file. */
void overlap_watch_add(struct overlap_watch *watch, const struct profile *profile);
void overlap_watch_clear(struct overlap_watch *watch);
