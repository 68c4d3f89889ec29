/*
 * many_events sampling|trace COUNT FILE: a trace of that many events, of a busy server's variety.
 * many_events stacks COUNT FILE: that many samples, each with a stack of its own.
 */
#include "base/alloc.h"
#include "base/hash.h"
#include "base/io.h"
#include "base/text.h"
#include "trace/writer.h"

#include <fcntl.h>
#include <poll.h>

#define THREADS 8
#define FUNCTIONS 2000
#define STACKS 5000
#define DEPTH 24
#define CALL_DEPTH 4
#define OWN_DEPTH 30
#define OWN_FUNCTIONS 64
#define STEP_NS 10000
#define START_NS 1000000000

struct generator {
	struct trace_writer *writer;
	uint64_t generation;
	uint32_t threads[THREADS], functions[FUNCTIONS], frames[FUNCTIONS], stacks[STACKS];
	bool has_own_stacks;
	int finished, result;
};

static uint64_t scatter(uint64_t number)
{
	return hash_u64(hash_u64(number + 1));
}

static void define_all(struct generator *generator)
{
	struct trace_writer *writer = generator->writer;
	struct trace_object object = { .path = "/usr/bin/server" };
	struct trace_process process = { .pid = 100, .name = "server" };
	uint32_t frames[DEPTH];

	for (uint32_t i = 0; i < THREADS; i++) {
		struct trace_thread thread = { trace_define_process(writer, &process), 100 + i,
					       "worker" };

		generator->threads[i] = trace_define_thread(writer, &thread);
	}
	for (uint32_t i = 0; i < FUNCTIONS; i++) {
		AUTO_FREE char *name = xasprintf("server::Handler::step_%u(Request const&)", i);
		struct trace_function function = { name,
						   .object = trace_define_object(writer, &object),
						   .offset = i << 8 };
		struct trace_frame frame = { trace_define_function(writer, &function),
					     .offset = i << 8 };

		generator->functions[i] = frame.function;
		generator->frames[i] = trace_define_frame(writer, &frame);
	}
	for (uint32_t i = 0; i < STACKS && !generator->has_own_stacks; i++) {
		/* Neighbouring stacks share their outer frames. */
		for (uint32_t depth = 0; depth < DEPTH; depth++)
			frames[depth] =
				generator->frames[scatter((i >> (DEPTH - 1 - depth) / 2) * DEPTH +
							  depth) %
						  FUNCTIONS];
		generator->stacks[i] = trace_define_stack(writer, frames, DEPTH, TRACE_WHOLE);
	}
	generator->generation = trace_writer_generation(writer);
}

/* Runs of CALL_DEPTH events share a thread and a stack: as calls, each encloses the one before. */
static struct trace_event make_event(const struct generator *generator, enum mode mode,
				     uint64_t number)
{
	uint64_t level = number % CALL_DEPTH;
	uint32_t stack = scatter(mode == MODE_CALLS ? number - level : number) % STACKS;
	struct trace_event event = { .kind = mode == MODE_CALLS ? TRACE_CALL : TRACE_SAMPLE,
				     .thread = generator->threads[stack % THREADS],
				     .time_ns = START_NS + (number + 1) * STEP_NS };

	if (mode == MODE_CALLS)
		event.call = (struct trace_call){
			.function = generator->functions[(stack + level) % FUNCTIONS],
			.depth = CALL_DEPTH - 1 - level,
			.duration_ns = level * (STEP_NS + 1000) + 2000 + scatter(number) % 500,
			.self_ns = 2000
		};
	else
		event.sample =
			(struct trace_sample){ generator->stacks[stack], .cpu = stack % THREADS };
	return event;
}

static uint32_t define_own_stack(const struct generator *generator, uint64_t number)
{
	uint32_t frames[OWN_DEPTH];

	for (uint32_t depth = 0; depth < OWN_DEPTH; depth++)
		frames[depth] =
			generator->frames[scatter(number * OWN_DEPTH + depth) % OWN_FUNCTIONS];
	return trace_define_stack(generator->writer, frames, OWN_DEPTH, TRACE_WHOLE);
}

static void finished(void *context, int result, const struct error *error UNUSED)
{
	struct generator *generator = context;

	generator->result = result;
	wakeup_signal(generator->finished);
}

static void generate(struct generator *generator, enum mode mode, uint64_t count)
{
	for (uint64_t number = 0; number < count; number++) {
		struct trace_event event;

		if (generator->generation != trace_writer_generation(generator->writer))
			define_all(generator);
		event = make_event(generator, mode, number);
		if (generator->has_own_stacks)
			event.sample.stack = define_own_stack(generator, number);
		trace_write(generator->writer, &event, TRACE_QUEUED);
		if (number % 4096 == 0)
			trace_writer_tick(generator->writer, event.time_ns, NULL);
		while (number % 4096 == 0 && trace_writer_congested(generator->writer))
			usleep(1000);
	}
	trace_writer_finish(generator->writer, START_NS + count * STEP_NS,
			    (struct trace_done){ .call = finished, .context = generator });
	poll(&(struct pollfd){ generator->finished, POLLIN, 0 }, 1, -1);
}

int main(int argc, char **argv)
{
	const struct flush_options flush = { .interval_ns = 1000000000,
					     .buffer_size = 16384,
					     .buffer_max = 100 };
	struct trace_header header = { .start_ns = START_NS,
				       .wall_ns = START_NS,
				       .sample_period_ns = STEP_NS };
	struct generator generator = { .finished = wakeup_new() };
	int mode;

	if (argc != 4)
		return EXIT_FAILURE;
	generator.has_own_stacks = streq(argv[1], "stacks");
	mode = generator.has_own_stacks ? MODE_SAMPLING : mode_from_name(argv[1]);
	if (mode < 0)
		return EXIT_FAILURE;
	header.modes = MODE_BIT(mode);
	if (trace_writer_new(creat(argv[3], 0600), &header, &flush, &generator.writer, NULL) < 0)
		return EXIT_FAILURE;
	generate(&generator, mode, strtoull(argv[2], NULL, 10));
	trace_writer_free(generator.writer);
	return generator.result < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
