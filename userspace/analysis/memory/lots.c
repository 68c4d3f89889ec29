#include "analysis/memory/lots.h"

struct lot {
	uint32_t slice;
	uint64_t bytes;
};

struct site_lots {
	VEC(struct lot) lots; /* the oldest first */
};

static struct site_lots *lots_of(struct lots *lots, const struct usage_site *site)
{
	size_t index = site - lots->usage->sites.items;

	vec_extend(&lots->by_site, index + 1);
	return &lots->by_site.items[index];
}

void lots_note(void *context, const struct usage_change *change)
{
	struct lots *all = context;
	struct site_lots *site = lots_of(all, change->site);
	uint32_t slice = time_slice_of(&all->profile->source->slices, change->time_ns);
	int64_t bytes = all->of_total ? change->allocated_bytes : change->live_bytes;

	if (bytes > 0 && (!site->lots.count || vec_last(&site->lots).slice != slice))
		vec_push(&site->lots, { slice, 0 });
	if (bytes > 0)
		vec_last(&site->lots).bytes += bytes;
	for (uint64_t freed = bytes < 0 ? -(uint64_t)bytes : 0; freed && site->lots.count;) {
		uint64_t taken = MIN(freed, vec_last(&site->lots).bytes);

		freed -= taken;
		vec_last(&site->lots).bytes -= taken;
		site->lots.count -= !vec_last(&site->lots).bytes;
	}
}

void lots_add_entry(struct lots *lots, const struct usage_site *site, struct profile_entry entry)
{
	const struct site_lots *own = lots_of(lots, site);

	vec_foreach(lot, &own->lots) {
		struct profile_entry part = entry;

		part.slice = lot->slice;
		part.count = 0;
		part.value = MIN(lot->bytes, entry.value);
		entry.value -= part.value;
		profile_add(lots->profile, &part);
	}
	entry.slice = time_slice_of(&lots->profile->source->slices, 0);
	profile_add(lots->profile, &entry);
}

void lots_clear(struct lots *lots)
{
	vec_foreach(site, &lots->by_site)
		vec_free(&site->lots);
	vec_free(&lots->by_site);
}
