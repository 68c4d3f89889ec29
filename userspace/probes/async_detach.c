#include "probes/async_detach.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/idmap.h"
#include "base/io.h"
#include "base/thread.h"
#include "base/vec.h"

#include <fcntl.h>

/* All that wait together share their grace periods. */
#define MAX_THREADS 128
#define POLL_NS (3 * NS_PER_MS)
#define LAST_PATIENCE_NS NS_PER_SEC

struct async_detach {
	pthread_mutex_t lock;
	pthread_cond_t progressed;
	VEC(struct piece) queue;
	struct idmap busy; /* the tids that are closing a piece */
	size_t threads;
	size_t events;	/* queued or closing */
	bool abandoned; /* to the last thread */
};

struct async_detach *async_detach_new(void)
{
	struct async_detach *detach = xcalloc(1, sizeof(*detach));

	*detach = (struct async_detach){ .lock = PTHREAD_MUTEX_INITIALIZER,
					 .progressed = PTHREAD_COND_INITIALIZER };
	return detach;
}

/* Lets go of the lock, and of the detach too if nobody is left to use them. */
static void unlock_or_destroy(struct async_detach *detach)
{
	bool unused = detach->abandoned && !detach->threads;

	pthread_mutex_unlock(&detach->lock);
	if (!unused)
		return;
	vec_free(&detach->queue);
	idmap_clear(&detach->busy);
	free(detach);
}

/* With the lock held, which it lets go meanwhile. */
static void close_one(struct async_detach *detach)
{
	struct piece piece = detach->queue.items[--detach->queue.count];
	bool is_event = piece.event;

	idmap_set(&detach->busy, gettid(), true);
	pthread_mutex_unlock(&detach->lock);
	if (is_event)
		uprobe_event_close(piece.event);
	closep(&piece.link_fd);
	pthread_mutex_lock(&detach->lock);
	idmap_remove(&detach->busy, gettid());
	detach->events -= is_event;
	pthread_cond_broadcast(&detach->progressed);
}

static void *run(void *argument)
{
	struct async_detach *detach = argument;

	/* Until a set is closed, its probes go on slowing the target. */
	thread_raise_priority();
	pthread_mutex_lock(&detach->lock);
	while (detach->queue.count)
		close_one(detach);
	detach->threads--;
	unlock_or_destroy(detach);
	return NULL;
}

static void add_thread(struct async_detach *detach)
{
	pthread_t thread;

	if (thread_start(&thread, "unprobe", run, detach) == 0) {
		pthread_detach(thread);
		detach->threads++;
	} else if (!detach->threads) {
		close_one(detach);
	}
}

void async_detach_add(struct async_detach *detach, struct piece piece)
{
	LOCK_SCOPE(&detach->lock);

	vec_push(&detach->queue, piece);
	detach->events += piece.event != NULL;
	if (detach->threads < MAX_THREADS)
		add_thread(detach);
}

bool async_detach_backed_up(struct async_detach *detach)
{
	LOCK_SCOPE(&detach->lock);

	return detach->threads > MAX_THREADS / 2;
}

/* Where the thread sleeps is the only sign that the kernel has got that far. */
static bool all_await_grace(const struct async_detach *detach)
{
	idmap_foreach(entry, &detach->busy) {
		AUTO_FREE char *path = xasprintf("/proc/self/task/%d/wchan", (int)entry->key);
		AUTO_FREE char *place = NULL;

		if (read_file_at(AT_FDCWD, path, 256, &place, NULL) < 0 ||
		    !strstr(place, "synchronize_srcu"))
			return false;
	}
	return true;
}

void async_detach_wait(struct async_detach *detach, uint64_t patience_ns)
{
	uint64_t deadline = clock_now() + patience_ns;
	LOCK_SCOPE(&detach->lock);

	while (detach->queue.count || detach->busy.count) {
		struct timespec next = clock_timespec(clock_read(CLOCK_REALTIME) + POLL_NS);

		if (clock_now() >= deadline && detach->busy.count == detach->threads &&
		    all_await_grace(detach)) {
			if (!detach->queue.count)
				return;
			add_thread(detach);
		}
		pthread_cond_timedwait(&detach->progressed, &detach->lock, &next);
	}
}

void async_detach_free(struct async_detach *detach)
{
	async_detach_wait(detach, LAST_PATIENCE_NS);
	pthread_mutex_lock(&detach->lock);
	while (detach->events)
		pthread_cond_wait(&detach->progressed, &detach->lock);
	detach->abandoned = true;
	unlock_or_destroy(detach);
}
