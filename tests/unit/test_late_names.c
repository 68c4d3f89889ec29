/* Names that reach a trace after the events that need them. */
#include "tests/unit/unit.h"

#include "base/alloc.h"
#include "base/io.h"
#include "tests/unit/synthetic_trace.h"

#define NOW (SYNTHETIC_START_NS + 1)

struct late_stack {
	struct synthetic_trace *trace;
	const char *functions;
};

static uint32_t define_stack(void *context)
{
	const struct late_stack *late = context;

	return synthetic_stack(late->trace, late->functions, TRACE_WHOLE);
}

static void answer(struct synthetic_trace *trace, uint32_t ticket, const char *functions,
		   bool interim)
{
	trace_answer_ticket(trace->writer,
			    &(struct trace_answer){ TRACE_LATE_FRAME, ticket, interim, define_stack,
						    &(struct late_stack){ trace, functions } });
}

static uint32_t frame_of(struct synthetic_trace *trace, const char *name, uint32_t ticket)
{
	return trace_define_frame(
		trace->writer, &(struct trace_frame){ .function = synthetic_function(trace, name),
						      .ticket = ticket });
}

static void write_sample(struct synthetic_trace *trace, const uint32_t *frames, size_t count)
{
	trace_write(trace->writer,
		    &(struct trace_event){ .kind = TRACE_SAMPLE,
					   .time_ns = NOW,
					   .sample.stack = trace_define_stack(trace->writer, frames,
									      count, TRACE_WHOLE) },
		    TRACE_QUEUED);
}

/* Of main, a frame with that ticket, and leaf. */
static void write_late_sample(struct synthetic_trace *trace, uint32_t ticket)
{
	const uint32_t frames[] = { frame_of(trace, "main", 0), frame_of(trace, "unknown", ticket),
				    frame_of(trace, "leaf", 0) };

	write_sample(trace, frames, ARRAY_SIZE(frames));
}

static char *describe(const struct trace_reader *reader, uint32_t id)
{
	const struct trace_stack *stack = trace_stack(reader, id);
	AUTO_FREE char *callers = stack->depth > 1 ? describe(reader, stack->parent) : NULL;

	assert_int_equal(trace_frame(reader, stack->frame)->ticket, 0);
	return xasprintf("%s%s%s", callers ?: "", callers ? ";" : "",
			 trace_frame_name(reader, stack->frame));
}

/* The stack of the file's first sample, or the function of its first hit. */
static void expect_first(const char *path, const char *expected, bool complete)
{
	CLEANUP(trace_reader_freep) struct trace_reader *reader = NULL;
	AUTO_FREE char *found = NULL;
	struct trace_event event;
	struct error error;

	assert_int_equal(trace_reader_open(&path, 1, NULL, &reader, &error), 0);
	assert_int_equal(trace_reader_next(reader, &event, &error), 1);
	found = event.kind == TRACE_SAMPLE
			? describe(reader, event.sample.stack)
			: xstrdup(trace_function_name(reader, event.coverage_hit.function));
	assert_string_equal(found, expected);
	while (trace_reader_next(reader, &event, &error) > 0)
		assert_int_not_equal(event.kind, TRACE_LATE_NAME);
	assert_int_equal(trace_reader_summary(reader)->complete, complete);
}

static void on_events_written(void *wakeup, UNUSED int result)
{
	wakeup_signal(*(int *)wakeup);
}

static void flush_events(struct synthetic_trace *trace)
{
	AUTO_CLOSE int wakeup = wakeup_new();

	trace_writer_flush(
		trace->writer, NOW,
		(struct trace_done){ .context = &wakeup, .events_written = on_events_written });
	wakeup_wait(wakeup, UINT64_MAX);
}

static void a_late_name_takes_its_frames_place_with_what_is_inlined(UNUSED void **state)
{
	struct synthetic_trace trace = synthetic_begin(MODE_BIT(MODE_SAMPLING));
	uint32_t ticket = trace_new_ticket(trace.writer);

	write_late_sample(&trace, ticket);
	flush_events(&trace);
	expect_first(trace.file.path, "main;unknown;leaf", false);
	answer(&trace, ticket, "outer", true);
	flush_events(&trace);
	expect_first(trace.file.path, "main;outer;leaf", false);
	answer(&trace, ticket, "outer;inlined", false);
	synthetic_finish(&trace, NOW);
	expect_first(trace.file.path, "main;outer;inlined;leaf", true);
	synthetic_seed(&trace);
	synthetic_free(&trace);
}

static void keep_warning(void *context, const char *text)
{
	error_format(context, "%s", text);
}

static void a_file_that_was_left_waiting_says_that_only_names_are_missing(UNUSED void **state)
{
	struct synthetic_trace trace = synthetic_begin(MODE_BIT(MODE_SAMPLING));
	CLEANUP(trace_reader_freep) struct trace_reader *reader = NULL;
	struct memory_file next = memory_file_new();
	const char *path = trace.file.path;
	struct error warning = { "" };
	struct notifier notifier = { keep_warning, &warning };
	struct trace_event event;

	write_late_sample(&trace, trace_new_ticket(trace.writer));
	trace_writer_rotate(trace.writer, next.fd, NOW, (struct trace_done){ 0 });
	flush_events(&trace);
	assert_int_equal(trace_reader_open(&path, 1, &notifier, &reader, NULL), 0);
	while (trace_reader_next(reader, &event, NULL) > 0)
		continue;
	assert_non_null(strstr(warning.text, "has all of its events"));
	assert_non_null(strstr(warning.text, "lack names or lines"));
	synthetic_free(&trace);
}

