/* The selected events of any number of files as one trace, file after file. */
#include "base/alloc.h"
#include "base/clock.h"
#include "base/text.h"
#include "export/export.h"
#include "trace/copier.h"
#include "trace/labels.h"

#include <fcntl.h>

/* Less than this between two files is only the wall clock being set right. */
#define HOLE_NS (10 * NS_PER_MS)

typedef VEC(struct trace_label) label_list;

static const char *common_text(const char *a, const char *b)
{
	return streq(a, b) ? a : TRACE_VARIOUS;
}

static bool has_label(const label_list *labels, const char *key)
{
	vec_foreach(label, labels)
		if (streq(label->key, key))
			return true;
	return false;
}

static label_list merge_labels(const struct trace_reader *reader)
{
	size_t files = trace_reader_file_count(reader);
	label_list labels = { 0 };

	for (size_t file = 0; file < files; file++) {
		const struct trace_header *header = trace_reader_header(reader, file);

		for (size_t i = 0; i < header->label_count && labels.count < TRACE_MAX_LABELS; i++)
			if (!has_label(&labels, header->labels[i].key))
				vec_push(&labels, { header->labels[i].key,
						    header_label(header, header->labels[i].key) });
	}
	vec_foreach(label, &labels)
		for (size_t file = 0; file < files; file++)
			label->value = common_text(
				label->value,
				header_label(trace_reader_header(reader, file), label->key) ?: "");
	return labels;
}

/* Each process keeps its own host and labels, so the header need only tell where they agree. */
static struct trace_header merge_headers(const struct source *source, const label_list *labels)
{
	struct trace_header merged = *trace_reader_header(source->reader, 0);

	for (size_t file = 1; file < trace_reader_file_count(source->reader); file++) {
		const struct trace_header *header = trace_reader_header(source->reader, file);

		merged.name = common_text(merged.name, header->name);
		merged.host = common_text(merged.host, header->host);
		merged.kernel = common_text(merged.kernel, header->kernel);
		merged.producer = common_text(merged.producer, header->producer);
		merged.options = common_text(merged.options, header->options);
		merged.cpu_count = MAX(merged.cpu_count, header->cpu_count);
	}
	merged.modes = source_modes(source);
	merged.start_ns = source_span(source).start_ns;
	merged.wall_ns = source_wall_time(source, merged.start_ns);
	merged.sample_period_ns = source_common_period(source);
	merged.labels = labels->items;
	merged.label_count = labels->count;
	return merged;
}

/* A trace has one period, so a sample of a slower file stands for several. */
struct resampler {
	uint64_t period_ns;
	struct idmap remainders; /* by thread and stack, plus 1 */
};

static void resample(struct resampler *resampler, uint64_t period_ns, struct trace_event *event)
{
	uint64_t key = idmap_pair(event->thread, event->sample.stack);
	uint64_t carried = idmap_get(&resampler->remainders, key) ?: resampler->period_ns / 2 + 1;
	unsigned __int128 ns =
		((unsigned __int128)event->sample.extra_periods + 1) * period_ns + carried - 1;

	event->sample.extra_periods = MIN(MAX(ns / resampler->period_ns, 1) - 1, UINT32_MAX);
	idmap_set(&resampler->remainders, key, ns % resampler->period_ns + 1);
}

static void resampler_clear(struct resampler *resampler)
{
	idmap_clear(&resampler->remainders);
}

/* Whether the sums that files give of themselves add up to those of the copy. May make a pass. */
static int has_whole_files(struct source *source, const struct export_modes *modes,
			   struct error *error)
{
	struct trace_event event;
	bool matters = false;
	int r;

	foreach_mode_in(mode, source_modes(source))
		matters |= modes->copies[mode] && modes->copies[mode]->keeps;
	if (!matters || source->narrowed)
		return false;
	source_begin_without_stacks(source, 0);
	while ((r = source_next(source, &event, error)) > 0)
		continue;
	return r < 0 ? r : trace_reader_summary(source->reader)->complete;
}

