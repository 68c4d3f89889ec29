/*
 * One stream of events on its way to a file: its dictionary, the buffer that is being filled and
 * the queue of full ones. A lane grows until the writer takes buffers out of its queue.
 */
#pragma once

#include "trace/dictionary.h"

struct trace_lane {
	struct dictionary dictionary;
	struct queue queue;
	struct event_plan plans[TRACE_KIND_COUNT];
	size_t buffer_size;
	size_t generation_bytes; /* of the buffers sealed in this generation */
	struct tally written;	 /* all that was ever sealed */

	/* The open buffer. */
	struct record_encoder encoder;
	struct tally tally;
	uint64_t latest_ns;
	uint32_t modes;
};

/* A lane may not be moved afterwards. */
void lane_init(struct trace_lane *lane, uint8_t number, size_t buffer_size);

/* Returns whether a full buffer went to the queue. */
bool lane_write(struct trace_lane *lane, const struct trace_event *event);

/* For an event whose ids are those of another lane's dictionary. */
void lane_write_foreign(struct trace_lane *lane, const struct dictionary *source,
			const struct trace_event *event);

/* Moves the open buffer, if it holds anything, to the queue. */
void lane_seal(struct trace_lane *lane);

/* Adds all that the lane holds to `out`. The open buffer is copied, and stays open. */
void lane_collect_all(struct trace_lane *lane, block_list *out);

/* Adds the sealed buffers that have not been handed over, which now have. */
void lane_collect_unflushed(struct trace_lane *lane, block_list *out);

static inline size_t lane_unflushed_bytes(const struct trace_lane *lane)
{
	return lane->queue.unflushed_bytes + lane->encoder.bytes.count;
}

/* Starts the next generation. */
void lane_renew(struct trace_lane *lane);

/* Also empties the queue, which leaves the lane with no memory to free. */
void lane_clear(struct trace_lane *lane);
