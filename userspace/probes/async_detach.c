#include "probes/async_detach.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/idmap.h"
#include "base/io.h"
#include "base/thread.h"
#include "base/work_queue.h"

#include <fcntl.h>

/* All that wait together share their grace periods. */
#define MAX_THREADS 128
#define POLL_NS (3 * NS_PER_MS)
#define RECOUNT_NS (100 * NS_PER_MS)
#define LAST_PATIENCE_NS NS_PER_SEC

struct async_detach {
	struct work_queue *queue;
	pthread_mutex_t lock;
	pthread_cond_t progressed;
	struct idmap busy; /* the tids that are closing a piece */
	size_t max_threads;
	uint64_t recount_ns;
	size_t pieces, events; /* queued or closing */
	bool abandoned;	       /* to the last piece */
};

struct closing {
	struct async_detach *detach;
	struct piece piece;
};

struct async_detach *async_detach_new(void)
{
	struct async_detach *detach = xcalloc(1, sizeof(*detach));

	/* The threads are prompt: until a set is closed, its probes go on slowing the target. */
	*detach =
		(struct async_detach){ .queue = work_queue_new("unprobe", MAX_THREADS, WORK_PROMPT),
				       .lock = PTHREAD_MUTEX_INITIALIZER,
				       .progressed = PTHREAD_COND_INITIALIZER,
				       .max_threads = MAX_THREADS };
	return detach;
}

/* Lets go of the lock, and frees all if nobody is left to use it. */
static void unlock_or_destroy(struct async_detach *detach)
{
	bool unused = detach->abandoned && !detach->pieces;

	pthread_mutex_unlock(&detach->lock);
	if (!unused)
		return;
	idmap_clear(&detach->busy);
	free(detach);
}

static void close_piece(void *context)
{
	AUTO_FREE struct closing *closing = context;
	struct async_detach *detach = closing->detach;
	bool is_event = closing->piece.event;

	pthread_mutex_lock(&detach->lock);
	idmap_set(&detach->busy, gettid(), true);
	pthread_mutex_unlock(&detach->lock);
	if (is_event)
		uprobe_event_close(closing->piece.event);
	closep(&closing->piece.link_fd);
	pthread_mutex_lock(&detach->lock);
	idmap_remove(&detach->busy, gettid());
	detach->pieces--;
	detach->events -= is_event;
	pthread_cond_broadcast(&detach->progressed);
	unlock_or_destroy(detach);
}

/* Where the thread sleeps is the only sign that the kernel has got that far. */
static bool awaits_grace(pid_t tid)
{
	AUTO_FREE char *path = xasprintf("/proc/self/task/%d/wchan", tid);
	AUTO_FREE char *place = NULL;

	return read_file_at(AT_FDCWD, path, 256, &place, NULL) >= 0 &&
	       strstr(place, "synchronize_srcu");
}

static bool all_await_grace(const struct async_detach *detach)
{
	idmap_foreach(entry, &detach->busy)
		if (!awaits_grace((pid_t)entry->key))
			return false;
	return true;
}

/*
 * One long call under a return probe holds up every grace period, and so thread after thread. A
 * piece that waited behind those would keep its probes in for as long, so they do not count.
 */
static void replace_held_threads(struct async_detach *detach)
{
	size_t wanted = MAX_THREADS;

	if (detach->pieces <= detach->max_threads || clock_now() < detach->recount_ns)
		return;
	idmap_foreach(entry, &detach->busy)
		wanted += awaits_grace((pid_t)entry->key);
	detach->recount_ns = clock_now() + RECOUNT_NS;
	for (; detach->max_threads < wanted; detach->max_threads++)
		work_queue_resize(detach->queue, 1);
}

void async_detach_add(struct async_detach *detach, struct piece piece)
{
	struct closing *closing = xmemdup(&(struct closing){ detach, piece }, sizeof(*closing));

	pthread_mutex_lock(&detach->lock);
	detach->pieces++;
	detach->events += piece.event != NULL;
	replace_held_threads(detach);
	pthread_mutex_unlock(&detach->lock);
	if (work_queue_add(detach->queue, close_piece, closing) < 0)
		close_piece(closing);
}

bool async_detach_backed_up(struct async_detach *detach)
{
	LOCK_SCOPE(&detach->lock);

	return detach->pieces > MAX_THREADS / 2;
}

void async_detach_wait(struct async_detach *detach, uint64_t patience_ns)
{
	uint64_t deadline = clock_now() + patience_ns;
	LOCK_SCOPE(&detach->lock);

	while (detach->pieces) {
		if (clock_now() >= deadline &&
		    detach->busy.count == MIN(detach->pieces, detach->max_threads) &&
		    all_await_grace(detach)) {
			if (detach->busy.count == detach->pieces)
				return;
			detach->max_threads++;
			work_queue_resize(detach->queue, 1);
		}
		thread_wait_until(&detach->progressed, &detach->lock, clock_now() + POLL_NS);
	}
}

void async_detach_free(struct async_detach *detach)
{
	async_detach_wait(detach, LAST_PATIENCE_NS);
	work_queue_free(detach->queue);
	pthread_mutex_lock(&detach->lock);
	while (detach->events)
		pthread_cond_wait(&detach->progressed, &detach->lock);
	detach->abandoned = true;
	unlock_or_destroy(detach);
}
