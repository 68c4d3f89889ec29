/* Profiles in pprof's format, profile.proto. */
#pragma once

#include "analysis/profile.h"
#include "export/protobuf.h"

#define PPROF_WALL_TYPE "wall"
#define PPROF_SPACE_TYPE "space" /* the period of a profile of memory */

/* The sample types that follow the count. */
enum pprof_values {
	PPROF_RUNNING,		   /* the mode's own, such as "cpu" */
	PPROF_WALL,		   /* running and blocked time together */
	PPROF_RUNNING_AND_BLOCKED, /* each of the two, then their sum */
};

enum pprof_labels {
	PPROF_LABEL_ALL,
	PPROF_LABEL_THREAD,  /* without those that a series has */
	PPROF_LABEL_PROCESS, /* its name alone, for a server that indexes each set of labels */
};

struct pprof_options {
	/* Some entries in place of all, if not NULL. Only what they refer to is written. */
	const struct profile_entry *entries;
	size_t entry_count;
	enum pprof_values values;
	enum pprof_labels labels;
};

/* The fewest that tell all about this profile. */
enum pprof_values pprof_all_values(const struct profile *profile);

/* Appends it, uncompressed. */
void pprof_encode(const struct profile *profile, const struct pprof_options *options,
		  struct protobuf *out);