static int copy_events(struct source *source, const struct export_modes *modes,
		       struct trace_copier *copier, uint64_t period_ns, struct error *error)
{
	CLEANUP(resampler_clear) struct resampler resampler = { .period_ns = period_ns };
	int whole_files = has_whole_files(source, modes, error), r;
	struct trace_event event;
	bool has_any = false;

	if (whole_files < 0)
		return whole_files;
	source_begin(source, source_modes(source));
	while ((r = source_next(source, &event, error)) > 0) {
		const struct trace_schema *schema = trace_event_schema(event.kind);
		const struct copy_rules *rules =
			schema->mode < 0 ? NULL : modes->copies[schema->mode];

		/* Another file may fill a hole, so they are marked anew. */
		if (event.kind == TRACE_NOTICE && event.notice.hole_ns)
			continue;
		if (rules && rules->keeps && !rules->keeps(source, &event, whole_files))
			continue;
		if (event.kind == TRACE_SAMPLE && source_sample_period(source) != period_ns)
			resample(&resampler, source_sample_period(source), &event);
		has_any |= schema->mode >= 0;
		r = trace_copier_write(copier, &event, error);
		if (r < 0)
			return r;
	}
	if (r == 0 && *source->why_outside.text)
		notify(source->notifier, "no events: %s", source->why_outside.text);
	else if (r == 0 && !has_any && source->narrowed)
		notify(source->notifier,
		       "no events match the filters; 'tracectl info' shows what the trace has");
	return r;
}

/* One trace is one stretch of time, in which a hole would pass for idleness. */
static int mark_holes(const struct source *source, struct trace_copier *copier, struct error *error)
{
	AUTO_VEC span_list spans = source_recorded_spans(source);
	struct span whole = source_span(source);
	uint64_t sum = 0;
	int r = 0;

	for (size_t i = 0; i <= spans.count && r == 0; i++) {
		uint64_t start_ns = i ? spans.items[i - 1].end_ns : whole.start_ns;
		uint64_t end_ns = i < spans.count ? spans.items[i].start_ns : whole.end_ns;
		uint64_t hole_ns = end_ns - MIN(start_ns, end_ns);
		AUTO_FREE char *text =
			xasprintf("nothing was recorded for %s", duration_text(hole_ns).text);

		if (hole_ns < HOLE_NS)
			continue;
		sum += hole_ns;
		r = trace_copier_write(
			copier,
			&(struct trace_event){ .kind = TRACE_NOTICE,
					       .time_ns = start_ns,
					       .notice = { .text = text, .hole_ns = hole_ns } },
			error);
	}
	if (sum)
		notify(source->notifier,
		       "nothing was recorded for %s between the files; the new trace leaves "
		       "that out of its rates, and 'tracectl info' lists it",
		       duration_text(sum).text);
	return r;
}

static int write_trace(struct source *source, const struct export_modes *modes, FILE *stream,
		       struct error *error)
{
	CLEANUP(trace_copier_clear) struct trace_copier copier = { .reader = source->reader };
	AUTO_VEC label_list labels = merge_labels(source->reader);
	struct trace_header header = merge_headers(source, &labels);
	int fd, r;

	foreach_mode_in(mode, header.modes)
		if (modes->copies[mode] && modes->copies[mode]->needs_one_host &&
		    source->mixes_hosts)
			return error_set(
				error, EINVAL,
				"one trace cannot hold %s mode of several hosts; choose one "
				"with --label host=NAME, or other modes with --mode",
				mode_name(mode));
	fd = fcntl(fileno(stream), F_DUPFD_CLOEXEC, 0);
	if (fd < 0)
		return error_set(error, errno, "cannot write the trace: %m");
	r = trace_copier_start(&copier, fd, &header, error);
	r = r ?: copy_events(source, modes, &copier, header.sample_period_ns, error);
	r = r ?: mark_holes(source, &copier, error);
	return r ?: trace_copier_finish(&copier, header.modes, source_span(source).end_ns, error);
}

const struct exporter trace_exporter = {
	.name = "trace", .binary = true, .is_trace = true, .write = write_trace
};
