#include "pipeline/drainers.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/io.h"
#include "base/thread.h"

#include <stdatomic.h>
#include <sys/epoll.h>

struct inbox {
	pthread_mutex_t lock; /* also makes one reader of the ring */
	struct batch *first, *last;
	uint64_t taken_ns; /* what is still in the ring is later than this */
};

struct drainer {
	struct drainers *all;
	pthread_t thread;
	int epoll_fd;
	bool running;
};

struct drainers {
	struct drainers_config config;
	struct inbox *inboxes;
	struct drainer *threads;
	int stop_fd;
	_Atomic size_t inbox_bytes;
};

/* Takes at most one ring's worth, so that a busy CPU cannot keep a drainer from the others. */
static bool drain(struct drainers *drainers, size_t index, uint64_t needed_ns)
{
	struct inbox *inbox = &drainers->inboxes[index];
	struct ring *ring = &drainers->config.rings[index];
	uint64_t produced;

	if (!ring->size)
		return true;
	produced = __atomic_load_n(ring->produced, __ATOMIC_ACQUIRE);
	while (*ring->consumed < produced) {
		struct batch *batch;
		size_t at;

		if (inbox->taken_ns >= needed_ns &&
		    drainers->inbox_bytes + *drainers->config.backlog >
			    drainers->config.backlog_max)
			return false;
		batch = ring_take(ring);
		if (!batch)
			break;
		at = batch_seek_event(batch, 0);
		if (at < batch->size)
			inbox->taken_ns = batch_event(batch, at)->time_ns;
		drainers->inbox_bytes += batch->size;
		*(inbox->last ? &inbox->last->next : &inbox->first) = batch;
		inbox->last = batch;
	}
	return true;
}

static void relieve(struct drainers *drainers, size_t index)
{
	const struct drainers_config *config = &drainers->config;
	struct inbox *inbox = &drainers->inboxes[index];
	LOCK_SCOPE(&inbox->lock);
	const struct batch *older = inbox->last;

	drain(drainers, index, 0);
	if (index == config->ring_count - 1)
		config->crowded(config->context, drainers, older ? older->next : inbox->first);
}

static void *work(void *context)
{
	struct drainer *drainer = context;
	struct drainers *drainers = drainer->all;
	struct epoll_event ready[32];

	thread_raise_priority();
	for (;;) {
		int count = epoll_wait(drainer->epoll_fd, ready, ARRAY_SIZE(ready), -1);

		for (int i = 0; i < count; i++) {
			size_t index = ready[i].data.u64;

			if (index == drainers->config.ring_count)
				return NULL;
			relieve(drainers, index);
		}
		drainers->config.drained(drainers->config.context);
	}
}

/*
 * By edge: a ring counts as readable with one record in it, and we want only the kernel's wake-ups.
 */
static int watch(int epoll_fd, int fd, size_t index)
{
	struct epoll_event wanted = { .events = EPOLLIN | EPOLLET, .data.u64 = index };

	return epoll_ctl(epoll_fd, EPOLL_CTL_ADD, fd, &wanted) < 0 ? negative_errno(errno) : 0;
}

/* Neighbouring CPUs have the same. */
static struct drainer *drainer_of(const struct drainers *drainers, size_t index)
{
	size_t cpu_count = drainers->config.ring_count - 1;

	return &drainers->threads[index % cpu_count * drainers->config.thread_count / cpu_count];
}

static int start_drainer(struct drainers *drainers, struct drainer *drainer)
{
	int r;

	drainer->all = drainers;
	drainer->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
	if (drainer->epoll_fd < 0)
		return negative_errno(errno);
	r = watch(drainer->epoll_fd, drainers->stop_fd, drainers->config.ring_count);
	for (size_t index = 0; r == 0 && index < drainers->config.ring_count; index++)
		if (drainers->config.rings[index].size && drainer_of(drainers, index) == drainer)
			r = watch(drainer->epoll_fd, drainers->config.ring_fds[index], index);
	if (r == 0)
		r = thread_start_shallow(&drainer->thread, "tracectl-drain", work, drainer);
	drainer->running = r == 0;
	return r;
}

int drainers_new(const struct drainers_config *config, struct drainers **out, struct error *error)
{
	struct drainers *drainers = xcalloc(1, sizeof(*drainers));
	int r;

	drainers->config = *config;
	drainers->config.thread_count = MIN(config->thread_count, config->ring_count - 1);
	drainers->inboxes = xcalloc(config->ring_count, sizeof(*drainers->inboxes));
	for (size_t index = 0; index < config->ring_count; index++)
		pthread_mutex_init(&drainers->inboxes[index].lock, NULL);
	drainers->threads = xcalloc(drainers->config.thread_count, sizeof(*drainers->threads));
	r = drainers->stop_fd = wakeup_new();
	for (size_t i = 0; r >= 0 && i < drainers->config.thread_count; i++)
		r = start_drainer(drainers, &drainers->threads[i]);
	if (r < 0) {
		drainers_free(drainers);
		return error_set(
			error, r,
			"cannot start the threads that drain the rings: %m; try fewer --workers");
	}
	*out = drainers;
	return 0;
}

int drainers_add_ring(struct drainers *drainers, size_t index, struct ring ring,
		      struct error *error)
{
	LOCK_SCOPE(&drainers->inboxes[index].lock);
	int r = watch(drainer_of(drainers, index)->epoll_fd, drainers->config.ring_fds[index],
		      index);

	drainers->config.rings[index] = ring;
	return r < 0 ? error_set(error, r, "cannot watch another ring: %m") : 0;
}

void drainers_stop(struct drainers *drainers)
{
	if (drainers->stop_fd >= 0)
		wakeup_signal(drainers->stop_fd);
	for (size_t i = 0; i < drainers->config.thread_count; i++) {
		if (drainers->threads[i].running)
			pthread_join(drainers->threads[i].thread, NULL);
		drainers->threads[i].running = false;
	}
}

void drainers_free(struct drainers *drainers)
{
	if (!drainers)
		return;
	drainers_stop(drainers);
	for (size_t i = 0; i < drainers->config.thread_count && drainers->threads[i].all; i++)
		closep(&drainers->threads[i].epoll_fd);
	for (size_t index = 0; index < drainers->config.ring_count; index++) {
		batches_free(drainers->inboxes[index].first);
		pthread_mutex_destroy(&drainers->inboxes[index].lock);
	}
	closep(&drainers->stop_fd);
	free(drainers->inboxes);
	free(drainers->threads);
	free(drainers);
}

bool drainers_collect(struct drainers *drainers, uint64_t needed_ns, drained_list *out)
{
	bool emptied = true;
	size_t taken = 0;

	for (size_t index = 0; index < drainers->config.ring_count; index++) {
		struct inbox *inbox = &drainers->inboxes[index];

		LOCK_SCOPE(&inbox->lock);
		emptied &= drain(drainers, index, needed_ns);
		while (out && inbox->first) {
			struct batch *batch = inbox->first;

			inbox->first = TAKE(batch->next);
			inbox->last = inbox->first ? inbox->last : NULL;
			taken += batch->size;
			vec_push(out, { index, batch });
		}
	}
	drainers->inbox_bytes -= taken;
	return emptied;
}
