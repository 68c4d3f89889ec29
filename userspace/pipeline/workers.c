#include "pipeline/workers.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/io.h"
#include "base/thread.h"

#include <stdatomic.h>
#include <sys/epoll.h>

struct inbox {
	pthread_mutex_t lock; /* also makes one reader of the ring */
	struct batch *first, *last;
};

struct worker {
	struct workers *all;
	pthread_t thread;
	int epoll_fd;
	bool running;
};

struct workers {
	struct ring *rings;
	struct inbox *inboxes;
	size_t cpu_count;
	struct worker *threads;
	size_t thread_count;
	int wakeup, stop_fd;
	size_t backlog_max;
	_Atomic size_t inbox_bytes, merge_bytes;
};

/* Takes at most one ring's worth, so that a busy CPU cannot keep a worker from the others. */
static bool drain(struct workers *workers, size_t cpu)
{
	struct inbox *inbox = &workers->inboxes[cpu];
	struct ring *ring = &workers->rings[cpu];
	uint64_t produced = __atomic_load_n(ring->produced, __ATOMIC_ACQUIRE);

	while (*ring->consumed < produced) {
		struct batch *batch;

		if (workers->inbox_bytes + workers->merge_bytes > workers->backlog_max)
			return false;
		batch = ring_take(ring);
		if (!batch)
			break;
		workers->inbox_bytes += batch->size;
		*(inbox->last ? &inbox->last->next : &inbox->first) = batch;
		inbox->last = batch;
	}
	return true;
}

static void *work(void *context)
{
	struct worker *worker = context;
	struct workers *workers = worker->all;
	struct epoll_event ready[32];

	thread_raise_priority();
	for (;;) {
		int count = epoll_wait(worker->epoll_fd, ready, ARRAY_SIZE(ready), -1);

		for (int i = 0; i < count; i++) {
			size_t cpu = ready[i].data.u64;

			if (cpu == workers->cpu_count)
				return NULL;
			LOCK_SCOPE(&workers->inboxes[cpu].lock);
			drain(workers, cpu);
		}
		wakeup_signal(workers->wakeup);
	}
}

/*
 * By edge: a ring counts as readable with one record in it, and we want only the kernel's wake-ups.
 */
static int watch(int epoll_fd, int fd, size_t cpu)
{
	struct epoll_event wanted = { .events = EPOLLIN | EPOLLET, .data.u64 = cpu };

	return epoll_ctl(epoll_fd, EPOLL_CTL_ADD, fd, &wanted) < 0 ? negative_errno(errno) : 0;
}

static int start_worker(struct workers *workers, size_t index, const int *ring_fds)
{
	struct worker *worker = &workers->threads[index];
	size_t first = index * workers->cpu_count / workers->thread_count;
	size_t end = (index + 1) * workers->cpu_count / workers->thread_count;
	int r;

	worker->all = workers;
	worker->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
	if (worker->epoll_fd < 0)
		return negative_errno(errno);
	r = watch(worker->epoll_fd, workers->stop_fd, workers->cpu_count);
	for (size_t cpu = first; r == 0 && cpu < end; cpu++)
		r = watch(worker->epoll_fd, ring_fds[cpu], cpu);
	if (r == 0)
		r = thread_start(&worker->thread, "tracectl-drain", work, worker);
	worker->running = r == 0;
	return r;
}

int workers_new(struct ring *rings, const int *ring_fds, size_t cpu_count, size_t worker_count,
		size_t backlog_max, int wakeup, struct workers **out, struct error *error)
{
	struct workers *workers = xcalloc(1, sizeof(*workers));
	int r;

	workers->rings = rings;
	workers->cpu_count = cpu_count;
	workers->wakeup = wakeup;
	workers->backlog_max = backlog_max;
	workers->inboxes = xcalloc(cpu_count, sizeof(*workers->inboxes));
	for (size_t cpu = 0; cpu < cpu_count; cpu++)
		pthread_mutex_init(&workers->inboxes[cpu].lock, NULL);
	workers->thread_count = MIN(worker_count, cpu_count);
	workers->threads = xcalloc(workers->thread_count, sizeof(*workers->threads));
	r = workers->stop_fd = wakeup_new();
	for (size_t i = 0; r >= 0 && i < workers->thread_count; i++)
		r = start_worker(workers, i, ring_fds);
	if (r < 0) {
		workers_free(workers);
		return error_set(error, r, "cannot start the workers: %m; try fewer --workers");
	}
	*out = workers;
	return 0;
}

void workers_free(struct workers *workers)
{
	if (!workers)
		return;
	if (workers->stop_fd >= 0)
		wakeup_signal(workers->stop_fd);
	for (size_t i = 0; i < workers->thread_count && workers->threads[i].all; i++) {
		if (workers->threads[i].running)
			pthread_join(workers->threads[i].thread, NULL);
		closep(&workers->threads[i].epoll_fd);
	}
	for (size_t cpu = 0; cpu < workers->cpu_count; cpu++) {
		batches_free(workers->inboxes[cpu].first);
		pthread_mutex_destroy(&workers->inboxes[cpu].lock);
	}
	closep(&workers->stop_fd);
	free(workers->inboxes);
	free(workers->threads);
	free(workers);
}

bool workers_collect(struct workers *workers, struct merge *merge)
{
	bool emptied = true;

	for (size_t cpu = 0; cpu < workers->cpu_count; cpu++) {
		struct inbox *inbox = &workers->inboxes[cpu];

		LOCK_SCOPE(&inbox->lock);
		workers->merge_bytes = merge_bytes(merge);
		emptied &= drain(workers, cpu);
		while (inbox->first) {
			struct batch *batch = inbox->first;

			inbox->first = TAKE(batch->next);
			workers->inbox_bytes -= batch->size;
			merge_add(merge, cpu, batch);
		}
		inbox->last = NULL;
	}
	workers->merge_bytes = merge_bytes(merge);
	return emptied;
}

/* The batch can be read without the lock: only workers_collect()'s caller ever frees one. */
static const struct batch *newest_batch(struct workers *workers, size_t cpu)
{
	LOCK_SCOPE(&workers->inboxes[cpu].lock);

	drain(workers, cpu);
	return workers->inboxes[cpu].last;
}

void workers_visit_newest(struct workers *workers, event_visitor visit, void *context)
{
	for (size_t cpu = 0; cpu < workers->cpu_count; cpu++) {
		const struct batch *batch = newest_batch(workers, cpu);

		if (batch)
			batch_visit(batch, 0, visit, context);
	}
}
