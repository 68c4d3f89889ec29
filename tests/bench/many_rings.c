/*
 * many_rings CPUS COUNT: takes that many records from synthetic rings through the merge and the
 * writer, as a capture's thread does. Prints the thread's CPU time in nanoseconds, less that of
 * filling the rings.
 */
#include "base/clock.h"
#include "base/hash.h"
#include "pipeline/merge.h"
#include "tests/unit/fake_ring.h"
#include "trace/writer.h"

#include <err.h>
#include <fcntl.h>
#include <inttypes.h>

#define RING_SIZE (64 << 10)
#define EVENTS_PER_CPU_AND_ROUND 1000

struct record {
	struct event_header header;
	uint64_t duration_ns, self_ns;
};

static void fill(struct ring *rings, size_t cpus, uint64_t *sequence)
{
	for (size_t i = 0; i < cpus * EVENTS_PER_CPU_AND_ROUND; i++) {
		uint64_t noise = hash_u64(hash_u64(++*sequence));
		struct record record = { .header = { .time_ns = *sequence * 200,
						     .cpu = noise % cpus },
					 .duration_ns = 600 + (noise >> 32) % 2000,
					 .self_ns = 300 + (noise >> 48) % 300 };

		if (!fake_ring_put(&rings[record.header.cpu], &record, sizeof(record), 0))
			errx(1, "a ring is full");
	}
}

static void decode(struct merge *merge, struct trace_writer *writer)
{
	const struct record *record;
	struct error error;
	size_t size;

	for (size_t i = 0; (record = (const void *)merge_first(merge, &size)); i++) {
		struct trace_event event = { .kind = TRACE_CALL,
					     .time_ns = record->header.time_ns,
					     .call.duration_ns = record->duration_ns,
					     .call.self_ns = record->self_ns };

		trace_write(writer, &event, TRACE_QUEUED);
		merge_pop(merge);
		if (i % 512 == 0 && trace_writer_tick(writer, event.time_ns, &error) < 0)
			errx(1, "%s", error.text);
		while (i % 512 == 0 && trace_writer_congested(writer))
			usleep(1000);
	}
}

int main(int argc, char **argv)
{
	const struct flush_options flush = { .interval_ns = NS_PER_SEC,
					     .buffer_size = 16384,
					     .buffer_max = 100 };
	CLEANUP(trace_writer_freep) struct trace_writer *writer = NULL;
	uint64_t sequence = 0, spent = 0;
	struct merge *merge;
	struct error error;
	struct ring *rings;
	size_t cpus;

	cpus = argc == 3 ? strtoul(argv[1], NULL, 10) : 0;
	if (!cpus)
		errx(2, "usage: many_rings CPUS COUNT");
	if (trace_writer_new(open("/dev/null", O_WRONLY | O_CLOEXEC),
			     &(struct trace_header){ .modes = MODE_BIT(MODE_CALLS) }, &flush,
			     &writer, &error) < 0)
		errx(1, "%s", error.text);
	merge = merge_new(cpus);
	rings = xcalloc(cpus, sizeof(*rings));
	for (size_t cpu = 0; cpu < cpus; cpu++)
		rings[cpu] = fake_ring_new(RING_SIZE);

	while (sequence < strtoull(argv[2], NULL, 10)) {
		struct batch *batch;

		fill(rings, cpus, &sequence);
		spent -= clock_read(CLOCK_THREAD_CPUTIME_ID);
		for (size_t cpu = 0; cpu < cpus; cpu++)
			while ((batch = ring_take(&rings[cpu])))
				merge_add(merge, cpu, batch);
		decode(merge, writer);
		spent += clock_read(CLOCK_THREAD_CPUTIME_ID);
	}
	printf("%" PRIu64 "\n", spent);
	return 0;
}
