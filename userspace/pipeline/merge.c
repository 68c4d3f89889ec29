#include "pipeline/merge.h"

#include "base/alloc.h"

#include <stdlib.h>

#define NO_EVENT UINT64_MAX

struct cpu_queue {
	struct batch *first, *last;
	size_t at; /* of the next event in `first` */
};

struct head {
	uint64_t time_ns;
	size_t cpu;
};

struct merge {
	struct cpu_queue *queues;
	size_t cpu_count;
	/* A tournament: node N has the earlier of 2N and 2N + 1, and the queues are the leaves. */
	struct head *tree;
	size_t bytes;
};

struct merge *merge_new(size_t cpu_count)
{
	struct merge *merge = xcalloc(1, sizeof(*merge));

	merge->queues = xcalloc(cpu_count, sizeof(*merge->queues));
	merge->tree = xcalloc(2 * cpu_count, sizeof(*merge->tree));
	merge->cpu_count = cpu_count;
	for (size_t node = 0; node < 2 * cpu_count; node++)
		merge->tree[node].time_ns = NO_EVENT;
	return merge;
}

void merge_free(struct merge *merge)
{
	if (!merge)
		return;
	for (size_t cpu = 0; cpu < merge->cpu_count; cpu++)
		batches_free(merge->queues[cpu].first);
	free(merge->queues);
	free(merge->tree);
	free(merge);
}

/* Moves on to an event, and returns its time. */
static uint64_t settle(struct merge *merge, struct cpu_queue *queue)
{
	while (queue->first) {
		struct batch *batch = queue->first;

		queue->at = batch_seek_event(batch, queue->at);
		if (queue->at < batch->size) {
			/* Among many queues, the CPU cannot guess what is read next. */
			__builtin_prefetch(batch->data + batch_skip(batch, queue->at) + 16);
			return MIN(batch_event(batch, queue->at)->time_ns, NO_EVENT - 1);
		}
		queue->first = batch->next;
		queue->at = 0;
		merge->bytes -= batch->size;
		free(batch);
	}
	return NO_EVENT;
}

/* With masks, since each match is a toss-up that a branch would mispredict. */
static void replay(struct merge *merge, size_t cpu)
{
	struct head winner = { settle(merge, &merge->queues[cpu]), cpu };
	size_t node = merge->cpu_count + cpu;

	for (; node > 1; node /= 2) {
		struct head rival = merge->tree[node ^ 1];
		size_t rival_wins = -(size_t)(rival.time_ns < winner.time_ns);

		merge->tree[node] = winner;
		winner.cpu ^= (winner.cpu ^ rival.cpu) & rival_wins;
		winner.time_ns = MIN(winner.time_ns, rival.time_ns);
	}
	merge->tree[node] = winner;
}

void merge_add(struct merge *merge, size_t cpu, struct batch *batch)
{
	struct cpu_queue *queue = &merge->queues[cpu];

	merge->bytes += batch->size;
	if (queue->first) {
		queue->last = queue->last->next = batch;
		return;
	}
	queue->first = queue->last = batch;
	replay(merge, cpu);
}

const struct event_header *merge_first(const struct merge *merge, size_t *size)
{
	const struct cpu_queue *queue = &merge->queues[merge->tree[1].cpu];

	if (merge->tree[1].time_ns == NO_EVENT)
		return NULL;
	*size = batch_word(queue->first, queue->at);
	return batch_event(queue->first, queue->at);
}

void merge_pop(struct merge *merge)
{
	size_t cpu = merge->tree[1].cpu;
	struct cpu_queue *queue = &merge->queues[cpu];

	queue->at = batch_skip(queue->first, queue->at);
	replay(merge, cpu);
}

void merge_visit(const struct merge *merge, event_visitor visit, void *context)
{
	for (size_t cpu = 0; cpu < merge->cpu_count; cpu++) {
		const struct cpu_queue *queue = &merge->queues[cpu];

		for (const struct batch *batch = queue->first; batch; batch = batch->next)
			batch_visit(batch, batch == queue->first ? queue->at : 0, visit, context);
	}
}

size_t merge_bytes(const struct merge *merge)
{
	return merge->bytes;
}
