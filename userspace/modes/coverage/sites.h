/* The places of one file at which coverage probes, and their records in the trace. */
#pragma once

#include "probes/probe_tracker.h"

struct site {
	uint64_t offset;   /* of the function or block */
	uint32_t probe;	   /* bytes from there to the probe */
	uint32_t function; /* an index into the file's chosen ones */

	/* See inference.h. Other sites are given by their distance in the list. */
	uint32_t branch; /* bytes from `offset` to its conditional jump */
	int16_t taken;	 /* where that leads, if not to the next site */
	int16_t implied; /* one that runs whenever this one does, or 0 */
	uint8_t condition;
	bool watches_branch; /* until this site is hit */
	bool always_reaches_branch;
	bool is_inferred; /* it needs no probe while the branches that lead to it are watched */
};

/* Whether the probe on its branch does for one at its start. */
static inline bool site_branch_suffices(const struct site *site)
{
	return site->watches_branch && site->always_reaches_branch;
}

typedef VEC(struct site) site_list;

struct site_finder;

/* Finds them, no two with one probe. It waits for the file. The result is for sites_write(). */
struct site_finder *sites_find(const struct mode_host *host, struct probe_tracker *tracker,
			       const struct probed_file *file, site_list *sites);
void site_finder_free(struct site_finder *finder);

/* Whether the search has stopped, at more than a capture can have. */
bool sites_are_too_many(const struct site_finder *finder);

/* The rest is for the sequencer. */

/* Writes them to the trace for good. */
void sites_write(struct site_finder *finder);

/* Takes back a site that the kernel has refused. */
void site_write_unprobed(const struct mode_host *host, uint32_t function, const struct site *site);
