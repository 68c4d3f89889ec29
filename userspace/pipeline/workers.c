#include "pipeline/workers.h"

#include "base/alloc.h"
#include "base/io.h"
#include "base/thread.h"
#include "base/work_queue.h"

#include <stdatomic.h>
#include <sys/queue.h>

/* A wake-up costs as much as a small batch does, and the sequencer needs all of a collection. */
#define BATCHES_PER_WAKEUP 128
/* A batch holds only a few shipped stacks, too few to take a lock and find their process for. */
#define BATCHES_PER_TURN 16

enum task_state {
	TASK_WITH_WORKER,
	TASK_PUT_ASIDE,
	TASK_DONE,
};

struct batch_task {
	STAILQ_ENTRY(batch_task) link, waiting_link;
	struct work_item item; /* no worker changes its batch */
	_Atomic enum task_state state;

	uint64_t loads_ended; /* when it was last begun */
	size_t copied;	      /* of the batch, to the result */
	VEC(uint8_t) result;  /* a struct batch; empty until the first stack */
};

struct workers {
	struct workers_config config;
	struct work_queue *queue;
	STAILQ_HEAD(, batch_task) tasks;
	size_t bytes;
	_Atomic size_t begun, ended;

	pthread_mutex_t lock;
	STAILQ_HEAD(, batch_task) waiting;
	size_t at_work;
	VEC(struct resolver *) idle_resolvers;
};

struct workers *workers_new(const struct workers_config *config)
{
	struct workers *workers = xmalloc(sizeof(*workers));

	*workers = (struct workers){ .config = *config,
				     .queue = work_queue_new("tracectl-stack", config->count, 0),
				     .tasks = STAILQ_HEAD_INITIALIZER(workers->tasks),
				     .waiting = STAILQ_HEAD_INITIALIZER(workers->waiting),
				     .lock = PTHREAD_MUTEX_INITIALIZER };
	return workers;
}

void workers_stop(struct workers *workers)
{
	work_queue_wait(workers->queue);
}

void workers_free(struct workers *workers)
{
	struct work_item item;

	work_queue_free(workers->queue);
	for (struct batch_task *task; (task = STAILQ_FIRST(&workers->tasks));) {
		task->state = TASK_DONE;
		if (workers_take(workers, &item))
			free(item.batch);
	}
	vec_foreach(resolver, &workers->idle_resolvers)
		resolver_free(*resolver);
	vec_free(&workers->idle_resolvers);
	free(workers);
}

static void append(struct batch_task *task, const void *data, size_t size)
{
	vec_reserve(&task->result, task->result.count + size);
	memcpy(task->result.items + task->result.count, data, size);
	task->result.count += size;
}

/* Copies the records before the one at `at`, and then that one with its stack replaced. */
static void append_resolved(struct batch_task *task, size_t at, size_t head_size,
			    const struct resolved_stack *stack)
{
	const struct batch *batch = task->item.batch;
	size_t stack_size = sizeof(*stack) + stack->word_count * sizeof(*stack->words);
	uint32_t record_header[2] = { head_size + stack_size };

	if (!task->result.count)
		append(task, &(struct batch){ 0 }, sizeof(*batch));
	append(task, batch->data + task->copied, at - task->copied);
	append(task, record_header, sizeof(record_header));
	append(task, batch_event(batch, at), head_size);
	append(task, stack, stack_size);
	task->copied = batch_skip(batch, at);
}

static enum task_state resolve(const struct workers_config *config, struct batch_task *task,
			       struct resolver *resolver)
{
	const struct batch *batch = task->item.batch;

	for (size_t at = task->copied; (at = batch_seek_event(batch, at)) < batch->size;
	     at = batch_skip(batch, at)) {
		const struct event_header *event = batch_event(batch, at);
		size_t size = batch_word(batch, at),
		       offset = config->stack_offset(config->context, event);
		const struct resolved_stack *stack;

		if (offset >= size)
			continue;
		stack = resolver_run(resolver, event->time_ns,
				     (const void *)((const char *)event + offset), size - offset);
		if (!stack)
			return TASK_PUT_ASIDE;
		append_resolved(task, at, offset, stack);
	}
	if (task->result.count)
		append(task, batch->data + task->copied, batch->size - task->copied);
	return TASK_DONE;
}

