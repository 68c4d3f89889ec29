#include "pipeline/bell.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/error.h"
#include "base/io.h"
#include "base/thread.h"

#include <bpf/libbpf.h>
#include <poll.h>

struct bell {
	int (*heard)(void *context);
	void *context;
	struct ring_buffer *ring;
	int wakeup;
	pthread_t thread;
	_Atomic bool is_ending;
};

static int ignore_record(UNUSED void *context, UNUSED void *data, UNUSED size_t size)
{
	return 0;
}

static void *listen_to(void *context)
{
	struct bell *bell = context;
	struct pollfd sources[] = { { .fd = ring_buffer__epoll_fd(bell->ring), .events = POLLIN },
				    { .fd = bell->wakeup, .events = POLLIN } };

	thread_raise_priority();
	while (!bell->is_ending) {
		poll(sources, ARRAY_SIZE(sources), bell->heard(bell->context));
		wakeup_clear(bell->wakeup);
		ring_buffer__consume(bell->ring);
	}
	return NULL;
}

static void release(struct bell *bell)
{
	ring_buffer__free(bell->ring);
	closep(&bell->wakeup);
	free(bell);
}

int bell_listen(const char *thread_name, int ring_fd, int (*heard)(void *context), void *context,
		struct bell **out)
{
	struct bell *bell = xmalloc(sizeof(*bell));
	int r;

	*bell = (struct bell){ .heard = heard, .context = context, .wakeup = wakeup_new() };
	bell->ring = ring_buffer__new(ring_fd, ignore_record, NULL, NULL);
	r = bell->ring ? MIN(bell->wakeup, 0) : negative_errno(errno);
	r = r ?: thread_start(&bell->thread, thread_name, listen_to, bell);
	if (r < 0)
		release(bell);
	else
		*out = bell;
	return r;
}

void bell_ring(struct bell *bell)
{
	wakeup_signal(bell->wakeup);
}

void bell_free(struct bell *bell)
{
	if (!bell)
		return;
	bell->is_ending = true;
	bell_ring(bell);
	pthread_join(bell->thread, NULL);
	release(bell);
}
