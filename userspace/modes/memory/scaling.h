/*
 * Works out how many allocations of one process each one that was seen stands for. The sample at
 * the start of a window stands for the gap before it, and first gets a weight by their times. Those
 * weights can be many times off, since probes take nearly all of a window. So all are multiplied by
 * one factor, a ratio estimator, which is found in the surest of these ways:
 *
 * - The weighted hits of the progress points in the samples must add up to their hits in the gaps.
 * - The same for the tails, in which only frees are watched, and which see many more hits. The
 *   frees then tell how the samples compare with the tails.
 * - Without progress points, the tails' work is their time less the cost of their probes.
 */
#pragma once

#include "modes/memory/watch.h"

/* Sums over pairs of which the second is about a constant times the first. */
struct ratio {
	double x, y, xx, xy, yy;
	double events; /* that the first ones rest on */
	uint32_t pairs;
};

/* A zeroed one is ready. */
struct scaling {
	struct progress gap, tail, sample; /* the present ones; a gap starts with its tail */
	bool ticks_are_void;		   /* for those */
	struct progress open;		   /* of all windows */
	struct progress gaps, tails;	   /* that have had their sample */
	uint32_t gap_count;
	double doubt_ns; /* the standard error of those gaps' work, by the samples' times alone */

	/* Since frees first went unseen, and the part of that in which they were seen. */
	struct progress since_blind, frees_seen;

	struct ratio sample_ticks, tail_ticks; /* weighted, against those of the gaps */
	struct ratio frees;		       /* weighted: the samples' against the tails' */
};

void scaling_add(struct scaling *scaling, enum watch watch, const struct progress *progress);

/* Ends the sample, and returns how many further allocations each of its own stands for. */
double scaling_end_sample(struct scaling *scaling);

struct scale {
	bool is_exact; /* the process has done no work outside the windows */
	/* What was seen counts `seen` times, and its weights `weighted` times. */
	double seen, weighted;
	double error;	    /* standard, as a share of all that was not seen */
	double gap_seconds; /* on average */
	double free_chance; /* that a given free, after the first gap, is seen */
};

struct scale scaling_result(const struct scaling *scaling);
