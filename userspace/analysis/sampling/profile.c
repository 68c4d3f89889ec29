#include "analysis/sampling/profile.h"

#include "analysis/key_counter.h"
#include "analysis/sampling/tracer_overhead.h"

/*
 * Running samples, counted by thread, slice and stack. That touches one cache line for a sample,
 * where profile_add() touches three, and lets the tracer's overhead be judged once all have been
 * seen.
 */
struct sample_tally {
	struct key_counter counts;
	uint64_t period_ns;
	struct tracer_overhead *overhead;
};

static void add_blocked(struct profile *profile, const struct trace_event *event,
			uint64_t period_ns)
{
	const struct trace_sample *sample = &event->sample;
	uint64_t count = (uint64_t)sample->extra_periods + 1;

	profile_add_during(
		profile,
		(struct profile_entry){ .thread = event->thread,
					.node = profile_leaf_stack(profile, sample->stack),
					.state = sample->state,
					.waker = sample->waker,
					.count = count,
					.value = count * period_ns },
		event->time_ns - MIN(event->time_ns, count * period_ns), event->time_ns);
}

/* The overhead stands by itself, so that it swells neither a function's self time nor its total. */
static void add_running(struct profile *profile, const struct sample_tally *tally,
			const struct idmap_entry *counted)
{
	uint32_t stack = (uint32_t)counted->key;
	uint32_t node = tracer_overhead_includes(tally->overhead, stack)
				? profile_label(profile, 0, TRACER_OVERHEAD_LABEL)
				: profile_leaf_stack(profile, stack);

	profile_add(profile,
		    &(struct profile_entry){ .thread = (counted->key >> 32) / (TIME_SLICES_MAX + 1),
					     .slice = (counted->key >> 32) % (TIME_SLICES_MAX + 1),
					     .node = node,
					     .count = counted->value,
					     .value = counted->value * tally->period_ns });
}

/* In order, so that an export comes out the same each time. */
static void settle(struct profile *profile, struct sample_tally *tally)
{
	AUTO_VEC key_count_list entries = key_counter_finish(&tally->counts);

	vec_foreach(entry, &entries) {
		tracer_overhead_observe(tally->overhead, (uint32_t)entry->key, entry->value);
		source_count_stack(profile->source, (uint32_t)entry->key, entry->value);
	}
	vec_foreach(entry, &entries)
		add_running(profile, tally, entry);
}

static void count_running(struct profile *profile, struct sample_tally *tally,
			  const struct trace_event *event, uint64_t period_ns)
{
	uint64_t key = idmap_pair(event->thread * (TIME_SLICES_MAX + 1) +
					  time_slice_of(&profile->source->slices, event->time_ns),
				  event->sample.stack);

	if (period_ns != tally->period_ns)
		settle(profile, tally);
	tally->period_ns = period_ns;
	key_counter_add(&tally->counts, key, (uint64_t)event->sample.extra_periods + 1);
}

static int build(struct profile *profile, struct source *source, struct error *error)
{
	CLEANUP(tracer_overhead_clear) struct tracer_overhead overhead = { .source = source };
	struct sample_tally tally = { .overhead = &overhead };
	struct trace_event event;
	int r;

	profile->period_ns = source_common_period(source);
	source->leaves_running_uncounted = true;
	while ((r = source_next(source, &event, error)) > 0) {
		if (event.kind != TRACE_SAMPLE)
			continue;
		if (event.sample.state == TRACE_RUNNING)
			count_running(profile, &tally, &event, source_sample_period(source));
		else
			add_blocked(profile, &event, source_sample_period(source));
	}
	source->leaves_running_uncounted = false;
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
