/*
 * push_containers URL PROTOCOL: makes the last minute's trace of a host whose 500 containers keep
 * 64 CPUs busy, and pushes it as the daemon does. Prints the samples, and the seconds that the push
 * took.
 */
#include "base/alloc.h"
#include "base/clock.h"
#include "base/hash.h"
#include "base/io.h"
#include "daemon/push/push.h"
#include "trace/writer.h"

#include <fcntl.h>
#include <poll.h>

#define TRACE_NAME "containers.trace"
#define CONTAINERS 500
#define FUNCTIONS 400 /* that a container is seen in */
#define STACKS 200
#define DEPTH 24
#define FREQUENCY 99
#define SAMPLES (64 * FREQUENCY * 60 / CONTAINERS) /* of a container */
#define START_NS NS_PER_SEC
#define DURATION_NS (60 * NS_PER_SEC)

static uint64_t scatter(uint64_t number)
{
	return hash_u64(hash_u64(number + 1));
}

static uint32_t define_container(struct trace_writer *writer, uint32_t index)
{
	AUTO_FREE char *id = xasprintf("%064x", index), *name = xasprintf("service-%u", index);
	AUTO_FREE char *image = xasprintf("registry.example.org/%s:1.0", name);
	const struct trace_process process = { .pid = 100 + index,
					       .name = "server",
					       .container_id = id,
					       .container_name = name,
					       .image = image };
	const struct trace_thread thread = { trace_define_process(writer, &process), process.pid,
					     "worker" };

	return trace_define_thread(writer, &thread);
}

/* No two containers have a function in common. */
static uint32_t define_frame(struct trace_writer *writer, uint32_t container, uint32_t index)
{
	AUTO_FREE char *name =
		xasprintf("service%u::Handler::step_%u(Request const&)", container, index);
	const struct trace_object object = { .path = "/usr/bin/server" };
	const struct trace_function function = { name,
						 .object = trace_define_object(writer, &object),
						 .offset = index << 8 };
	const struct trace_frame frame = { trace_define_function(writer, &function),
					   .offset = index << 8 };

	return trace_define_frame(writer, &frame);
}

static void sample_container(struct trace_writer *writer, uint32_t container)
{
	struct trace_event event = { .kind = TRACE_SAMPLE,
				     .thread = define_container(writer, container),
				     .time_ns = START_NS + container * DURATION_NS / CONTAINERS };
	uint32_t frames[FUNCTIONS], stacks[STACKS], path[DEPTH];

	for (uint32_t i = 0; i < FUNCTIONS; i++)
		frames[i] = define_frame(writer, container, i);
	for (uint32_t i = 0; i < STACKS; i++) {
		/* Neighbouring stacks share their outer frames. */
		for (uint32_t depth = 0; depth < DEPTH; depth++)
			path[depth] =
				frames[scatter((i >> (DEPTH - 1 - depth) / 2) * DEPTH + depth) %
				       FUNCTIONS];
		stacks[i] = trace_define_stack(writer, path, DEPTH, TRACE_WHOLE);
	}
	for (uint32_t i = 0; i < SAMPLES; i++) {
		event.sample.stack = stacks[i % STACKS];
		trace_write(writer, &event, TRACE_QUEUED);
	}
	trace_writer_tick(writer, event.time_ns, NULL);
	while (trace_writer_congested(writer))
		usleep(1000);
}

static void finished(void *wakeup, UNUSED int result, UNUSED const struct error *error)
{
	wakeup_signal(*(int *)wakeup);
}

static int write_trace(void)
{
	const struct flush_options flush = { .interval_ns = NS_PER_SEC,
					     .buffer_size = 16384,
					     .buffer_max = 100 };
	const struct trace_header header = { .modes = MODE_BIT(MODE_SAMPLING),
					     .name = "host",
					     .host = "bench",
					     .start_ns = START_NS,
					     .wall_ns = clock_read(CLOCK_REALTIME) - DURATION_NS,
					     .sample_period_ns = NS_PER_SEC / FREQUENCY };
	struct trace_writer *writer;
	int wakeup = wakeup_new();
	int r = trace_writer_new(creat(TRACE_NAME, 0600), &header, &flush, &writer, NULL);

	if (r < 0)
		return r;
	for (uint32_t container = 0; container < CONTAINERS; container++)
		sample_container(writer, container);
	trace_writer_finish(writer, START_NS + DURATION_NS,
			    (struct trace_done){ .call = finished, .context = &wakeup });
	poll(&(struct pollfd){ wakeup, POLLIN, 0 }, 1, -1);
	trace_writer_free(writer);
	return 0;
}

int main(int argc, char **argv)
{
	struct push_stats stats;
	struct push *push;
	uint64_t start_ns;

	if (argc != 3 || write_trace() < 0 ||
	    push_new(&(struct push_settings){ .url = argv[1], .protocol = argv[2] }, AT_FDCWD, NULL,
		     &push, NULL) < 0)
		return EXIT_FAILURE;
	start_ns = clock_now();
	push_submit(push, AT_FDCWD, TRACE_NAME);
	do {
		usleep(1000);
		stats = push_get_stats(push);
	} while (stats.sent < CONTAINERS && !stats.retried && !stats.rejected && !stats.dropped);
	printf("%d %f\n", CONTAINERS * SAMPLES, (double)(clock_now() - start_ns) / NS_PER_SEC);
	push_free(push);
	return stats.sent == CONTAINERS ? EXIT_SUCCESS : EXIT_FAILURE;
}
