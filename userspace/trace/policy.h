/* When the writer flushes, evicts and starts a generation, which bounds its memory. */
#pragma once

#include "trace/lane.h"

/* While this much waits for the disk, streaming hands it no more. */
#define POLICY_BACKLOG_MAX (4 << 20)

/* Requests that may wait for the disk with a queue's worth of buffers each. */
#define POLICY_REQUESTS_MAX 4

/* Whether buffers go to the file unasked, so that one which does not get there is lost. */
bool policy_streams(const struct flush_options *flush);

bool policy_size_is_reached(const struct flush_options *flush, size_t unflushed_bytes);

/* The first time after `now_ns` that is a whole number of intervals from `due_ns`. */
uint64_t policy_next_due(const struct flush_options *flush, uint64_t due_ns, uint64_t now_ns);

/* The oldest buffer has to go: there are too many, or their definitions take too much memory. */
bool policy_queue_is_full(const struct flush_options *flush, const struct trace_lane *lane);

bool policy_wants_generation(const struct flush_options *flush, const struct trace_lane *lane);
bool policy_is_congested(const struct flush_options *flush, const struct trace_lane *lane,
			 size_t backlog);

/* The disk is so far behind that not even a request may add to what waits for it. */
bool policy_is_stalled(const struct flush_options *flush, size_t backlog);
