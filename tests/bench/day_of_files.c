/*
 * day_of_files FROM TO SAMPLES: those minutes of a busy host's capture in the current folder, in
 * files of a minute with that many samples each. Half of the stacks in a file are seen nowhere
 * else, as is usual where frames have exact offsets, and short processes come and go.
 */
#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/hash.h"
#include "trace/rotated_name.h"
#include "trace/writer.h"

#include <fcntl.h>
#include <semaphore.h>

#define CONTAINERS 100
#define THREADS 8	    /* in a container */
#define SHORT_PROCESSES 100 /* in a file */
#define PROGRAMS 20
#define FUNCTIONS 250 /* in a program */
#define PLACES 4      /* in a function */
#define PATHS 64      /* through the outer frames of a program */
#define DEPTH 24
#define INNER_DEPTH 6
#define MINUTE_NS (60 * NS_PER_SEC)
#define START_NS NS_PER_SEC
#define MIDNIGHT_NS (UINT64_C(1738281600) * NS_PER_SEC)

struct generator {
	struct trace_writer *writer;
	uint64_t generation;
	uint32_t threads[CONTAINERS][THREADS], frames[PROGRAMS][FUNCTIONS * PLACES];
};

static uint64_t scatter(uint64_t number)
{
	return hash_u64(hash_u64(number + 1));
}

static uint32_t define_thread(struct trace_writer *writer, uint32_t container, uint32_t pid,
			      uint32_t tid)
{
	AUTO_FREE char *id = xasprintf("%064x", container);
	AUTO_FREE char *name = xasprintf("service-%u", container);
	struct trace_process process = {
		.pid = pid, .name = "server", .container_id = id, .container_name = name
	};

	return trace_define_thread(
		writer,
		&(struct trace_thread){ trace_define_process(writer, &process), tid, "worker" });
}

static uint32_t define_frame(struct trace_writer *writer, uint32_t program, uint32_t place)
{
	AUTO_FREE char *path = xasprintf("/usr/bin/server%u", program);
	AUTO_FREE char *name =
		xasprintf("server%u::Handler::step_%u(Request const&)", program, place / PLACES);
	struct trace_function function = { .name = name,
					   .object = trace_define_object(
						   writer, &(struct trace_object){ .path = path }),
					   .offset = place / PLACES << 8 };

	return trace_define_frame(
		writer, &(struct trace_frame){ .function = trace_define_function(writer, &function),
					       .offset = function.offset + place % PLACES });
}

static uint32_t make_stack(struct generator *generator, uint32_t program, uint64_t number)
{
	uint64_t path = scatter(number) % PATHS;
	uint32_t frames[DEPTH];

	for (uint32_t depth = 0; depth < DEPTH; depth++) {
		uint64_t seed = depth >= DEPTH - INNER_DEPTH && number % 2
					? PATHS + number
					: path >> (DEPTH - 1 - depth) / 4;
		uint32_t place = scatter(seed * DEPTH + depth) % (FUNCTIONS * PLACES);
		uint32_t *frame = &generator->frames[program][place];

		frames[depth] = *frame = *frame ?: define_frame(generator->writer, program, place);
	}
	return trace_define_stack(generator->writer, frames, DEPTH, TRACE_WHOLE);
}

/* `short_pid` is that of a process that lives for this one sample, or 0. */
static void write_sample(struct generator *generator, uint64_t number, uint64_t time_ns,
			 uint32_t short_pid)
{
	struct trace_writer *writer = generator->writer;
	uint32_t container = scatter(~number) % CONTAINERS, index = number % THREADS;
	uint32_t *thread = &generator->threads[container][index], pid = 1000 + container * THREADS;
	struct trace_event event = { .kind = TRACE_SAMPLE, .time_ns = time_ns };

	if (generator->generation != trace_writer_generation(writer))
		*generator = (struct generator){ .writer = writer,
						 .generation = trace_writer_generation(writer) };
	if (short_pid)
		event.thread = define_thread(writer, container, short_pid, short_pid);
	else
		event.thread = *thread =
			*thread ?: define_thread(writer, container, pid, pid + index);
	event.sample =
		(struct trace_sample){ .stack = make_stack(generator, container % PROGRAMS, number),
				       .cpu = number % 16 };
	trace_write(writer, &event, TRACE_QUEUED);
}

static void finished(void *context, int result, const struct error *error UNUSED)
{
	if (result < 0)
		_exit(EXIT_FAILURE);
	sem_post(context);
}

static int write_file(uint64_t minute, uint64_t samples)
{
	const struct flush_options flush = { .interval_ns = NS_PER_SEC,
					     .buffer_size = 16384,
					     .buffer_max = 100 };
	const struct trace_header header = { .modes = MODE_BIT(MODE_SAMPLING),
					     .name = "host",
					     .host = "node-1",
					     .start_ns = START_NS + minute * MINUTE_NS,
					     .wall_ns = MIDNIGHT_NS + minute * MINUTE_NS,
					     .sample_period_ns = NS_PER_SEC / 19 };
	AUTO_FREE char *name = rotated_name("host.trace", header.wall_ns);
	AUTO_FREE struct generator *generator = xcalloc(1, sizeof(*generator));
	uint64_t spacing = MAX(samples / SHORT_PROCESSES, 1);
	sem_t done;

	if (trace_writer_new(creat(name, 0600), &header, &flush, &generator->writer, NULL) < 0)
		return -EIO;
	for (uint64_t i = 0; i < samples; i++) {
		uint64_t number = minute * samples + i;
		uint64_t time_ns =
			header.start_ns + (i + 1) * MINUTE_NS / samples - scatter(number) % 50000;

		write_sample(generator, number, time_ns,
			     i % spacing ? 0 : 10000 + number / spacing);
		if (i % 16 == 0)
			trace_writer_tick(generator->writer, time_ns, NULL);
	}
	sem_init(&done, 0, 0);
	trace_writer_finish(generator->writer, header.start_ns + MINUTE_NS,
			    (struct trace_done){ .call = finished, .context = &done });
	sem_wait(&done);
	trace_writer_free(generator->writer);
	return 0;
}

int main(int argc, char **argv)
{
	if (argc != 4)
		return EXIT_FAILURE;
	for (uint64_t minute = strtoull(argv[1], NULL, 10); minute < strtoull(argv[2], NULL, 10);
	     minute++)
		if (write_file(minute, strtoull(argv[3], NULL, 10)) < 0)
			return EXIT_FAILURE;
	return EXIT_SUCCESS;
}
