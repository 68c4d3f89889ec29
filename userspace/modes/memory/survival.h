/*
 * Estimates how many of a site's survivors are still live. A survivor is a block that was live when
 * frees stopped being watched.
 *
 * A survivor whose address is in use may be live, or may have been freed and its address handed
 * out again, as in a cache. No look at that one block can tell which. But windows go on seeing a
 * known share of all frees. If they see 8% of them, and have caught 8 of a site's 100 survivors
 * being freed, then about all 100 have been; if they have caught none, then few have. The ages at
 * which they were caught tell how long the site's blocks live.
 *
 * That counts a later block's free at the same address too, so it errs on the low side, and would
 * hide a leak on an error path of a site whose other blocks are freed. A survivor whose content has
 * never changed is therefore taken to be live, unless the site's unchanged blocks are caught being
 * freed more often than changes of content can account for.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define SURVIVAL_AGES 56 /* two for each doubling, from a millisecond */

/* A zeroed one is ready. Times are in seconds, on any one clock. */
struct survival {
	double count, birth_sum, birth_squares, last_birth;
	uint32_t caught[SURVIVAL_AGES];
	uint32_t caught_count;
	uint32_t catches, last_window; /* the windows that have caught any */
	/* Of those that had been found unchanged: caught since, or found changed or free. */
	uint32_t unchanged_caught, unchanged_gone;
};

void survival_add(struct survival *survival, double birth);
void survival_catch(struct survival *survival, double age, uint32_t window, bool was_unchanged);

struct survival_curve {
	double live[SURVIVAL_AGES]; /* the share that is live at each age */
	double lasting;		    /* and at any age */
	double brief; /* the share of all that is live now, and is left out of `live` */
	bool trusts_content;
};

/* `chance` is that of a free being seen, and `gap` the usual time between two windows. */
void survival_estimate(const struct survival *survival, double chance, double gap, double now,
		       struct survival_curve *curve);

double survival_at(const struct survival_curve *curve, double age);
