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

#include "analysis/gaps.h"
#include "analysis/selection.h"
#include "trace/reader.h"

struct source;

/* `selection` and `notifier` are borrowed. Fails if the files lack a mode that is asked for. */
int source_open(const char *const *paths, size_t count, const struct event_selection *selection,
		const struct notifier *notifier, struct source **out, struct error *error);
void source_free(struct source *source);
DEFINE_CLEANUP(struct source *, source_free)

/* Called now and then during a long pass, and with `done` equal to `total` at its end. */
void source_set_progress(struct source *source, void (*show)(uint64_t done, uint64_t total));

/* Starts a pass over the events of these modes, and those that all modes share. */
void source_begin(struct source *source, uint32_t modes);

/* 1 and an event, 0 at the end, or an error. */
int source_next(struct source *source, struct trace_event *event, struct error *error);

/* The same, whatever its thread and time: for what is put together before it is filtered. */
int source_next_unfiltered(struct source *source, struct trace_event *event, struct error *error);

/* Cuts a stretch of time down to the selected window. False if it lies outside. */
bool source_clip(const struct source *source, uint64_t *start_ns, uint64_t *end_ns);

/* For looking definitions up. */
const struct trace_reader *source_reader(const struct source *source);
const struct notifier *source_notifier(const struct source *source);

/* The modes that are both in the files and selected. */
uint32_t source_modes(const struct source *source);

/* Whether threads or times are left out, so that figures for a whole file do not apply. */
bool source_is_narrowed(const struct source *source);

/* Whether a thread passes the filters; id 0 passes only if there are none. */
bool source_selects_thread(struct source *source, uint32_t thread);

/* True the first time, if the window is too short for counts that come once a second. */
bool source_take_short_window(struct source *source);

/* A stack's frames after the frame filter, outermost first. Valid until the next call. */
const id_list *source_stack(struct source *source, uint32_t stack);

/* Whether the built-in lists of the frame filter are turned off. */
bool source_has_raw_frames(const struct source *source);

/* The first crashes that the last pass came by. */
#define SOURCE_MAX_CRASHES 100
typedef VEC(struct trace_event) event_list;
const event_list *source_crashes(const struct source *source);

/* Those of all selected modes that the last pass came by. The second is true only once. */
const struct gap_list *source_gaps(const struct source *source);
bool source_take_gaps_to_tell(struct source *source);

/* The selected time that the files cover. Final after one pass. */
struct span {
	uint64_t start_ns, end_ns;
	uint64_t duration_ns; /* without the gaps between files */
};

struct span source_span(const struct source *source);

/* Nanoseconds since the epoch. */
uint64_t source_wall_time(const struct source *source, uint64_t time_ns);

/* Of the file that the last event came from; never 0. */
uint64_t source_sample_period(const struct source *source);
