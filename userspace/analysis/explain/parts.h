/*
 * A path summed up for reading. Its steps are put into groups by the wait of the call's own thread
 * that they explain, or for a command by process; and within a group into parts, by thread and what
 * it did.
 */
#pragma once

#include "analysis/explain/path.h"

#define PART_BRANCHES_MAX 3

struct part {
	struct step longest; /* stands for all of its steps, but for their times and stacks */
	uint64_t duration_ns, group_ns;
	uint32_t group;
	uint32_t namesakes; /* if its group is of so many brief processes with one name; else 0 */
	/* Equal for the parts, and the groups, that play the same role in different calls. */
	uint64_t likeness, group_likeness;
	struct idmap by_site; /* nanoseconds */
};

typedef VEC(struct part) part_list;

/* The largest group first, and within each the largest part. */
part_list parts_find(struct graph *graph, const struct subject *subject, const step_list *path);
void parts_clear(part_list *parts);

/* Where a part's time went: nearly all of it within one site, and below that into branches. */
struct part_places {
	uint32_t site;
	struct part_branch {
		uint32_t site; /* 0: steps that have no stack */
		uint64_t duration_ns;
	} branches[PART_BRANCHES_MAX];
	size_t branch_count;
};

struct part_places part_places(const struct sites *sites, const struct part *part);
