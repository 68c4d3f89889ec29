#include "modes/gpu/rocm/kfd_events.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/io.h"
#include "base/thread.h"
#include "modes/gpu/rocm/kfd_abi.h"
#include "modes/gpu/rocm/kfd_messages.h"

#include <poll.h>

/* Of the driver's buffer, in old kernels and new. It drops what does not fit, and says nothing. */
#define SMALL_BUFFER 1024
#define LARGE_BUFFER 8192

struct kfd_events {
	const struct mode_host *host;
	const struct kfd *kfd;
	pthread_t thread;
	bool is_started, has_warned;
	size_t buffer_size;
	struct kfd_messages messages;
	size_t count;
	struct pollfd sources[1 + KFD_MAX_GPUS]; /* the first says to stop */
};

struct posted {
	const struct mode_host *host;
	VEC(struct kfd_happening) happenings;
};

static void write_happenings(void *context)
{
	AUTO_FREE struct posted *posted = context;
	const struct mode_host *host = posted->host;

	vec_foreach(happening, &posted->happenings) {
		struct trace_event event = { .kind = TRACE_GPU,
					     .time_ns = happening->time_ns,
					     .gpu = happening->gpu };
		bool is_fault =
			event.gpu.what == TRACE_GPU_FAULT || event.gpu.what == TRACE_GPU_RESET;

		if (happening->tid)
			event.thread =
				pipeline_thread(host->pipeline, happening->tid, event.time_ns);
		/* Where a stranger's memory lies is not the client's to know. */
		if (!event.thread && event.gpu.what == TRACE_GPU_PAGE_FAULT)
			event.gpu.value = 0;
		trace_write(host->writer, &event, TRACE_QUEUED);
		if (is_fault && host->options->trigger.gpu_fault)
			host->trigger(host->context, event.gpu.what == TRACE_GPU_RESET
							     ? "a GPU reset"
							     : "a GPU fault");
	}
	vec_free(&posted->happenings);
}

static void read_source(struct kfd_events *events, size_t gpu)
{
	struct pollfd *source = &events->sources[1 + gpu];
	struct posted posted = { .host = events->host };
	char text[LARGE_BUFFER + 1], *rest = text;
	ssize_t size = read(source->fd, text, LARGE_BUFFER);
	struct kfd_happening happening;

	if (size <= 0) {
		if (!size || errno != EAGAIN)
			closep(&source->fd);
		return;
	}
	if (size > SMALL_BUFFER)
		events->buffer_size = LARGE_BUFFER;
	if ((size_t)size + KFD_MAX_LINE > events->buffer_size && !events->has_warned) {
		notify(events->host->notifier, "KFD's buffer has been full, so the trace may lack "
					       "some page faults, migrations and evictions");
		events->has_warned = true;
	}
	text[size] = '\0';
	while (rest && *rest) {
		if (!kfd_messages_add(&events->messages, gpu, strsep(&rest, "\n"), clock_now(),
				      &happening))
			continue;
		happening.gpu.device = events->kfd->gpus[gpu].name;
		vec_push(&posted.happenings, happening);
	}
	if (posted.happenings.count)
		mode_post(events->host, write_happenings, xmemdup(&posted, sizeof(posted)));
}

static void *run(void *context)
{
	struct kfd_events *events = context;

	thread_raise_priority();
	while (!events->sources[0].revents && poll(events->sources, events->count, -1) > 0) {
		events->messages.boot_to_ours_ns =
			clock_now() - (clock_read(CLOCK_BOOTTIME) - clock_offsets.boottime_ns);
		for (size_t i = 1; i < events->count; i++)
			if (events->sources[i].revents)
				read_source(events, i - 1);
	}
	return NULL;
}

static int subscribe(struct kfd_events *events, uint32_t gpu_id, uint64_t mask)
{
	struct kfd_events_request request = { .gpu_id = gpu_id };

	if (ioctl(events->kfd->fd, KFD_OPEN_EVENTS, &request) < 0)
		return -errno;
	events->sources[events->count++] = (struct pollfd){ .fd = request.fd, .events = POLLIN };
	return write_all(request.fd, &mask, sizeof(mask));
}

int kfd_events_start(const struct mode_host *host, const struct kfd *kfd, bool with_vm_faults,
		     struct kfd_events **out, struct error *error)
{
	uint64_t mask = KFD_EVENT_BIT(KFD_OF_ALL_PROCESSES);
	struct kfd_events *events = xcalloc(1, sizeof(*events));
	int result;

	for (int kind = KFD_RESET_START; kind <= KFD_EVICTION_END; kind++)
		mask |= KFD_EVENT_BIT(kind);
	if (with_vm_faults)
		mask |= KFD_EVENT_BIT(KFD_VM_FAULT);
	events->host = host;
	events->kfd = kfd;
	events->buffer_size = SMALL_BUFFER;
	events->sources[events->count++] = (struct pollfd){ .fd = wakeup_new(), .events = POLLIN };
	result = MIN(events->sources[0].fd, 0);
	for (size_t i = 0; i < kfd->count && result == 0; i++)
		result = subscribe(events, kfd->gpus[i].id, mask);
	result = result ?: thread_start_shallow(&events->thread, "tracectl-kfd", run, events);
	events->is_started = result == 0;
	if (result < 0) {
		kfd_events_stop(events);
		return error_set(error, result, "cannot follow the events of " KFD_DEVICE ": %m");
	}
	*out = events;
	return 0;
}

void kfd_events_stop(struct kfd_events *events)
{
	if (!events)
		return;
	if (events->is_started) {
		wakeup_signal(events->sources[0].fd);
		pthread_join(events->thread, NULL);
	}
	for (size_t i = 0; i < events->count; i++)
		closep(&events->sources[i].fd);
	kfd_messages_clear(&events->messages);
	free(events);
}
