#include "modes/calls/budget_alarm.h"

#include "base/alloc.h"
#include "base/io.h"
#include "base/thread.h"

#include <bpf/libbpf.h>
#include <poll.h>

struct budget_alarm {
	const struct mode_host *host;
	struct ring_buffer *ring;
	int stop;
	pthread_t thread;
};

static int ring(void *context, void *record UNUSED, size_t size UNUSED)
{
	mode_wake(((struct budget_alarm *)context)->host);
	return 0;
}

static void *listen_for_alarm(void *argument)
{
	struct budget_alarm *alarm = argument;
	struct pollfd fds[] = { { .fd = alarm->stop, .events = POLLIN },
				{ .fd = ring_buffer__epoll_fd(alarm->ring), .events = POLLIN } };

	thread_raise_priority();
	while ((poll(fds, ARRAY_SIZE(fds), -1) >= 0 || errno == EINTR) && !fds[0].revents)
		ring_buffer__consume(alarm->ring);
	return NULL;
}

static void alarm_free(struct budget_alarm *alarm)
{
	if (!alarm)
		return;
	ring_buffer__free(alarm->ring);
	closep(&alarm->stop);
	free(alarm);
}
DEFINE_CLEANUP(struct budget_alarm *, alarm_free)

int budget_alarm_start(const struct mode_host *host, int ring_fd, struct budget_alarm **out,
		       struct error *error)
{
	CLEANUP(alarm_freep) struct budget_alarm *alarm = xmalloc(sizeof(*alarm));
	int r;

	*alarm = (struct budget_alarm){ .host = host, .stop = wakeup_new() };
	if (alarm->stop >= 0)
		alarm->ring = ring_buffer__new(ring_fd, ring, alarm, NULL);
	r = alarm->ring ? thread_start(&alarm->thread, "tracectl-alarm", listen_for_alarm, alarm)
			: -errno;
	if (r < 0)
		return error_set(error, r, "cannot watch what the probes cost: %m");
	*out = TAKE(alarm);
	return 0;
}

void budget_alarm_stop(struct budget_alarm *alarm)
{
	if (!alarm)
		return;
	wakeup_signal(alarm->stop);
	pthread_join(alarm->thread, NULL);
	alarm_free(alarm);
}
