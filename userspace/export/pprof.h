/* Profiles in pprof's format: profile.proto, gzipped. */
#pragma once

#include "analysis/profile.h"

struct pprof_options {
	/* Some entries in place of all, if not NULL. Only what they refer to is written. */
	const struct profile_entry *entries;
	size_t entry_count;
	/* Labels by process name alone, for a server that makes a series of each label set. */
	bool series_labels;
	size_t *inflated_size; /* receives the size before compression; may be NULL */
};

/* The caller checks the stream for errors. */
int pprof_encode(const struct profile *profile, const struct pprof_options *options, FILE *stream,
		 struct error *error);
