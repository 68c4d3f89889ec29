#include "analysis/source.h"

#include "base/alloc.h"
#include "base/text.h"

#include <sys/stat.h>

#define PROGRESS_EVENTS (1 << 18)

enum verdict {
	UNJUDGED,
	SELECTED,
	REJECTED,
};

typedef VEC(const char *) path_list;

static struct wall_range reader_range(struct trace_reader *reader)
{
	const struct trace_header *header = trace_reader_header(reader, 0);
	uint64_t end_ns = MAX(trace_reader_end_ns(reader), header->start_ns);

	return (struct wall_range){ header->wall_ns,
				    header->wall_ns + (end_ns - header->start_ns) };
}

/* False also for a pipe, which can be read only once. */
static bool peek(const struct event_selection *selection, const char *path,
		 struct wall_range *range, bool *has_labels)
{
	CLEANUP(trace_reader_freep) struct trace_reader *reader = NULL;
	struct stat status;

	if (stat(path, &status) < 0 || !S_ISREG(status.st_mode) ||
	    trace_reader_open(&path, 1, NULL, &reader, NULL) < 0)
		return false;
	*range = reader_range(reader);
	*has_labels = selection_has_file(selection, trace_reader_header(reader, 0));
	return true;
}

/*
 * Keeps the files that have the labels and reach into the time filter, so that ten minutes of a
 * month's recording take ten minutes' work. Returns the range of all that have the labels, or an
 * empty one if that cannot be told yet.
 */
static struct wall_range choose_files(const struct event_selection *selection, path_list *paths)
{
	AUTO_FREE struct wall_range *ranges = xcalloc(paths->count, sizeof(*ranges));
	AUTO_FREE bool *has_labels = xcalloc(paths->count, sizeof(*has_labels));
	struct wall_range all = { UINT64_MAX, 0 };
	struct time_window window;
	size_t kept = 0;

	for (size_t i = 0; i < paths->count; i++) {
		if (!peek(selection, paths->items[i], &ranges[i], &has_labels[i]))
			return (struct wall_range){ 0 };
		if (!has_labels[i])
			continue;
		/* A file that has lost its header does not know the time of day. */
		all.start = MIN(all.start, ranges[i].start ?: UINT64_MAX);
		all.end = MAX(all.end, ranges[i].end);
	}
	window = time_window_resolve(selection->from, selection->to, all);
	for (size_t i = 0; i < paths->count; i++) {
		if (has_labels[i] && ranges[i].end >= window.start && ranges[i].start <= window.end)
			paths->items[kept++] = paths->items[i];
	}
	paths->count = kept ?: 1;
	return all;
}

/* The header whose clock the events are on: the oldest that knows the time of day. */
static const struct trace_header *clock_header(const struct trace_reader *reader)
{
	for (size_t i = 0; i < trace_reader_file_count(reader); i++)
		if (trace_reader_header(reader, i)->wall_ns)
			return trace_reader_header(reader, i);
	return trace_reader_header(reader, 0);
}

static uint64_t reader_time(const struct trace_reader *reader, uint64_t wall_ns)
{
	const struct trace_header *header = clock_header(reader);
	__int128 time = (__int128)wall_ns - header->wall_ns + header->start_ns;

	return time < 0 ? 0 : MIN(time, UINT64_MAX);
}

static void warn_of_guess(const struct source *source, const char *end, uint64_t wall_ns)
{
	notify(source->notifier,
	       "the window's %s fits more than one time, and is taken as %s; add a date or a zone "
	       "for another",
	       end, wall_time_text(wall_ns, NS_PER_SEC).text);
}

/* `all` is the range of the files, or empty. */
static int set_window(struct source *source, struct wall_range all, struct error *error)
{
	const struct event_selection *selection = source->selection;
	struct time_window window;

	all = all.end ? all : reader_range(source->reader);
	window = time_window_resolve(selection->from, selection->to, all);
	if (window.start > window.end)
		return error_set(
			error, EINVAL,
			"--from lies after --to in this trace: the window is from %s to %s",
			wall_time_text(window.start, NS_PER_SEC).text,
			wall_time_text(window.end, NS_PER_SEC).text);
	if (window.start_is_a_guess)
		warn_of_guess(source, "start", window.start);
	if (window.end_is_a_guess)
		warn_of_guess(source, "end", window.end);
	if (window.looks_reversed)
		notify(source->notifier,
		       "the window ends at an earlier time of day than it starts, and is taken "
		       "through midnight, from %s to %s; swap its ends if that is not meant",
		       wall_time_text(window.start, NS_PER_SEC).text,
		       wall_time_text(window.end, NS_PER_SEC).text);
	source->window =
		(struct wall_range){ MAX(window.start, all.start), MIN(window.end, all.end) };
	if (all.start < all.end && source->window.start > source->window.end)
		error_format(&source->why_outside,
			     "the window lies outside the recording, which is from %s to %s",
			     wall_time_text(all.start, NS_PER_SEC).text,
			     wall_time_text(all.end, NS_PER_SEC).text);
	source->short_window = source->window.end - source->window.start < SOURCE_TALLY_WINDOW_NS;
	if (selection->from.anchor)
		source->from_ns = reader_time(source->reader, window.start);
	if (selection->to.anchor)
		source->to_ns = reader_time(source->reader, window.end);
	return 0;
}

