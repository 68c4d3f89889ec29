#include "analysis/source.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/text.h"

#include <sys/stat.h>

#define PROGRESS_EVENTS (1 << 18)
/* Tallies come once a second, so in a shorter window they can be more than 5% off. */
#define TALLY_WINDOW_NS (20 * NS_PER_SEC)

enum verdict {
	UNJUDGED,
	SELECTED,
	REJECTED,
};

struct wall_range {
	uint64_t start, end;
};

typedef VEC(const char *) path_list;

static bool selects_times(const struct event_selection *selection)
{
	return selection->from.anchor != TIME_OPEN || selection->to.anchor != TIME_OPEN;
}

static bool selects_threads(const struct event_selection *selection)
{
	return selection->pids.count || selection->tids.count || selection->container;
}

static struct wall_range reader_range(struct trace_reader *reader)
{
	const struct trace_header *header = trace_reader_header(reader, 0);
	uint64_t end_ns = MAX(trace_reader_end_ns(reader), header->start_ns);

	return (struct wall_range){ header->wall_ns,
				    header->wall_ns + (end_ns - header->start_ns) };
}

static struct wall_range window_in(const struct event_selection *selection, struct wall_range all)
{
	return (struct wall_range){ time_bound_resolve(selection->from, all.start, all.end, 0),
				    time_bound_resolve(selection->to, all.start, all.end,
						       UINT64_MAX) };
}

/* False also for a pipe, which can be read only once. */
static bool peek_range(const char *path, struct wall_range *range)
{
	CLEANUP(trace_reader_freep) struct trace_reader *reader = NULL;
	struct stat status;

	if (stat(path, &status) < 0 || !S_ISREG(status.st_mode) ||
	    trace_reader_open(&path, 1, NULL, &reader, NULL) < 0)
		return false;
	*range = reader_range(reader);
	return true;
}

/*
 * Keeps the files that reach into the time filter, so that ten minutes of a month's recording take
 * ten minutes' work. Returns the range of them all, or an empty one if that cannot be told yet.
 */
static struct wall_range choose_files(const struct event_selection *selection, path_list *paths)
{
	AUTO_FREE struct wall_range *ranges = xcalloc(paths->count, sizeof(*ranges));
	struct wall_range all = { UINT64_MAX, 0 }, window;
	size_t kept = 0;

	for (size_t i = 0; i < paths->count; i++) {
		if (!peek_range(paths->items[i], &ranges[i]))
			return (struct wall_range){ 0 };
		/* A file that has lost its header does not know the time of day. */
		all.start = MIN(all.start, ranges[i].start ?: UINT64_MAX);
		all.end = MAX(all.end, ranges[i].end);
	}
	window = window_in(selection, all);
	for (size_t i = 0; i < paths->count; i++) {
		if (ranges[i].end >= window.start && ranges[i].start <= window.end)
			paths->items[kept++] = paths->items[i];
	}
	paths->count = kept ?: 1;
	return all;
}

static uint64_t reader_time(const struct trace_reader *reader, uint64_t wall_ns)
{
	const struct trace_header *header = trace_reader_header(reader, 0);
	__int128 time = (__int128)wall_ns - header->wall_ns + header->start_ns;

	return time < 0 ? 0 : MIN(time, UINT64_MAX);
}

