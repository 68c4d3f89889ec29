#include "analysis/gpu/dispatches.h"

#include "analysis/identity.h"
#include "base/alloc.h"
#include "base/vec.h"

#include <inttypes.h>
#include <stdio.h>

/* Threads that share a queue may launch out of order, by this many packets at most. */
#define MAX_DISORDER 4096

struct queue {
	VEC(struct gpu_dispatch) open; /* from `first`, by packet */
	size_t first;
	uint64_t free_ns; /* all packets up to the last ordered one had ended by then */
	const char *device;
};

static uint32_t pid_of(const struct trace_reader *reader, uint32_t thread)
{
	return process_of(reader, thread)->pid;
}

static uint64_t key_of(const struct gpu_dispatcher *dispatcher, uint32_t thread, uint64_t queue)
{
	return trace_gpu_key(pid_of(dispatcher->reader, thread), queue);
}

static void emit(struct gpu_dispatcher *dispatcher, const struct queue *queue,
		 struct gpu_dispatch *dispatch, uint64_t last_ns)
{
	dispatch->device = queue->device ?: "";
	dispatch->last_ns = MAX(last_ns, dispatch->launch_ns);
	dispatcher->sink.dispatch(dispatcher->sink.context, dispatch);
	dispatcher->open--;
}

static void give_up(struct gpu_dispatcher *dispatcher, struct queue *queue, uint64_t end_ns)
{
	for (size_t i = queue->first; i < queue->open.count; i++)
		emit(dispatcher, queue, &queue->open.items[i], end_ns);
	queue->first = queue->open.count = 0;
}

static void on_launch(struct gpu_dispatcher *dispatcher, const struct trace_event *event)
{
	const struct trace_gpu_dispatch *launch = &event->gpu_dispatch;
	struct gpu_dispatch added = { *launch, event->thread, .launch_ns = MAX(event->time_ns, 1) };
	uint64_t key = key_of(dispatcher, event->thread, launch->queue);
	struct queue *queue = idmap_get_pointer(&dispatcher->queues, key);
	size_t at;

	if (!queue) {
		queue = xcalloc(1, sizeof(*queue));
		vec_reserve(&queue->open, 1); /* so that the items have an address */
		idmap_set_pointer(&dispatcher->queues, key, queue);
	}
	at = queue->open.count;
	while (at > queue->first && queue->open.count - at <= MAX_DISORDER &&
	       queue->open.items[at - 1].launch.packet >= launch->packet)
		at--;
	if (launch->flags & TRACE_GPU_AGAIN) {
		if (at < queue->open.count &&
		    queue->open.items[at].launch.packet == launch->packet) {
			queue->open.items[at].thread = event->thread;
			queue->open.items[at].launch.stack = launch->stack;
		}
		return;
	}
	/* A queue never goes back, so this is another under the same name, as after an exec. */
	if (queue->open.count - at > MAX_DISORDER ||
	    (at < queue->open.count && queue->open.items[at].launch.packet == launch->packet)) {
		give_up(dispatcher, queue, event->time_ns);
		at = 0;
	}
	vec_push(&queue->open, added);
	memmove(queue->open.items + at + 1, queue->open.items + at,
		(queue->open.count - 1 - at) * sizeof(added));
	queue->open.items[at] = added;
	dispatcher->open++;
}

/* Of the open dispatches before the one at `end`. */
static void close_batch(struct gpu_dispatcher *dispatcher, struct queue *queue, size_t end,
			uint64_t end_ns)
{
	struct gpu_dispatch *first = queue->open.items + queue->first;
	struct gpu_batch batch = { first, end - queue->first, UINT64_MAX, end_ns };

	if (!batch.count)
		return;
	for (size_t i = 0; i < batch.count; i++)
		batch.start_ns = MIN(batch.start_ns, first[i].launch_ns);
	if (first->launch.flags & TRACE_GPU_ORDERED)
		batch.start_ns = MAX(batch.start_ns, queue->free_ns);
	batch.end_ns = MAX(batch.end_ns, batch.start_ns);
	for (size_t i = 0; i < batch.count; i++) {
		first[i].is_in_batch = true;
		emit(dispatcher, queue, &first[i], batch.end_ns);
	}
	dispatcher->sink.batch(dispatcher->sink.context, &batch);
	queue->first = end;
}

static size_t find_packet(const struct queue *queue, uint64_t packet)
{
	size_t low = queue->first, high = queue->open.count;

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (queue->open.items[middle].launch.packet < packet)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

static void on_completion(struct gpu_dispatcher *dispatcher, const struct trace_event *event)
{
	const struct trace_gpu_completion *stamps = &event->gpu_completion;
	struct queue *queue = idmap_get_pointer(&dispatcher->queues,
						key_of(dispatcher, event->thread, stamps->queue));
	uint64_t duration_ns = MIN(stamps->duration_ns, event->time_ns);
	struct gpu_dispatch *own;
	size_t at;

	if (!queue)
		return;
	queue->device = stamps->device;
	at = find_packet(queue, stamps->packet);
	if (stamps->flags & TRACE_GPU_ORDERED) {
		/* It is not documented whether a barrier's start comes after what it waits for. */
		close_batch(dispatcher, queue, at,
			    event->time_ns - (stamps->flags & TRACE_GPU_BARRIER ? 0 : duration_ns));
		queue->free_ns = event->time_ns;
	}
	own = at < queue->open.count ? &queue->open.items[at] : NULL;
	if (own && own->launch.packet == stamps->packet && !(stamps->flags & TRACE_GPU_BARRIER) &&
	    at - queue->first <= MAX_DISORDER) {
		own->start_ns = MAX(event->time_ns - duration_ns, own->launch_ns);
		own->end_ns = MAX(own->start_ns + duration_ns, own->start_ns);
		emit(dispatcher, queue, own, own->end_ns);
		memmove(queue->open.items + queue->first + 1, queue->open.items + queue->first,
			(at - queue->first) * sizeof(*own));
		queue->first++;
	}
	if (queue->first > queue->open.count / 2) {
		vec_drop_first(&queue->open, queue->first);
		queue->first = 0;
	}
}

void gpu_dispatcher_add(struct gpu_dispatcher *dispatcher, const struct trace_event *event)
{
	if (event->kind == TRACE_GPU_COMPLETION)
		on_completion(dispatcher, event);
	if (event->kind != TRACE_GPU_DISPATCH)
		return;
	if (dispatcher->open + dispatcher->queues.count >= GPU_MAX_OPEN_DISPATCHES)
		gpu_dispatcher_finish(dispatcher, event->time_ns);
	on_launch(dispatcher, event);
}

void gpu_dispatcher_finish(struct gpu_dispatcher *dispatcher, uint64_t end_ns)
{
	idmap_foreach(entry, &dispatcher->queues)
		give_up(dispatcher, entry->pointer, end_ns);
	gpu_dispatcher_clear(dispatcher);
}

void gpu_dispatcher_clear(struct gpu_dispatcher *dispatcher)
{
	idmap_foreach(entry, &dispatcher->queues) {
		free(((struct queue *)entry->pointer)->open.items);
		free(entry->pointer);
	}
	idmap_clear(&dispatcher->queues);
	dispatcher->open = 0;
}

struct gpu_queue_name gpu_queue_name(const struct trace_reader *reader,
				     const struct gpu_dispatch *dispatch)
{
	struct gpu_queue_name name;

	snprintf(name.text, sizeof(name.text), "queue %u:%" PRIu64,
		 pid_of(reader, dispatch->thread), dispatch->launch.queue);
	return name;
}