static int check_modes(const struct source *source, struct error *error)
{
	foreach_mode_in(mode, source->selection->modes & ~trace_reader_modes(source->reader))
		return error_set(error, ENODATA,
				 "the trace was not recorded in %s mode; "
				 "'tracectl info' lists its modes",
				 mode_name(mode));
	if (source->selection->state && !(source_modes(source) & MODE_BIT(MODE_SAMPLING)))
		return error_set(error, ENODATA,
				 "--state chooses among samples, and needs sampling mode; "
				 "'tracectl info' lists the trace's modes");
	return 0;
}

static void note_origins(struct source *source)
{
	const struct trace_reader *reader = source->reader;
	const char *host = trace_reader_header(reader, 0)->host;

	source->mixes_hosts = streq(host, TRACE_VARIOUS);
	for (size_t i = 1; i < trace_reader_file_count(reader); i++) {
		source->mixes_hosts |= !streq(trace_reader_header(reader, i)->host, host);
		source->mixes_captures |= !trace_reader_same_capture(reader, 0, i);
	}
}

int source_open(const char *const *paths, size_t count, const struct event_selection *selection,
		const struct notifier *notifier, struct source **out, struct error *error)
{
	CLEANUP(source_freep) struct source *source = xcalloc(1, sizeof(*source));
	bool limits_times = selection_limits_times(selection);
	AUTO_VEC path_list chosen = { 0 };
	struct wall_range all = { 0 };
	int r;

	for (size_t i = 0; i < count; i++)
		vec_push(&chosen, paths[i]);
	if ((limits_times || selection->labels.count) && count > 1)
		all = choose_files(selection, &chosen);
	r = trace_reader_open(chosen.items, chosen.count, notifier, &source->reader, error);
	if (r < 0)
		return r;
	source->selection = selection;
	source->notifier = notifier;
	source->to_ns = UINT64_MAX;
	r = check_modes(source, error) ?: limits_times ? set_window(source, all, error) : 0;
	if (r < 0)
		return r;

	source->narrowed = limits_times || selection_limits_threads(selection) || selection->state;
	source->frames =
		(struct frame_filter){ .reader = source->reader,
				       .rules = &selection->frames,
				       .folds = selection->frames.folded ? FOLD_LIBRARIES : 0 };
	source->groups = (struct grouping){ .reader = source->reader, .keys = &selection->keys };
	source->keeps_values = group_keys_have(&selection->keys, KEY_VALUE);
	note_origins(source);
	source_begin(source, source_modes(source));
	*out = TAKE(source);
	return 0;
}

void source_expect_live(struct source *source)
{
	uint64_t now = clock_read(CLOCK_REALTIME);

	trace_reader_expect_live(source->reader, source->to_ns < reader_time(source->reader, now)
							 ? source_wall_time(source, source->to_ns)
							 : now);
}

void source_free(struct source *source)
{
	if (!source)
		return;
	frame_filter_clear(&source->frames);
	grouping_clear(&source->groups);
	double_count_watch_clear(&source->double_counts);
	vec_free(&source->verdicts);
	vec_free(&source->holes);
	vec_free(&source->crashes);
	idmap_clear(&source->stacks.by_stack);
	stack_notices_clear(&source->stack_notices);
	gap_list_clear(&source->gaps);
	trace_reader_free(source->reader);
	free(source);
}

void source_begin(struct source *source, uint32_t modes)
{
	source->pass_modes = modes & source_modes(source);
	source->pass_kinds = 0;
	source->crashes.count = 0;
	gap_list_clear(&source->gaps);
	double_count_watch_clear(&source->double_counts);
	for (int kind = TRACE_SAMPLE; kind < TRACE_KIND_COUNT; kind++) {
		int mode = trace_kind_mode(kind);

		if (mode < 0 || (source->pass_modes & MODE_BIT(mode)))
			source->pass_kinds |= 1u << kind;
	}
	source->must_rewind = source->events_read > 0;
	source->skips_stacks = false;
	trace_reader_skip_code(source->reader, false);
}

