#include "trace/policy.h"

#define MIB (UINT64_C(1) << 20)

/* Defining everything anew may cost one part in this many of the events' bytes. */
#define RENEWAL_RATIO 32

static uint64_t queue_bytes(const struct flush_options *flush)
{
	return flush->buffer_size * flush->buffer_max;
}

/* For the dictionary's tables. */
static uint64_t dictionary_limit(const struct flush_options *flush)
{
	return MIN(MAX(4 * queue_bytes(flush), 2 * MIB), 256 * MIB);
}

/* For the encoded definitions, which are smaller than the tables: so several generations fit. */
static uint64_t definitions_limit(const struct flush_options *flush)
{
	return MAX(4 * queue_bytes(flush), 4 * MIB);
}

bool policy_streams(const struct flush_options *flush)
{
	return flush->policy == FLUSH_STREAM && !flush->no_file_flush;
}

bool policy_size_is_reached(const struct flush_options *flush, size_t unflushed_bytes)
{
	return flush->size && unflushed_bytes >= flush->size;
}

uint64_t policy_next_due(const struct flush_options *flush, uint64_t due_ns, uint64_t now_ns)
{
	if (!flush->interval_ns)
		return UINT64_MAX;
	return now_ns + flush->interval_ns - (now_ns - due_ns) % flush->interval_ns;
}

bool policy_queue_is_full(const struct flush_options *flush, const struct trace_lane *lane)
{
	const struct queue *queue = &lane->queue;

	/* The open buffer is one of them. */
	if (queue->buffers.count >= flush->buffer_max)
		return true;
	return queue->buffers.count > 1 && queue->definitions.memory > definitions_limit(flush) &&
	       queue->buffers.first->head.generation != (uint32_t)lane->dictionary.generation;
}

/*
 * A generation also ends when that is cheap and the queue has gone round: this sheds the names that
 * are no longer used, and limits how far damage to a name reaches into a long file.
 */
bool policy_wants_generation(const struct flush_options *flush, const struct trace_lane *lane)
{
	return dictionary_memory(&lane->dictionary) > dictionary_limit(flush) ||
	       (lane->generation_bytes > MAX(queue_bytes(flush), MIB) &&
		lane->generation_bytes >
			RENEWAL_RATIO * dictionary_encoded_size(&lane->dictionary));
}

/* Says so a megabyte early, since the producer looks only now and then. */
bool policy_is_congested(const struct flush_options *flush, const struct trace_lane *lane,
			 size_t backlog)
{
	return policy_streams(flush) && backlog + MIB >= POLICY_BACKLOG_MAX &&
	       lane_unflushed_bytes(lane) + MIB >= queue_bytes(flush) / 4 * 3;
}

bool policy_is_stalled(const struct flush_options *flush, size_t backlog)
{
	return backlog > POLICY_BACKLOG_MAX + 2 * (queue_bytes(flush) + definitions_limit(flush));
}
