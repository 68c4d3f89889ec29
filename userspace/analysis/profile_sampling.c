/* Samples as weighted stacks. */
#include "analysis/profile.h"

#include "base/units.h"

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

static int build(struct profile *profile, struct source *source, struct error *error)
{
	struct trace_event event;
	int r;

	profile->period_ns = common_period(source);
	while ((r = source_next(source, &event, error)) > 0) {
		struct profile_entry entry;

		if (event.kind != TRACE_SAMPLE)
			continue;
		entry = (struct profile_entry){
			.thread = event.thread,
			.node = profile_stack(profile, event.sample.stack),
			.state = event.sample.state,
			.waker = event.sample.waker,
			.count = (uint64_t)event.sample.extra_periods + 1,
		};
		entry.ns = entry.count * source_sample_period(source);
		profile_add(profile, &entry);
	}
	return r;
}

const struct profile_mode sampling_profile = {
	.count_name = "samples",
	.time_name = "cpu",
	.build = build,
};
