/*
 * The probes of one placement: attaching them, and replacing them without losing or
 * repeating a call. uretprobe_policy.c says on which terms.
 */
#pragma once

#include "modes/calls/frames.h"
#include "modes/calls/plan.h"

/* What all of a capture's placements share. */
struct probe_tools {
	struct function_table *functions;
	struct frame_table *frames;
	struct prober *prober;
};

/* The data of a struct placement. */
struct attached_probes {
	const struct probe_tools *tools;
	struct placement *placement;
	struct plan_terms terms;
	struct probe_set *sets[ROLE_COUNT];

	bool due; /* to be replaced */
	struct probe_set *old_sets[ROLE_COUNT];
	/* A new return probe misses the end of a call that is already open. These exits see it. */
	uint64_t replaced_ns;
	struct probe_set *standby;
	size_t standby_count;

	/* For uretprobe_policy.c. */
	uint64_t review_ns; /* when to see whether it can be trusted more; 0: never */
	bool distrusted;
};

typedef VEC(struct attached_probes *) attached_probes_list;

/* Attaches all or nothing. */
int attached_probes_attach(struct attached_probes *attached, struct error *error);

void attached_probes_close(struct attached_probes *attached);

/* For new probes that replace another placement's: sees to it that open calls still end. */
void attached_probes_take_over(struct attached_probes *attached);

/* Takes its breakpoints out of the processes that have only inherited them. */
void attached_probes_shed(struct attached_probes *attached);

/* Gives those that are due the probes that their terms and the functions now call for. */
void attached_probes_replace_due(const struct probe_tools *tools, const attached_probes_list *all);

/* Brings the return sites of the files that have new ones up to date, and leaves all else alone. */
void attached_probes_add_return_sites(const struct probe_tools *tools,
				      const attached_probes_list *all);

/* Removes standby probes whose calls have ended. */
void attached_probes_tidy(const struct probe_tools *tools, const attached_probes_list *all);
