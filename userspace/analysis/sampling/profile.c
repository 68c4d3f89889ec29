#include "analysis/sampling/profile.h"

/* Files that were sampled at different rates are weighed by time, in the shortest period. */
static uint64_t common_period(const struct source *source)
{
	const struct trace_reader *reader = source_reader(source);
	uint64_t shortest = UINT64_MAX, longest = 1;

	for (size_t i = 0; i < trace_reader_file_count(reader); i++) {
		const struct trace_header *header = trace_reader_header(reader, i);

		if (header->modes & MODE_BIT(MODE_SAMPLING)) {
			shortest = MIN(shortest, header->sample_period_ns ?: 1);
			longest = MAX(longest, header->sample_period_ns);
		}
	}
	if (shortest < longest)
		notify(source_notifier(source),
		       "the files were sampled at different rates; counts are in periods of %s",
		       duration_text(shortest).text);
	return MIN(shortest, longest);
}

/*
 * Plain running samples, counted by thread and stack. That touches one cache line for a sample,
 * where profile_add() touches three.
 */
struct sample_tally {
	struct idmap counts;
	uint64_t period_ns;
};

static void add_samples(struct profile *profile, uint32_t thread, struct trace_sample sample,
			uint64_t count, uint64_t period_ns)
{
	profile_add(profile, &(struct profile_entry){ .thread = thread,
						      .node = profile_stack(profile, sample.stack),
						      .state = sample.state,
						      .waker = sample.waker,
						      .count = count,
						      .value = count * period_ns });
}

static int compare_keys(const void *a, const void *b)
{
	return COMPARE(((const struct idmap_entry *)a)->key, ((const struct idmap_entry *)b)->key);
}

/* In order, so that an export comes out the same each time. */
static void settle(struct profile *profile, struct sample_tally *tally)
{
	AUTO_VEC VEC(struct idmap_entry) entries = { 0 };

	idmap_foreach(entry, &tally->counts)
		vec_push(&entries, *entry);
	idmap_clear(&tally->counts);
	vec_sort(&entries, compare_keys);
	vec_foreach(entry, &entries)
		add_samples(profile, entry->key >> 32,
			    (struct trace_sample){ .stack = (uint32_t)entry->key }, entry->value,
			    tally->period_ns);
}

static void count_sample(struct profile *profile, struct sample_tally *tally, uint64_t key,
			 uint64_t period_ns)
{
	struct idmap_entry *slot;

	if (period_ns != tally->period_ns)
		settle(profile, tally);
	tally->period_ns = period_ns;
	slot = tally->counts.slots ? idmap_slot(&tally->counts, key) : NULL;
	if (slot && slot->value)
		slot->value++;
	else
		idmap_set(&tally->counts, key, 1);
}

static int build(struct profile *profile, struct source *source, struct error *error)
{
	struct sample_tally tally = { 0 };
	struct trace_event event;
	int r;

	profile->period_ns = common_period(source);
	while ((r = source_next(source, &event, error)) > 0) {
		const struct trace_sample *sample = &event.sample;

		if (event.kind != TRACE_SAMPLE)
			continue;
		if (sample->state != TRACE_RUNNING || sample->extra_periods)
			add_samples(profile, event.thread, *sample,
				    (uint64_t)sample->extra_periods + 1,
				    source_sample_period(source));
		else
			count_sample(profile, &tally, idmap_pair(event.thread, sample->stack),
				     source_sample_period(source));
	}
	settle(profile, &tally);
	return r;
}

const struct profile_type sampling_profile = {
	.mode = MODE_SAMPLING,
	.title = "Sampling",
	.count_name = "samples",
	.value_name = "cpu",
	.unit = &unit_nanoseconds,
	.why_none = "the target did not run for long enough; --clock wall also records waiting",
	.build = build,
};
