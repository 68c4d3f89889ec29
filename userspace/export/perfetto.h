/*
 * Writes Perfetto's native format as a stream, for the parts of its exporter: one for each mode
 * that has a timeline. Events may come in any order, since Perfetto sorts them. Times are the
 * trace's. Names are interned, so memory follows distinct names and tracks.
 */
#pragma once

#include "analysis/source.h"

struct perfetto;

/*
 * Reads the pass that has been begun over one mode, and ignores the events that all modes share.
 */
typedef int perfetto_part(struct perfetto *perfetto, struct source *source, struct error *error);

/* In perfetto_part() loops: source_next(), but it ends early if the output has failed. */
int perfetto_next(struct perfetto *perfetto, struct trace_event *event, struct error *error);

/* Tracks. Asking again gives the same one. For thread 0 the first two give 0, the top level. */
uint64_t perfetto_thread_track(struct perfetto *perfetto, uint32_t id);
uint64_t perfetto_process_track(struct perfetto *perfetto, uint32_t thread);
uint64_t perfetto_track(struct perfetto *perfetto, uint64_t parent, const char *name);

enum perfetto_arg_type {
	PERFETTO_NUMBER,
	PERFETTO_SIGNED,
	PERFETTO_POINTER, /* shown in hexadecimal */
	PERFETTO_BOOL,
	PERFETTO_TEXT,
	PERFETTO_STACK, /* `number` is the id of a trace's stack */
};

struct perfetto_arg {
	const char *name; /* NULL: it is left out */
	enum perfetto_arg_type type;
	uint64_t number;
	const char *text;
};

struct perfetto_event {
	uint64_t track; /* not 0 */
	const char *category, *name;
	uint64_t start_ns, end_ns; /* an instant has only the first */
	const struct perfetto_arg *args;
	size_t arg_count;
	/* An arrow goes from the event with a `flow_out` to the later one with that `flow_in`. */
	uint64_t flow_out, flow_in;
};

/* The slices of one track must nest. Of two that start together, write the outer one first. */
void perfetto_slice(struct perfetto *perfetto, const struct perfetto_event *event);
void perfetto_instant(struct perfetto *perfetto, const struct perfetto_event *event);

/* An instant on the tracer's own track, where events were lost or probes throttled. */
void perfetto_mark(struct perfetto *perfetto, uint64_t time_ns, const char *name,
		   const struct perfetto_arg *args, size_t arg_count);

/* A value on the counter track of that name below `parent`. */
void perfetto_counter(struct perfetto *perfetto, uint64_t parent, uint64_t time_ns,
		      const struct trace_counter *counter);

/* A sample of a running thread. If it is the tracer's overhead, its stack says only that. */
void perfetto_sample(struct perfetto *perfetto, const struct trace_event *event, bool is_overhead);

/* For perfetto.c. Freeing writes what is still buffered. */
struct perfetto *perfetto_new(struct source *source, FILE *stream);
void perfetto_free(struct perfetto *perfetto);
DEFINE_CLEANUP(struct perfetto *, perfetto_free)
