#include "analysis/memory/profile.h"

#include "analysis/memory/lots.h"
#include "analysis/memory/owner.h"

static const char *caveat_of(const struct usage *usage, bool is_heap)
{
	if (usage->flags & (TRACE_ACCOUNT_FULL | (is_heap ? TRACE_ACCOUNT_MISSED : 0)))
		return "incomplete";
	if (is_heap && usage->flags & (TRACE_ACCOUNT_ROUGH | TRACE_ACCOUNT_UNSEEN))
		return "roughly estimated";
	return (is_heap ? usage->heap_is_estimate : usage->pages_are_estimate) ? "estimated" : NULL;
}

static int build(struct profile *profile, struct source *source, struct error *error)
{
	CLEANUP(owners_clear) struct owners owners = { .profile = profile };
	CLEANUP(usage_clear) struct usage usage = { 0 };
	CLEANUP(lots_clear)
	struct lots lots = { profile, &usage, .of_total = profile->type == &allocated_profile };
	bool is_heap, is_total;
	int r;

	if (source->slices.count) {
		usage.changed = lots_note;
		usage.context = &lots;
	}
	r = usage_read(&usage, source, error);
	if (!profile->is_fixed && !usage.has_heap)
		profile->type = &resident_profile;
	is_heap = profile->type != &resident_profile;
	is_total = profile->type == &allocated_profile;
	vec_foreach(site, &usage.sites) {
		struct profile_entry entry = {
			.thread = usage.accounts.items[site->account].thread,
			.count = is_total ? site->allocations : site->last.live_count,
			.value = is_total ? site->allocated_bytes : site->last.live_bytes,
		};

		if (usage_is_heap(site) != is_heap || !(entry.count || entry.value))
			continue;
		entry.node = owner_node(&owners, site);
		lots_add_entry(&lots, site, entry);
	}
	profile->caveat = caveat_of(&usage, is_heap);
	if (!source->caveats_are_told)
		usage_caveats(&usage, source->notifier);
	source->caveats_are_told = true;
	return r;
}

#define MEMORY_PROFILE                                                          \
	.mode = MODE_MEMORY, .unit = &unit_bytes, .pprof_period_name = "space", \
	.is_summed_up = true, .metrics = memory_metrics, .build = build

const struct profile_type live_profile = {
	MEMORY_PROFILE,
	.metric = "live",
	.title = "Live heap",
	.count_name = "live blocks",
	.pprof_count_name = "inuse_objects",
	.value_name = "inuse_space",
	.why_none = "all that was seen to be allocated has been freed; try --metric allocated or "
		    "resident",
};

const struct profile_type allocated_profile = {
	MEMORY_PROFILE,
	.metric = "allocated",
	.title = "Allocated",
	.count_name = "allocations",
	.pprof_count_name = "alloc_objects",
	.value_name = "alloc_space",
	.why_none = "none were seen; try --metric resident",
};

const struct profile_type resident_profile = {
	MEMORY_PROFILE,
	.metric = "resident",
	.title = "Resident growth",
	.count_name = "new resident pages",
	.pprof_count_name = "resident_pages",
	.value_name = "resident_space",
	.why_none =
		"the targets touched no new memory that they still have, or with --all too little",
};

const struct profile_type *const memory_metrics[] = { &live_profile, &allocated_profile,
						      &resident_profile, NULL };
