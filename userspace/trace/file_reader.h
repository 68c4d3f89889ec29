/* One pass over one file: merges its lanes by time, counts its events and says what it lacks. */
#pragma once

#include "trace/late_names.h"
#include "trace/reader.h"

struct trace_file {
	char *path;
	struct trace_source source;
	struct trace_header header;
	uint64_t closed_ns;    /* the time of its end chunk, once a pass has come by one */
	uint64_t end_ns;       /* of what can be read, once a pass is through it */
	uint64_t needed_until; /* as in trace_reader_expect_live(), or 0 */
	bool has_header;
	bool warned;
};

/* What the header points to is kept in `store`. Release the file even if this fails. */
int trace_file_open(struct trace_file *file, const char *path, struct intern *store,
		    struct error *error);
void trace_file_release(struct trace_file *file);

/* From the heads of its chunks alone. */
uint64_t trace_file_end_ns(const struct trace_file *file);

struct file_reader {
	struct trace_file *file;
	struct decoder decoders[EVENT_LANE_COUNT];
	struct late_names late_names;
	struct trace_event next[EVENT_LANE_COUNT];
	unsigned int ready, wanted; /* bits: the lanes whose `next` is filled, or is to be */

	struct trace_counts counts[MODE_COUNT];
	struct trace_untimed untimed[MODE_COUNT];
	uint64_t unreadable[MODE_COUNT];
	uint64_t end_ns;
};

void file_reader_init(struct file_reader *reader, struct trace_file *file, struct catalog *catalog,
		      bool without_code);
void file_reader_release(struct file_reader *reader);

/* As decoder_next(). */
int file_reader_next(struct file_reader *reader, struct trace_event *event);

enum file_state {
	FILE_COMPLETE,
	FILE_GROWING, /* as was expected, and sound so far */
	FILE_FLAWED,
};

/* After the last event: settles `counts` and `end_ns`. */
enum file_state file_reader_finish(struct file_reader *reader, const struct notifier *notifier);

static inline uint64_t file_reader_position(const struct file_reader *reader)
{
	return reader->decoders[0].scanner.next_offset;
}
