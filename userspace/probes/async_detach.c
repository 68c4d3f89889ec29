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

struct closers {
	pthread_mutex_t lock;
	pthread_cond_t progressed;
	VEC(struct piece) queue;
	struct idmap busy; /* the tids that are closing a piece */
	size_t threads;
	size_t events;	/* queued or closing */
	bool abandoned; /* to the last thread */
};

struct closers *closers_new(void)
{
	struct closers *closers = xcalloc(1, sizeof(*closers));

	*closers = (struct closers){ .lock = PTHREAD_MUTEX_INITIALIZER,
				     .progressed = PTHREAD_COND_INITIALIZER };
	return closers;
}

/* Lets go of the lock, and of the closers too if nobody is left to use them. */
static void unlock_or_destroy(struct closers *closers)
{
	bool unused = closers->abandoned && !closers->threads;

	pthread_mutex_unlock(&closers->lock);
	if (!unused)
		return;
	vec_free(&closers->queue);
	idmap_clear(&closers->busy);
	free(closers);
}

/* With the lock held, which it lets go meanwhile. */
static void close_one(struct closers *closers)
{
	struct piece piece = closers->queue.items[--closers->queue.count];
	bool is_event = piece.event;

	idmap_set(&closers->busy, gettid(), true);
	pthread_mutex_unlock(&closers->lock);
	if (is_event)
		uprobe_event_close(piece.event);
	closep(&piece.link_fd);
	pthread_mutex_lock(&closers->lock);
	idmap_remove(&closers->busy, gettid());
	closers->events -= is_event;
	pthread_cond_broadcast(&closers->progressed);
}

static void *run(void *argument)
{
	struct closers *closers = argument;

	/* Until a set is closed, its probes go on slowing the target. */
	thread_raise_priority();
	pthread_mutex_lock(&closers->lock);
	while (closers->queue.count)
		close_one(closers);
	closers->threads--;
	unlock_or_destroy(closers);
	return NULL;
}

static void add_thread(struct closers *closers)
{
	pthread_t thread;

	if (thread_start(&thread, "unprobe", run, closers) == 0) {
		pthread_detach(thread);
		closers->threads++;
	} else if (!closers->threads) {
		close_one(closers);
	}
}

void closers_add(struct closers *closers, struct piece piece)
{
	LOCK_SCOPE(&closers->lock);

	vec_push(&closers->queue, piece);
	closers->events += piece.event != NULL;
	if (closers->threads < MAX_THREADS)
		add_thread(closers);
}

bool closers_backed_up(struct closers *closers)
{
	LOCK_SCOPE(&closers->lock);

	return closers->threads > MAX_THREADS / 2;
}

/* Where the thread sleeps is the only sign that the kernel has got that far. */
static bool all_await_grace(const struct closers *closers)
{
	idmap_foreach(entry, &closers->busy) {
		AUTO_FREE char *path = xasprintf("/proc/self/task/%d/wchan", (int)entry->key);
		AUTO_FREE char *place = NULL;

		if (read_file_at(AT_FDCWD, path, 256, &place, NULL) < 0 ||
		    !strstr(place, "synchronize_srcu"))
			return false;
	}
	return true;
}

void closers_wait(struct closers *closers, uint64_t patience_ns)
{
	uint64_t deadline = clock_now() + patience_ns;
	LOCK_SCOPE(&closers->lock);

	while (closers->queue.count || closers->busy.count) {
		struct timespec next = clock_timespec(clock_read(CLOCK_REALTIME) + POLL_NS);

		if (clock_now() >= deadline && closers->busy.count == closers->threads &&
		    all_await_grace(closers)) {
			if (!closers->queue.count)
				return;
			add_thread(closers);
		}
		pthread_cond_timedwait(&closers->progressed, &closers->lock, &next);
	}
}

void closers_free(struct closers *closers)
{
	closers_wait(closers, LAST_PATIENCE_NS);
	pthread_mutex_lock(&closers->lock);
	while (closers->events)
		pthread_cond_wait(&closers->progressed, &closers->lock);
	closers->abandoned = true;
	unlock_or_destroy(closers);
}
