/*
 * Streams the events of one or more untrusted trace files. Equal definitions get one id across
 * generations and files; ids are dense from 1, so arrays can be indexed by them, and what the
 * accessors return lives as long as the reader. Memory follows distinct definitions, not events.
 */
#pragma once

#include "base/cleanup.h"
#include "base/error.h"
#include "trace/schema.h"

/* Reading fails with -E2BIG once the distinct definitions take more memory than this. */
#define TRACE_READER_MEMORY_MAX (UINT64_C(1) << 30)

struct trace_reader;

struct trace_summary {
	bool complete; /* every file has its end, and nothing in it is damaged */
	bool sound;    /* complete, but for files that are still growing as expected */
	uint64_t start_ns, end_ns;
	uint64_t duration_ns; /* summed over the files */
	struct trace_counts counts;
	struct trace_counts mode_counts[MODE_COUNT];
	uint64_t unreadable[MODE_COUNT]; /* of the lost, those in a torn or damaged part */
	uint64_t bytes_read, bytes_total;
};

/*
 * Reads the headers. The files' events come one file after another, oldest file first, with times
 * on the clock of the oldest. Damage is told to `notifier`, and reading goes on behind it.
 */
int trace_reader_open(const char *const *paths, size_t count, const struct notifier *notifier,
		      struct trace_reader **out, struct error *error);
void trace_reader_free(struct trace_reader *reader);
DEFINE_CLEANUP(struct trace_reader *, trace_reader_free)

/*
 * 1 and an event, 0 at the end, or an error. Events are in time order but for stragglers, which are
 * milliseconds late, and for pinned events, which each rotated file repeats with their first times.
 * Every id in an event is valid, or 0: what damage took is defined under the name "[damaged]".
 */
int trace_reader_next(struct trace_reader *reader, struct trace_event *event, struct error *error);

/* Starts over, for a second pass. Ids stay as they are, and warnings are not repeated. */
void trace_reader_rewind(struct trace_reader *reader);

/*
 * Files that a capture is still writing are no surprise. One is warned of only if it ends long
 * before that time of the wall clock.
 */
void trace_reader_expect_live(struct trace_reader *reader, uint64_t needed_until);

/*
 * From the next file on, stacks and functions are not read, and their ids in events are 0. That
 * saves most of the time and memory which a long recording takes.
 */
void trace_reader_skip_code(struct trace_reader *reader, bool skip);

size_t trace_reader_file_count(const struct trace_reader *reader);
const struct trace_header *trace_reader_header(const struct trace_reader *reader, size_t file);

const char *trace_reader_path(const struct trace_reader *reader, size_t file);
bool trace_reader_same_capture(const struct trace_reader *reader, size_t a, size_t b);

/* On the clock of the events. It is empty until a pass is through the file. */
struct trace_span {
	uint64_t start_ns, end_ns;
};

struct trace_span trace_reader_file_span(const struct trace_reader *reader, size_t index);

/* The file that the last event came from. */
size_t trace_reader_current_file(const struct trace_reader *reader);

/* The modes of all the files. */
uint32_t trace_reader_modes(const struct trace_reader *reader);

/* What has been read so far; final once trace_reader_next() has returned 0. */
const struct trace_summary *trace_reader_summary(const struct trace_reader *reader);

/* When the newest file ends, found without reading its events. */
uint64_t trace_reader_end_ns(struct trace_reader *reader);

/* Id 0 gives an empty definition, never NULL. */
const struct trace_object *trace_object(const struct trace_reader *reader, uint32_t id);
const struct trace_function *trace_function(const struct trace_reader *reader, uint32_t id);
const struct trace_frame *trace_frame(const struct trace_reader *reader, uint32_t id);
const struct trace_stack *trace_stack(const struct trace_reader *reader, uint32_t id);
const struct trace_process *trace_process(const struct trace_reader *reader, uint32_t id);
const struct trace_thread *trace_thread(const struct trace_reader *reader, uint32_t id);

/* The same for any kind, for a walk by the schema. */
const void *trace_definition(const struct trace_reader *reader, enum trace_definition kind,
			     uint32_t id);

/* The function's name, or OBJECT+0xOFFSET. */
const char *trace_function_name(const struct trace_reader *reader, uint32_t id);

/* Of the frame's function. */
const char *trace_frame_name(const struct trace_reader *reader, uint32_t frame);

const struct trace_object *trace_function_object(const struct trace_reader *reader,
						 uint32_t function);

/* The time from the start of the oldest file; 0 for what came before it. */
uint64_t trace_since_start(const struct trace_reader *reader, uint64_t time_ns);
