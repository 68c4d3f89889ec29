/*
 * trace_speed FILE COUNT: writes that many call records through the default queue, as a capture
 * would, and reads them back. Prints the figures as JSON.
 */
#include "base/clock.h"
#include "base/hash.h"
#include "base/macros.h"
#include "trace/reader.h"
#include "trace/writer.h"

#include <err.h>
#include <fcntl.h>
#include <inttypes.h>
#include <semaphore.h>

#define EVENTS_PER_TICK 4096

struct names {
	uint64_t generation;
	uint32_t threads[4], functions[256];
};

static void define_names(struct trace_writer *writer, struct names *names)
{
	uint32_t process = trace_define_process(writer, &(struct trace_process){ .name = "bench" });

	names->generation = trace_writer_generation(writer);
	for (uint32_t i = 0; i < ARRAY_SIZE(names->threads); i++)
		names->threads[i] =
			trace_define_thread(writer, &(struct trace_thread){ process, i, "bench" });
	for (uint32_t i = 0; i < ARRAY_SIZE(names->functions); i++)
		names->functions[i] =
			trace_define_function(writer, &(struct trace_function){ .offset = i });
}

/* Every field is noise, which is the worst case for the compressor. */
static void write_call(struct trace_writer *writer, const struct names *names, uint64_t index,
		       uint64_t *time_ns)
{
	uint64_t noise = hash_u64(hash_u64(index));
	struct trace_event event = {
		.kind = TRACE_CALL,
		.thread = names->threads[noise % ARRAY_SIZE(names->threads)],
		.time_ns = *time_ns += 100 + (noise >> 8) % 200,
		.call.function = names->functions[(noise >> 16) % ARRAY_SIZE(names->functions)],
		.call.depth = (noise >> 24) % 8,
		.call.duration_ns = 600 + (noise >> 32) % 2000,
		.call.self_ns = 300 + (noise >> 48) % 300,
	};

	trace_write(writer, &event, TRACE_QUEUED);
}

static void finished(void *semaphore, int result, const struct error *error)
{
	if (result < 0)
		errx(1, "%s", error->text);
	sem_post(semaphore);
}

static void write_trace(const char *path, uint64_t count)
{
	const struct flush_options flush = { .interval_ns = NS_PER_SEC,
					     .buffer_size = 16384,
					     .buffer_max = 100 };
	CLEANUP(trace_writer_freep) struct trace_writer *writer = NULL;
	int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
	struct names names = { 0 };
	struct error error;
	uint64_t time_ns = 0;
	sem_t done;

	if (fd < 0)
		err(1, "%s", path);
	if (trace_writer_new(fd, &(struct trace_header){ .modes = MODE_BIT(MODE_CALLS) }, &flush,
			     &writer, &error) < 0)
		errx(1, "%s", error.text);
	for (uint64_t i = 0; i < count; i++) {
		if (i % EVENTS_PER_TICK == 0) {
			if (trace_writer_tick(writer, time_ns, &error) < 0)
				errx(1, "%s", error.text);
			while (trace_writer_congested(writer))
				usleep(1000);
			if (names.generation != trace_writer_generation(writer))
				define_names(writer, &names);
		}
		write_call(writer, &names, i, &time_ns);
	}
	sem_init(&done, 0, 0);
	trace_writer_finish(writer, time_ns,
			    (struct trace_done){ .call = finished, .context = &done });
	sem_wait(&done);
}

static uint64_t read_trace(const char *path, uint64_t count)
{
	CLEANUP(trace_reader_freep) struct trace_reader *reader = NULL;
	struct trace_event event;
	struct error error;
	int r = trace_reader_open(&path, 1, NULL, &reader, &error);

	while (r >= 0 && (r = trace_reader_next(reader, &event, &error)) > 0)
		;
	if (r < 0)
		errx(1, "%s", error.text);
	if (trace_reader_summary(reader)->counts.recorded != count)
		errx(1, "records were lost");
	return trace_reader_summary(reader)->bytes_total;
}

int main(int argc, char **argv)
{
	uint64_t count, start, encoding, writing, written, bytes;

	if (argc != 3)
		errx(2, "usage: trace_speed FILE COUNT");
	count = strtoull(argv[2], NULL, 10);
	start = clock_now();
	write_trace(argv[1], count);
	written = clock_now();
	encoding = clock_read(CLOCK_THREAD_CPUTIME_ID);
	writing = clock_read(CLOCK_PROCESS_CPUTIME_ID);
	bytes = read_trace(argv[1], count);
	printf("{\"write_ns\": %" PRIu64 ", \"encode_cpu_ns\": %" PRIu64
	       ", \"compress_cpu_ns\": %" PRIu64 ", \"read_cpu_ns\": %" PRIu64
	       ", \"bytes\": %" PRIu64 "}\n",
	       written - start, encoding, writing - encoding,
	       clock_read(CLOCK_PROCESS_CPUTIME_ID) - writing, bytes);
	return 0;
}