void source_begin_without_stacks(struct source *source, uint32_t modes)
{
	source_begin(source, modes);
	source->skips_stacks = true;
	trace_reader_skip_code(source->reader, true);
}

bool source_selects_thread(struct source *source, uint32_t thread)
{
	vec_extend(&source->verdicts, (size_t)thread + 1);
	if (source->verdicts.items[thread] == UNJUDGED)
		source->verdicts.items[thread] =
			selection_has_thread(source->selection, source->reader, thread) ? SELECTED
											: REJECTED;
	return source->verdicts.items[thread] == SELECTED;
}

static bool selects_state(enum state_choice choice, uint32_t state)
{
	return choice == STATE_ANY || (choice == STATE_RUNNING) == (state == TRACE_RUNNING);
}

/* A sample that stands for a long wait keeps only those of its periods that end in the window. */
static bool clip_sample(const struct source *source, struct trace_event *event)
{
	uint64_t period = source_sample_period(source);
	uint64_t extra = event->sample.extra_periods;

	if (event->time_ns > source->to_ns) {
		uint64_t late = (event->time_ns - source->to_ns - 1) / period + 1;

		if (late > extra)
			return false;
		extra -= late;
		event->time_ns -= late * period;
	}
	if (event->time_ns < source->from_ns)
		return false;
	if (source->from_ns)
		extra = MIN(extra, (event->time_ns - source->from_ns) / period);
	event->sample.extra_periods = extra;
	return true;
}

static bool selects_event(struct source *source, struct trace_event *event)
{
	const struct trace_schema *schema;
	uint64_t start_ns = event->time_ns;

	if ((event->thread || event->kind == TRACE_SAMPLE) &&
	    !source_selects_thread(source, event->thread))
		return false;
	switch (event->kind) {
	case TRACE_SAMPLE:
		if (!selects_state(source->selection->state, event->sample.state))
			return false;
		if (event->sample.extra_periods)
			return clip_sample(source, event);
		break;
	case TRACE_LOST:
		if (event->lost.mode < MODE_COUNT &&
		    !(source->pass_modes & MODE_BIT(event->lost.mode)))
			return false;
		break;
	case TRACE_NOTICE:
		if (*event->notice.object)
			return true;
		break;
	default:
		schema = trace_event_schema(event->kind);
		if (schema->whole_file)
			return true;
		if (schema->duration)
			start_ns -= MIN(start_ns, trace_field_number(schema->duration, event));
	}
	return event->time_ns >= source->from_ns && start_ns <= source->to_ns;
}

static void note_gap(struct source *source, struct trace_event *event)
{
	enum mode mode;

	if (gap_of_event(event, &mode) && source_modes(source) & MODE_BIT(mode) &&
	    selects_event(source, event))
		gap_list_add(&source->gaps, event);
}

/* Each pass comes by the same holes, and only the first adds them. */
static void note_hole(struct source *source, const struct trace_event *event)
{
	struct hole hole = { trace_reader_current_file(source->reader), event->time_ns,
			     event->time_ns +
				     MIN(event->notice.hole_ns, UINT64_MAX - event->time_ns) };
	const struct hole *last = source->holes.count ? &vec_last(&source->holes) : NULL;

	if (!last || hole.file > last->file ||
	    (hole.file == last->file && hole.start_ns >= last->end_ns &&
	     hole.start_ns > last->start_ns))
		vec_push(&source->holes, hole);
}

static void watch_for_double_count(struct source *source, struct trace_event event)
{
	if (!source->narrowed || selects_event(source, &event))
		double_count_watch_add(&source->double_counts, source->reader, &event,
				       source->notifier);
}

static void report_progress(const struct source *source, bool ended)
{
	const struct trace_summary *summary = trace_reader_summary(source->reader);

	if (source->show_progress)
		source->show_progress(ended ? summary->bytes_total : summary->bytes_read,
				      summary->bytes_total);
}

int source_next_unfiltered(struct source *source, struct trace_event *event, struct error *error)
{
	int r;

	if (source->must_rewind) {
		source->must_rewind = false;
		trace_reader_rewind(source->reader);
	}
	while ((r = trace_reader_next(source->reader, event, error)) > 0) {
		if (++source->events_read % PROGRESS_EVENTS == 0)
			report_progress(source, false);
		if (event->kind == TRACE_CRASH && !source->skips_stacks &&
		    source->crashes.count < SOURCE_MAX_CRASHES && selects_event(source, event))
			vec_push(&source->crashes, *event);
		if (event->kind == TRACE_NOTICE && event->notice.hole_ns)
			note_hole(source, event);
		if (event->kind == TRACE_NOTICE && *event->notice.object)
			stack_notices_add(&source->stack_notices, &event->notice);
		if (GAP_KINDS & (1u << event->kind))
			note_gap(source, event);
		if (!(source->pass_kinds & (1u << event->kind)))
			continue;
		if (source->mixes_captures)
			watch_for_double_count(source, *event);
		return 1;
	}
	report_progress(source, true);
	return r;
}