/* With the lock held, which it lets go meanwhile. */
static void take_turn(struct workers *workers, struct resolver *resolver)
{
	struct batch_task *tasks[BATCHES_PER_TURN];
	enum task_state states[BATCHES_PER_TURN];
	size_t count = 0, ended;

	while (count < BATCHES_PER_TURN && (tasks[count] = STAILQ_FIRST(&workers->waiting))) {
		STAILQ_REMOVE_HEAD(&workers->waiting, waiting_link);
		tasks[count++]->loads_ended = *workers->config.loads_ended;
	}
	pthread_mutex_unlock(&workers->lock);
	for (size_t i = 0; i < count; i++)
		states[i] = resolve(&workers->config, tasks[i], resolver);
	resolver_rest(resolver);
	for (size_t i = 0; i < count; i++)
		tasks[i]->state = states[i];
	ended = atomic_fetch_add(&workers->ended, count) + count;
	if (ended == workers->begun || ended % BATCHES_PER_WAKEUP < count)
		wakeup_signal(workers->config.wakeup);
	pthread_mutex_lock(&workers->lock);
}

static void work(void *context)
{
	struct workers *workers = context;
	LOCK_SCOPE(&workers->lock);
	struct resolver *resolver =
		workers->idle_resolvers.count
			? workers->idle_resolvers.items[--workers->idle_resolvers.count]
			: resolver_new(&workers->config.sources);

	while (!STAILQ_EMPTY(&workers->waiting))
		take_turn(workers, resolver);
	vec_push(&workers->idle_resolvers, resolver);
	workers->at_work--;
}

static void begin(struct workers *workers, struct batch_task *task)
{
	bool needs_worker;

	task->state = TASK_WITH_WORKER;
	pthread_mutex_lock(&workers->lock);
	STAILQ_INSERT_TAIL(&workers->waiting, task, waiting_link);
	needs_worker = workers->at_work < workers->config.count &&
		       workers->at_work * BATCHES_PER_TURN <= workers->begun - workers->ended;
	workers->begun++;
	workers->at_work += needs_worker;
	pthread_mutex_unlock(&workers->lock);
	if (needs_worker && work_queue_add(workers->queue, work, workers) < 0)
		work(workers);
}

void workers_add(struct workers *workers, struct work_item item)
{
	struct batch_task *task = xmalloc(sizeof(*task));

	*task = (struct batch_task){ .item = item, .state = TASK_DONE };
	STAILQ_INSERT_TAIL(&workers->tasks, task, link);
	workers->bytes += item.batch ? item.batch->size : 0;
	if (item.batch && workers->config.stack_offset)
		begin(workers, task);
}

void workers_retry(struct workers *workers)
{
	struct batch_task *task;

	STAILQ_FOREACH(task, &workers->tasks, link)
		if (task->state == TASK_PUT_ASIDE &&
		    task->loads_ended != *workers->config.loads_ended)
			begin(workers, task);
}

bool workers_take(struct workers *workers, struct work_item *item)
{
	struct batch_task *task = STAILQ_FIRST(&workers->tasks);

	if (!task || task->state != TASK_DONE)
		return false;
	STAILQ_REMOVE_HEAD(&workers->tasks, link);
	*item = task->item;
	workers->bytes -= item->batch ? item->batch->size : 0;
	if (task->result.count) {
		free(item->batch);
		item->batch = xreallocarray(task->result.items, task->result.count, 1);
		item->batch->size = task->result.count - sizeof(*item->batch);
	}
	free(task);
	return true;
}

size_t workers_bytes(const struct workers *workers)
{
	return workers->bytes;
}

void workers_visit(const struct workers *workers, event_visitor visit, void *context)
{
	const struct batch_task *task;

	STAILQ_FOREACH(task, &workers->tasks, link)
		if (task->item.batch)
			batch_visit(task->item.batch, 0, visit, context);
}
