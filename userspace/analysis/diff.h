/* Two profiles compared function by function. Functions are matched by name alone. */
#pragma once

#include "analysis/hotspots.h"

enum normalization {
	NORMALIZE_SHARE, /* of each profile's total */
	NORMALIZE_RATE,	 /* per second of recording */
	NORMALIZE_NONE,
};

/* Fractions for NORMALIZE_SHARE and NORMALIZE_RATE, the profile's values for NORMALIZE_NONE. */
struct change {
	double before, after;
};

enum diff_verdict {
	DIFF_SAME, /* as far as can be told */
	DIFF_MORE,
	DIFF_LESS,
	DIFF_NEW,
	DIFF_GONE,
};

struct diff_row {
	const char *name, *object; /* live as long as the profiles */
	struct change self, total;
	uint64_t self_before, self_after; /* as measured */
	/* Chance alone could not well have moved that many samples. Always so for timed modes. */
	bool significant;
	enum diff_verdict verdict;
};

typedef VEC(struct diff_row) diff_list;

/* What a weight of the profile is multiplied by. */
double diff_scale(const struct profile *profile, enum normalization normalization);

/* The largest changes of self time first, then those of total time. The caller frees the list. */
diff_list diff_profiles(const struct profile *before, const struct profile *after,
			enum normalization normalization);

/* Keeps the functions that are new, with the most total time first. */
void diff_keep_new(diff_list *rows);