int source_next(struct source *source, struct trace_event *event, struct error *error)
{
	int r;

	do
		r = source_next_unfiltered(source, event, error);
	while (r > 0 && (source->narrowed || event->kind == TRACE_LOST) &&
	       !selects_event(source, event));
	if (r <= 0 || !source->counts_stacks ||
	    (source->leaves_running_uncounted && event->kind == TRACE_SAMPLE &&
	     event->sample.state == TRACE_RUNNING))
		return r;
	if (!trace_event_schema(event->kind)->adds_detail)
		source_count_stack(source, trace_event_stack(event), 1);
	return r;
}

void source_count_stack(struct source *source, uint32_t stack, uint64_t count)
{
	if (stack && source->counts_stacks && !source->skips_stacks)
		idmap_add(&source->stacks.by_stack, stack, count);
}

bool source_clip(const struct source *source, uint64_t *start_ns, uint64_t *end_ns)
{
	*start_ns = MAX(*start_ns, source->from_ns);
	*end_ns = MIN(*end_ns, source->to_ns);
	return *start_ns <= *end_ns;
}

uint32_t source_modes(const struct source *source)
{
	return source->selection->modes ?: trace_reader_modes(source->reader);
}

const id_list *source_stack(struct source *source, uint32_t stack)
{
	return frame_filter_apply(&source->frames, stack);
}

static void add_clipped(const struct source *source, span_list *spans, struct trace_span span)
{
	if (source_clip(source, &span.start_ns, &span.end_ns))
		vec_push(spans, span);
}

/* What each file covers of the selected time, cut at its holes. */
static span_list file_spans(const struct source *source)
{
	const struct hole *holes = source->holes.items;
	span_list spans = { 0 };

	for (size_t i = 0, next = 0; i < trace_reader_file_count(source->reader); i++) {
		struct trace_span rest = trace_reader_file_span(source->reader, i);

		for (; next < source->holes.count && holes[next].file == i; next++) {
			add_clipped(source, &spans,
				    (struct trace_span){ rest.start_ns,
							 MIN(rest.end_ns, holes[next].start_ns) });
			rest.start_ns = MAX(rest.start_ns, holes[next].end_ns);
		}
		add_clipped(source, &spans, rest);
	}
	return spans;
}

struct span source_span(const struct source *source)
{
	const struct trace_summary *summary = trace_reader_summary(source->reader);
	struct span span = { .start_ns = MAX(summary->start_ns, source->from_ns) };
	AUTO_VEC span_list parts = file_spans(source);

	span.end_ns = MAX(span.start_ns, MIN(summary->end_ns, source->to_ns));
	vec_foreach(part, &parts)
		span.duration_ns += part->end_ns - part->start_ns;
	return span;
}

static int compare_starts(const void *left, const void *right)
{
	const struct trace_span *a = left, *b = right;

	return COMPARE(a->start_ns, b->start_ns);
}

span_list source_recorded_spans(const struct source *source)
{
	AUTO_VEC span_list parts = file_spans(source);
	span_list spans = { 0 };

	vec_sort(&parts, compare_starts);
	vec_foreach(part, &parts) {
		if (spans.count && part->start_ns <= vec_last(&spans).end_ns)
			vec_last(&spans).end_ns = MAX(vec_last(&spans).end_ns, part->end_ns);
		else
			vec_push(&spans, *part);
	}
	return spans;
}

uint64_t source_wall_time(const struct source *source, uint64_t time_ns)
{
	const struct trace_header *header = clock_header(source->reader);

	return header->wall_ns + (time_ns - header->start_ns);
}

uint64_t source_common_period(const struct source *source)
{
	uint64_t shortest = UINT64_MAX, longest = 1;

	for (size_t i = 0; i < trace_reader_file_count(source->reader); i++) {
		const struct trace_header *header = trace_reader_header(source->reader, i);

		if (header->modes & MODE_BIT(MODE_SAMPLING)) {
			shortest = MIN(shortest, header->sample_period_ns ?: 1);
			longest = MAX(longest, header->sample_period_ns);
		}
	}
	if (shortest < longest)
		notify(source->notifier,
		       "the files were sampled at different rates; counts are in periods of %s",
		       duration_text(shortest).text);
	return MIN(shortest, longest);
}

uint64_t source_sample_period(const struct source *source)
{
	size_t file = trace_reader_current_file(source->reader);

	return trace_reader_header(source->reader, file)->sample_period_ns ?: 1;
}
