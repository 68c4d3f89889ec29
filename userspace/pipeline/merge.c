#include "pipeline/merge.h"

#include "base/alloc.h"

#include <stdlib.h>

struct lane {
	struct batch *first, *last;
	size_t at; /* of the next event in `first` */
};

struct head {
	uint64_t time_ns;
	struct lane *lane;
};

struct merge {
	struct lane *lanes;
	size_t cpu_count;
	struct head *heap; /* of the lanes that have events, earliest first */
	size_t heap_count;
	size_t bytes;
};

struct merge *merge_new(size_t cpu_count)
{
	struct merge *merge = xcalloc(1, sizeof(*merge));

	merge->lanes = xcalloc(cpu_count, sizeof(*merge->lanes));
	merge->heap = xcalloc(cpu_count, sizeof(*merge->heap));
	merge->cpu_count = cpu_count;
	return merge;
}

void merge_free(struct merge *merge)
{
	if (!merge)
		return;
	for (size_t cpu = 0; cpu < merge->cpu_count; cpu++)
		batches_free(merge->lanes[cpu].first);
	free(merge->lanes);
	free(merge->heap);
	free(merge);
}

static uint32_t word_at(const struct batch *batch, size_t at)
{
	return *(const uint32_t *)(batch->data + at);
}

static const struct event_header *event_at(const struct batch *batch, size_t at)
{
	return (const struct event_header *)(batch->data + at + BPF_RINGBUF_HDR_SZ);
}

static bool is_event(uint32_t word)
{
	return !(word & BPF_RINGBUF_DISCARD_BIT) && word >= sizeof(struct event_header);
}

/* Moves on to an event, if the lane has one. */
static bool settle(struct merge *merge, struct lane *lane)
{
	while (lane->first) {
		struct batch *batch = lane->first;

		for (; lane->at < batch->size;
		     lane->at += ring_record_span(word_at(batch, lane->at)))
			if (is_event(word_at(batch, lane->at)))
				return true;
		lane->first = batch->next;
		lane->at = 0;
		merge->bytes -= batch->size;
		free(batch);
	}
	return false;
}

static struct head head_of(struct lane *lane)
{
	return (struct head){ event_at(lane->first, lane->at)->time_ns, lane };
}

void merge_add(struct merge *merge, size_t cpu, struct batch *batch)
{
	struct lane *lane = &merge->lanes[cpu];
	struct head head;
	size_t i;

	merge->bytes += batch->size;
	if (lane->first) {
		lane->last = lane->last->next = batch;
		return;
	}
	lane->first = lane->last = batch;
	if (!settle(merge, lane))
		return;
	head = head_of(lane);
	for (i = merge->heap_count++; i && merge->heap[(i - 1) / 2].time_ns > head.time_ns;
	     i = (i - 1) / 2)
		merge->heap[i] = merge->heap[(i - 1) / 2];
	merge->heap[i] = head;
}

const struct event_header *merge_first(const struct merge *merge, size_t *size)
{
	const struct lane *lane = merge->heap[0].lane;

	if (!merge->heap_count)
		return NULL;
	*size = word_at(lane->first, lane->at);
	return event_at(lane->first, lane->at);
}

void merge_pop(struct merge *merge)
{
	struct head *heap = merge->heap, head;
	struct lane *lane = heap[0].lane;
	size_t i = 0;

	lane->at += ring_record_span(word_at(lane->first, lane->at));
	head = settle(merge, lane) ? head_of(lane) : heap[--merge->heap_count];
	for (size_t child; (child = 2 * i + 1) < merge->heap_count; i = child) {
		child += child + 1 < merge->heap_count &&
			 heap[child + 1].time_ns < heap[child].time_ns;
		if (head.time_ns <= heap[child].time_ns)
			break;
		heap[i] = heap[child];
	}
	heap[i] = head;
}

void merge_visit(const struct merge *merge,
		 void (*visit)(void *context, const struct event_header *event, size_t size),
		 void *context)
{
	for (size_t cpu = 0; cpu < merge->cpu_count; cpu++) {
		size_t at = merge->lanes[cpu].at;

		for (const struct batch *batch = merge->lanes[cpu].first; batch;
		     batch = batch->next) {
			for (; at < batch->size; at += ring_record_span(word_at(batch, at)))
				if (is_event(word_at(batch, at)))
					visit(context, event_at(batch, at), word_at(batch, at));
			at = 0;
		}
	}
}

size_t merge_bytes(const struct merge *merge)
{
	return merge->bytes;
}
