/*
 * A rotated file or a snapshot that has all of its events, and stays open for the names that were
 * still being looked up when it ended. For writer.c.
 */
#pragma once

#include "trace/lane.h"
#include "trace/output.h"

#include <sys/queue.h>

struct waiting_file {
	STAILQ_ENTRY(waiting_file) link;
	uint32_t last_ticket; /* the file refers to none after this one */
	size_t unanswered;
	struct output *output; /* NULL if it is only a flush that waits, and the file goes on */
	struct output_batch last_batch;
	struct trace_lane lanes[NAME_LANE_COUNT];
};

/* `lanes` are those whose blocks the file has so far. `last_batch` is taken. */
struct waiting_file *waiting_file_new(struct output *output, const struct trace_lane *lanes,
				      const struct output_batch *last_batch);

/* Hands the names that have been written to its lanes to the output. */
void waiting_file_flush(struct waiting_file *file);

/* Submits the last batch, and frees it. */
void waiting_file_close(struct waiting_file *file);
