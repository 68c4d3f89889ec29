#include "base/work_queue.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/thread.h"

#include <stdlib.h>
#include <sys/queue.h>

#define LINGER_NS (1500 * NS_PER_MS) /* so that work which comes once a second finds its thread */

struct work {
	STAILQ_ENTRY(work) link;
	void (*run)(void *context);
	void *context;
};

struct work_queue {
	const char *name;
	unsigned int flags;

	pthread_mutex_t lock;
	pthread_cond_t has_work, is_empty;
	STAILQ_HEAD(, work) waiting;
	size_t unfinished; /* waiting or running */
	size_t threads, max_threads;
	bool closed;
};

struct work_queue *work_queue_new(const char *name, size_t max_threads, unsigned int flags)
{
	struct work_queue *queue = xmalloc(sizeof(*queue));

	*queue = (struct work_queue){ .name = name,
				      .flags = flags,
				      .lock = PTHREAD_MUTEX_INITIALIZER,
				      .has_work = PTHREAD_COND_INITIALIZER,
				      .is_empty = PTHREAD_COND_INITIALIZER,
				      .waiting = STAILQ_HEAD_INITIALIZER(queue->waiting),
				      .max_threads = max_threads };
	return queue;
}

static void unlock_and_free_if_unused(struct work_queue *queue)
{
	bool unused = queue->closed && !queue->threads;

	pthread_mutex_unlock(&queue->lock);
	if (unused)
		free(queue);
}

/* With the lock held. NULL when the thread should end. */
static struct work *next_work(struct work_queue *queue)
{
	uint64_t deadline_ns = clock_now() + LINGER_NS;
	struct work *work;

	while (STAILQ_EMPTY(&queue->waiting) && !queue->closed &&
	       thread_wait_until(&queue->has_work, &queue->lock, deadline_ns))
		continue;
	work = STAILQ_FIRST(&queue->waiting);
	if (work)
		STAILQ_REMOVE_HEAD(&queue->waiting, link);
	return work;
}

static void *serve(void *context)
{
	struct work_queue *queue = context;

	if (queue->flags & WORK_PROMPT)
		thread_raise_priority();
	else
		thread_reset_priority();
	pthread_mutex_lock(&queue->lock);
	for (struct work *work; (work = next_work(queue)); free(work)) {
		pthread_mutex_unlock(&queue->lock);
		work->run(work->context);
		pthread_mutex_lock(&queue->lock);
		if (!--queue->unfinished)
			pthread_cond_broadcast(&queue->is_empty);
	}
	queue->threads--;
	unlock_and_free_if_unused(queue);
	return NULL;
}

/* With the lock held. */
static int start_thread_if_needed(struct work_queue *queue, size_t work_count)
{
	pthread_t thread;
	int r;

	if (queue->threads >= MIN(work_count, queue->max_threads))
		return 0;
	r = (queue->flags & WORK_DEEP ? thread_start : thread_start_shallow)(&thread, queue->name,
									     serve, queue);
	if (r < 0)
		return queue->threads ? 0 : r;
	pthread_detach(thread);
	queue->threads++;
	return 0;
}

int work_queue_add(struct work_queue *queue, void (*run)(void *context), void *context)
{
	LOCK_SCOPE(&queue->lock);
	int r = start_thread_if_needed(queue, queue->unfinished + 1);
	struct work *work;

	if (r < 0)
		return r;
	work = xmalloc(sizeof(*work));
	*work = (struct work){ .run = run, .context = context };
	STAILQ_INSERT_TAIL(&queue->waiting, work, link);
	queue->unfinished++;
	pthread_cond_signal(&queue->has_work);
	return 0;
}

void work_queue_wait(struct work_queue *queue)
{
	LOCK_SCOPE(&queue->lock);

	while (queue->unfinished)
		pthread_cond_wait(&queue->is_empty, &queue->lock);
}

void work_queue_resize(struct work_queue *queue, int change)
{
	LOCK_SCOPE(&queue->lock);

	queue->max_threads += change;
	start_thread_if_needed(queue, queue->unfinished);
}

void work_queue_free(struct work_queue *queue)
{
	if (!queue)
		return;
	pthread_mutex_lock(&queue->lock);
	queue->closed = true;
	pthread_cond_broadcast(&queue->has_work);
	unlock_and_free_if_unused(queue);
}
