/*
 * The selected events of some trace files: what every analysis and export reads. Each makes its own
 * pass:
 *
 *	source_begin(source, MODE_BIT(mode));
 *	while ((r = source_next(source, &event, error)) > 0)
 *		...
 *
 * Events that belong to no thread pass the filters on threads. Those that describe a whole file
 * pass the time filter, and one that lasts passes it if any part of it does.
 */
#pragma once

#include "analysis/double_count.h"
#include "analysis/frame_filter.h"
#include "analysis/gaps.h"
#include "analysis/selection.h"
#include "analysis/stack_notices.h"
#include "base/clock.h"

#define SOURCE_MAX_CRASHES 100
/* Tallies come once a second, so in a shorter window they can be more than 5% off. */
#define SOURCE_TALLY_WINDOW_NS (20 * NS_PER_SEC)

/* A stretch of a merged trace that none of its originals covered. */
struct hole {
	size_t file;
	uint64_t start_ns, end_ns;
};

/* Equal intervals, numbered from 1. With a count of 0 there are none. */
struct time_slices {
	uint64_t start_ns, length_ns;
	uint32_t count;
};

#define TIME_SLICES_MAX 127

/* The first and the last also take what lies outside. 0 if there are none. */
static inline uint32_t time_slice_of(const struct time_slices *slices, uint64_t time_ns)
{
	return slices->count
		       ? 1 + MIN((time_ns - MIN(time_ns, slices->start_ns)) / slices->length_ns,
				 slices->count - 1)
		       : 0;
}

static inline uint64_t time_slice_start(const struct time_slices *slices, uint32_t slice)
{
	return slices->start_ns + (slice - UINT64_C(1)) * slices->length_ns;
}

struct source {
	struct trace_reader *reader; /* for looking definitions up */
	const struct event_selection *selection;
	const struct notifier *notifier;
	struct grouping groups;	  /* by the selection's keys */
	uint64_t from_ns, to_ns;  /* the selected time, on the reader's clock */
	struct wall_range window; /* what a time filter leaves of the recording; else empty */
	/* Threads or times are left out, so that figures for a whole file do not apply. */
	bool narrowed;
	struct error why_outside; /* has a text if the window misses the recording */
	bool mixes_hosts;
	/* Too short for counts that come once a second. Whoever warns of that resets it. */
	bool short_window;
	/* If set, called now and then during a long pass, and with equal numbers at its end. */
	void (*show_progress)(uint64_t done, uint64_t total);

	/* What the last pass came by. */
	VEC(struct trace_event) crashes; /* the first ones */
	struct gap_list gaps;		 /* of all selected modes */
	bool gaps_are_told;		 /* set by whoever prints them */

	bool caveats_are_told; /* by a profile, which is built more than once for some views */
	bool keeps_values;     /* set by whoever wants a profile's entries told apart by those */

	/*
	 * Set by whoever reads a profile's stacks only through profile_frames(). Those of samples
	 * are then not copied to nodes, which in a large trace would double the memory.
	 */
	bool leaves_stacks_in_place;
	bool wants_source_lines;   /* set for an export that can hold their text */
	struct time_slices slices; /* set by whoever wants a profile's entries told apart by time */

	/* If asked for: the stacks that source_next() has given, in all passes. */
	bool counts_stacks;
	bool leaves_running_uncounted; /* the reader has source_count_stack() count such samples */
	struct stack_tally stacks;
	struct stack_notices stack_notices;

	/* Private */
	struct frame_filter frames;
	VEC(uint8_t) verdicts;	/* by thread id */
	VEC(struct hole) holes; /* by file and time */
	bool mixes_captures;
	struct double_count_watch double_counts;
	uint32_t pass_modes, pass_kinds;
	uint64_t events_read;
	bool must_rewind, skips_stacks;
};

/* `selection` and `notifier` are borrowed. Fails if the files lack a mode that is asked for. */
int source_open(const char *const *paths, size_t count, const struct event_selection *selection,
		const struct notifier *notifier, struct source **out, struct error *error);
void source_free(struct source *source);
DEFINE_CLEANUP(struct source *, source_free)

/* The files are those of a capture that may be running, so the newest need not have its end. */
void source_expect_live(struct source *source);

/* Starts a pass over the events of these modes, and those that all modes share. */
void source_begin(struct source *source, uint32_t modes);

/* The same, much faster: its events have neither stacks nor functions, and it notes no crashes. */
void source_begin_without_stacks(struct source *source, uint32_t modes);

/* 1 and an event, 0 at the end, or an error. */
int source_next(struct source *source, struct trace_event *event, struct error *error);

/* The same, whatever its thread and time: for what is put together before it is filtered. */
int source_next_unfiltered(struct source *source, struct trace_event *event, struct error *error);

/* Cuts a stretch of time down to the selected window. False if it lies outside. */
bool source_clip(const struct source *source, uint64_t *start_ns, uint64_t *end_ns);

/* The modes that are both in the files and selected. */
uint32_t source_modes(const struct source *source);

/* Whether a thread passes the filters; id 0 passes only if there are none. */
bool source_selects_thread(struct source *source, uint32_t thread);

/* A stack's frames after the frame filter, outermost first. Valid until the next call. */
const id_list *source_stack(struct source *source, uint32_t stack);

/* The selected time that the files cover. Final after one pass. */
struct span {
	uint64_t start_ns, end_ns;
	uint64_t duration_ns; /* without the gaps between files */
};

struct span source_span(const struct source *source);

/* After a pass: the stretches of the selected time that any file covers. The caller frees them. */
typedef VEC(struct trace_span) span_list;

span_list source_recorded_spans(const struct source *source);

/* Nanoseconds since the epoch. */
uint64_t source_wall_time(const struct source *source, uint64_t time_ns);

/* Of the file that the last event came from; never 0. */
uint64_t source_sample_period(const struct source *source);

/* Does nothing unless it `counts_stacks`. */
void source_count_stack(struct source *source, uint32_t stack, uint64_t count);

/* What the samples of all the files are counted in: the shortest period. Warns if they differ. */
uint64_t source_common_period(const struct source *source);