static uint32_t define_function(void *trace)
{
	return synthetic_function(trace, "named");
}

static void every_rotated_file_has_the_late_name_of_a_pinned_function(UNUSED void **state)
{
	struct synthetic_trace trace = synthetic_begin(MODE_BIT(MODE_COVERAGE));
	struct memory_file files[] = { memory_file_new(), memory_file_new() };
	uint32_t ticket = trace_new_ticket(trace.writer);
	struct trace_event hit = { .kind = TRACE_COVERAGE_HIT, .time_ns = NOW };
	struct request last;

	hit.coverage_hit.function =
		trace_define_function(trace.writer, &(struct trace_function){ .ticket = ticket });
	trace_write(trace.writer, &hit, TRACE_PINNED);
	trace_writer_rotate(trace.writer, dup(files[0].fd), NOW, (struct trace_done){ 0 });
	trace_answer_ticket(trace.writer, &(struct trace_answer){ TRACE_LATE_FUNCTION, ticket,
								  false, define_function, &trace });
	trace_writer_rotate(trace.writer, dup(files[1].fd), NOW, (struct trace_done){ 0 });
	trace_writer_finish(trace.writer, NOW, request_done(&last));
	assert_int_equal(request_wait(&last), 0);

	expect_first(trace.file.path, "named", true);
	for (size_t i = 0; i < ARRAY_SIZE(files); i++) {
		expect_first(files[i].path, "named", true);
		close(files[i].fd);
	}
	synthetic_seed(&trace);
	synthetic_free(&trace);
}

/* Returns the size of the snapshot. */
static off_t expect_snapshot(struct synthetic_trace *trace, const char *expected)
{
	struct memory_file file = memory_file_new();
	AUTO_CLOSE int fd = file.fd;
	struct request request;

	trace_writer_snapshot(trace->writer, dup(fd), NOW, request_done(&request));
	assert_int_equal(request_wait(&request), 0);
	expect_first(file.path, expected, true);
	return lseek(fd, 0, SEEK_END);
}

static void a_flight_recorder_keeps_late_names_only_while_it_needs_them(UNUSED void **state)
{
	const struct flush_options flight = { .policy = FLUSH_MANUAL,
					      .buffer_size = 4096,
					      .buffer_max = 8 };
	struct trace_header header = synthetic_header(MODE_BIT(MODE_SAMPLING));
	struct synthetic_trace trace = synthetic_begin_with(&header, &flight);
	off_t largest[2] = { 0 };

	while (trace_writer_generation(trace.writer) <= 8) {
		uint64_t generation = trace_writer_generation(trace.writer);

		for (int i = 0; i < 5000; i++) {
			uint32_t ticket = trace_new_ticket(trace.writer);

			write_late_sample(&trace, ticket);
			answer(&trace, ticket, "outer", false);
		}
		assert_int_equal(trace_writer_tick(trace.writer, NOW, NULL), 0);
		off_t size = expect_snapshot(&trace, "main;outer;leaf");

		largest[generation > 4] = MAX(largest[generation > 4], size);
	}
	assert_true(largest[1] < largest[0] * 5 / 4);
	synthetic_free(&trace);
}

static void a_stack_that_late_frames_make_too_deep_is_partial(UNUSED void **state)
{
	struct synthetic_trace trace = synthetic_begin(MODE_BIT(MODE_SAMPLING));
	uint32_t ticket = trace_new_ticket(trace.writer), frames[TRACE_MAX_DEPTH / 2 + 1];
	struct trace_reader *reader;
	struct trace_event event;

	for (size_t i = 0; i < ARRAY_SIZE(frames); i++)
		frames[i] = frame_of(&trace, "unknown", ticket);
	write_sample(&trace, frames, ARRAY_SIZE(frames));
	answer(&trace, ticket, "outer;inlined", false);
	reader = synthetic_finish(&trace, NOW);
	assert_int_equal(trace_reader_next(reader, &event, NULL), 1);
	assert_int_equal(trace_stack(reader, event.sample.stack)->partial, TRACE_PARTIAL_TOO_DEEP);
	assert_string_equal(
		trace_frame_name(reader, trace_stack(reader, event.sample.stack)->frame),
		"inlined");
	synthetic_free(&trace);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_late_name_takes_its_frames_place_with_what_is_inlined),
		cmocka_unit_test(a_file_that_was_left_waiting_says_that_only_names_are_missing),
		cmocka_unit_test(every_rotated_file_has_the_late_name_of_a_pinned_function),
		cmocka_unit_test(a_flight_recorder_keeps_late_names_only_while_it_needs_them),
		cmocka_unit_test(a_stack_that_late_frames_make_too_deep_is_partial),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
