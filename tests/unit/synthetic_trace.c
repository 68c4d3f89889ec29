#include "tests/unit/synthetic_trace.h"

#include "base/alloc.h"
#include "base/hash.h"
#include "base/io.h"
#include "base/vec.h"
#include "tests/unit/fixture.h"
#include "tests/unit/seed.h"
#include "tests/unit/unit.h"
#include "trace/scanner.h"

#include <poll.h>
#include <sys/mman.h>

#define PATIENCE_MS 120000

struct memory_file memory_file_new(void)
{
	struct memory_file file = { .fd = memfd_create("trace", MFD_CLOEXEC) };

	assert_true(file.fd >= 0);
	snprintf(file.path, sizeof(file.path), "/proc/self/fd/%d", file.fd);
	return file;
}

struct trace_header synthetic_header(uint32_t modes)
{
	return (struct trace_header){
		.modes = modes,
		.name = "synthetic",
		.host = "testhost",
		.start_ns = SYNTHETIC_START_NS,
		.wall_ns = SYNTHETIC_WALL_NS,
		.sample_period_ns = SYNTHETIC_PERIOD_NS,
		.cpu_count = 2,
	};
}

struct synthetic_trace synthetic_begin_with(const struct trace_header *header,
					    const struct flush_options *flush)
{
	const struct flush_options roomy = {
		.policy = FLUSH_STOP,
		.buffer_size = 16384,
		.buffer_max = 65536,
	};
	const struct trace_header all_modes = synthetic_header(MODE_BIT(MODE_COUNT) - 1);
	struct synthetic_trace trace = { .file = memory_file_new() };

	assert_int_equal(trace_writer_new(dup(trace.file.fd), header ?: &all_modes, flush ?: &roomy,
					  &trace.writer, NULL),
			 0);
	return trace;
}

struct synthetic_trace synthetic_begin(uint32_t modes)
{
	struct trace_header header = synthetic_header(modes);

	return synthetic_begin_with(&header, NULL);
}

uint32_t synthetic_thread(struct synthetic_trace *trace, const char *name, uint32_t pid,
			  uint32_t tid)
{
	struct trace_process process = { .pid = pid, .name = name };
	struct trace_thread thread = { trace_define_process(trace->writer, &process), tid, name };

	return trace_define_thread(trace->writer, &thread);
}

static uint64_t offset_of(const char *name)
{
	return (hash_bytes(1, name, strlen(name)) & 0xfffff0) + 0x1000;
}

uint32_t synthetic_function(struct synthetic_trace *trace, const char *name)
{
	struct trace_object object = { .path = SYNTHETIC_OBJECT };
	struct trace_function function = {
		.name = name,
		.object = trace_define_object(trace->writer, &object),
		.offset = offset_of(name),
	};

	return trace_define_function(trace->writer, &function);
}

uint32_t synthetic_stack(struct synthetic_trace *trace, const char *functions,
			 enum trace_partial partial)
{
	AUTO_VEC VEC(uint32_t) frames = { 0 };
	AUTO_FREE char *copy = xstrdup(functions);
	char *rest = *copy ? copy : NULL;

	while (rest) {
		const char *name = strsep(&rest, ";");
		struct trace_frame frame = {
			.function = synthetic_function(trace, name),
			.offset = offset_of(name) + 4,
		};

		vec_push(&frames, trace_define_frame(trace->writer, &frame));
	}
	return trace_define_stack(trace->writer, frames.items, frames.count, partial);
}

void synthetic_sample(struct synthetic_trace *trace, uint32_t thread, uint64_t time_ns,
		      const char *functions)
{
	struct trace_event event = {
		.kind = TRACE_SAMPLE,
		.thread = thread,
		.time_ns = time_ns,
		.sample.stack = synthetic_stack(trace, functions, TRACE_WHOLE),
	};

	trace_write(trace->writer, &event, TRACE_QUEUED);
}

struct trace_reader *synthetic_finish(struct synthetic_trace *trace, uint64_t end_ns)
{
	const char *path = trace->file.path;
	struct request request;

	trace_writer_finish(trace->writer, end_ns, request_done(&request));
	assert_int_equal(request_wait(&request), 0);
	assert_int_equal(trace_reader_open(&path, 1, NULL, &trace->reader, NULL), 0);
	return trace->reader;
}

void synthetic_free(struct synthetic_trace *trace)
{
	trace_reader_free(TAKE(trace->reader));
	trace_writer_free(TAKE(trace->writer));
	closep(&trace->file.fd);
}

static void answer(void *context, int result, const struct error *error)
{
	struct request *request = context;

	request->result = result;
	request->error = *error;
	wakeup_signal(request->wakeup);
}

struct trace_done request_done(struct request *request)
{
	*request = (struct request){ .wakeup = wakeup_new() };
	assert_true(request->wakeup >= 0);
	return (struct trace_done){ .call = answer, .context = request };
}

int request_wait(struct request *request)
{
	struct pollfd wanted = { .fd = request->wakeup, .events = POLLIN };

	assert_int_equal(poll(&wanted, 1, PATIENCE_MS), 1);
	wakeup_clear(request->wakeup);
	closep(&request->wakeup);
	return request->result;
}

/* In the form that fuzz_trace.c takes. */
void synthetic_seed(const struct synthetic_trace *trace)
{
	AUTO_VEC VEC(uint8_t) seed = { 0 };
	struct trace_source source;
	struct record_cursor body;
	struct scanner scanner;

	assert_int_equal(trace_source_open(trace->file.path, &source, NULL), 0);
	scanner_init(&scanner, &source);
	while (scanner_next(&scanner) && scanner_body(&scanner, &body)) {
		vec_push(&seed,
			 scanner.head.kind | scanner.head.lane << 3 | scanner.head.generation << 6);
		vec_push(&seed, cursor_left(&body));
		vec_push(&seed, cursor_left(&body) >> 8);
		while (cursor_left(&body))
			vec_push(&seed, *body.at++);
	}
	unit_seed("trace", seed.items, seed.count);
	unit_seed("exports", seed.items, seed.count);
	fixture_seed("trace", trace->file.path);
	scanner_release(&scanner);
	close(source.fd);
}