int source_open(const char *const *paths, size_t count, const struct event_selection *selection,
		const struct notifier *notifier, struct source **out, struct error *error)
{
	CLEANUP(source_freep) struct source *source = xcalloc(1, sizeof(*source));
	AUTO_VEC path_list chosen = { 0 };
	struct wall_range all = { 0 }, window = { 0 };
	int r;

	for (size_t i = 0; i < count; i++)
		vec_push(&chosen, paths[i]);
	if (selects_times(selection) && count > 1)
		all = choose_files(selection, &chosen);
	r = trace_reader_open(chosen.items, chosen.count, notifier, &source->reader, error);
	if (r < 0)
		return r;
	foreach_mode_in(mode, selection->modes & ~trace_reader_modes(source->reader))
		return error_set(error, ENODATA,
				 "the trace was not recorded in %s mode; "
				 "'tracectl info' lists its modes",
				 mode_name(mode));
	if (selection->state &&
	    !((selection->modes ?: trace_reader_modes(source->reader)) & MODE_BIT(MODE_SAMPLING)))
		return error_set(error, ENODATA,
				 "--state chooses among samples, and needs sampling mode; "
				 "'tracectl info' lists the trace's modes");
	if (selects_times(selection)) {
		all = all.end ? all : reader_range(source->reader);
		window = window_in(selection, all);
		source->short_window =
			MIN(window.end, all.end) - MAX(window.start, all.start) < TALLY_WINDOW_NS;
	}
	if (window.start > window.end)
		return error_set(error, EINVAL, "--from lies after --to in this trace");

	source->selection = selection;
	source->narrowed =
		selects_times(selection) || selects_threads(selection) || selection->state;
	source->notifier = notifier;
	source->frames =
		(struct frame_filter){ .reader = source->reader, .rules = &selection->frames };
	source->from_ns = selection->from.anchor ? reader_time(source->reader, window.start) : 0;
	source->to_ns = selection->to.anchor ? reader_time(source->reader, window.end) : UINT64_MAX;
	source_begin(source, source_modes(source));
	*out = TAKE(source);
	return 0;
}

void source_free(struct source *source)
{
	if (!source)
		return;
	frame_filter_clear(&source->frames);
	vec_free(&source->verdicts);
	vec_free(&source->crashes);
	vec_free(&source->stacks.by_stack);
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
	for (int kind = TRACE_SAMPLE; kind < TRACE_KIND_COUNT; kind++) {
		int mode = trace_kind_mode(kind);

		if (mode < 0 || (source->pass_modes & MODE_BIT(mode)))
			source->pass_kinds |= 1u << kind;
	}
	source->must_rewind = source->events_read > 0;
}

static bool list_selects(const id_list *list, uint32_t id)
{
	vec_foreach(item, list) {
		if (*item == id)
			return true;
	}
	return !list->count;
}

static enum verdict judge_thread(const struct source *source, uint32_t id)
{
	const struct event_selection *selection = source->selection;
	const struct trace_thread *thread = trace_thread(source->reader, id);
	const struct trace_process *process = trace_process(source->reader, thread->process);
	const char *container = selection->container;

	if (container && !streq(process->container_name, container) &&
	    !text_after(process->container_id, container))
		return REJECTED;
	if (!list_selects(&selection->pids, process->pid))
		return REJECTED;
	return list_selects(&selection->tids, thread->tid) ? SELECTED : REJECTED;
}

bool source_selects_thread(struct source *source, uint32_t thread)
{
	vec_extend(&source->verdicts, (size_t)thread + 1);
	if (source->verdicts.items[thread] == UNJUDGED)
		source->verdicts.items[thread] = judge_thread(source, thread);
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
		if (event->kind == TRACE_CRASH && source->crashes.count < SOURCE_MAX_CRASHES &&
		    selects_event(source, event))
			vec_push(&source->crashes, *event);
		if (GAP_KINDS & (1u << event->kind))
			note_gap(source, event);
		if (source->pass_kinds & (1u << event->kind))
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
	if (r > 0 && source->counts_stacks)
		stack_tally_add(&source->stacks, event);
	return r;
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

struct span source_span(const struct source *source)
{
	const struct trace_summary *summary = trace_reader_summary(source->reader);
	struct span span = { .start_ns = MAX(summary->start_ns, source->from_ns) };
	uint64_t cut;

	span.end_ns = MAX(span.start_ns, MIN(summary->end_ns, source->to_ns));
	cut = (summary->end_ns - summary->start_ns) - (span.end_ns - span.start_ns);
	span.duration_ns = summary->duration_ns - MIN(cut, summary->duration_ns);
	return span;
}

uint64_t source_wall_time(const struct source *source, uint64_t time_ns)
{
	const struct trace_header *header = trace_reader_header(source->reader, 0);

	return header->wall_ns + (time_ns - header->start_ns);
}

uint64_t source_sample_period(const struct source *source)
{
	size_t file = trace_reader_current_file(source->reader);

	return trace_reader_header(source->reader, file)->sample_period_ns ?: 1;
}
