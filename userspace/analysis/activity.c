#include "analysis/activity.h"

int activity_read(struct source *source,
		  void (*visit)(void *context, const struct activity *activity), void *context,
		  struct error *error)
{
	struct trace_event event;
	int r;

	if (!(trace_reader_modes(source->reader) & MODE_BIT(MODE_SAMPLING)))
		return 0;
	source_begin(source, MODE_BIT(MODE_SAMPLING));
	while ((r = source_next(source, &event, error)) > 0) {
		uint64_t length_ns;

		if (event.kind != TRACE_SAMPLE)
			continue;
		length_ns =
			source_sample_period(source) * (event.sample.extra_periods + UINT64_C(1));
		visit(context, &(struct activity){ event.thread, event.sample.stack,
						   event.time_ns - MIN(length_ns, event.time_ns),
						   event.time_ns });
	}
	return r;
}
