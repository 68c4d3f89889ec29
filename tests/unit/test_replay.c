/* A saved capture of fixtures/replayed.s, through the whole of a real capture but for the kernel.
 */
#include "tests/unit/unit.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/text.h"
#include "tests/replay/replay.h"
#include "tests/unit/fixture.h"
#include "trace/reader.h"

#include <poll.h>

#define CPUS 8
#define PID 4000000 /* no real process has it */
#define PATIENCE_MS 120000

/* As FUNCTION:LINE, and the samples that the saved capture's own trace had of each. */
static const struct {
	const char *with_lines, *without;
	unsigned int samples;
} known[] = {
	{ "_start:10;in_own_code:30;spin:21", "_start:0;in_own_code:0;spin:0", 10 },
	{ "_start:11;in_generated_code:41;[anon]:0", "_start:0;in_generated_code:0;[anon]:0", 12 },
	{ "_start:12;in_second_mapping:51;spin:21", "_start:0;in_second_mapping:0;spin:0", 11 },
};

#define ALL_SAMPLES (known[0].samples + known[1].samples + known[2].samples)

static struct recording recording;
static struct capture *capture;

/* While one of these is set, loads of that kind do not end. The linker puts them in between. */
static _Atomic bool hold_symbols, hold_unwind_table, hold_lines;

#define HOLDABLE(name)                                                            \
	int real_##name(void *, void *, void *) __asm__("__real_" #name "_load"); \
	int wrap_##name(void *, void *, void *) __asm__("__wrap_" #name "_load"); \
	int wrap_##name(void *binary, void *out, void *error)                     \
	{                                                                         \
		while (hold_##name)                                               \
			usleep(1000);                                             \
		return real_##name(binary, out, error);                           \
	}

HOLDABLE(symbols)
HOLDABLE(unwind_table)
HOLDABLE(lines)

static int set_up(void **state)
{
	recording = recording_load("tests/fixtures/replayed.rings");
	return scratch_enter(state);
}

static int tear_down(void **state)
{
	hold_symbols = hold_unwind_table = hold_lines = false;
	replay_free();
	recording_clear(&recording);
	return scratch_leave(state);
}

/* As that many processes, whose samples take turns on the CPUs. */
static void play(int processes)
{
	size_t cpu = 0;

	vec_foreach(entry, &recording.entries) {
		for (pid_t pid = PID; pid < PID + processes; pid++) {
			if ((*entry)->is_change)
				replay_change(*entry, pid, pid);
			else
				while (!replay_sample(*entry, cpu++ % CPUS, pid, pid))
					usleep(1000);
		}
	}
}

static struct capture_message next_message(void)
{
	struct capture_message message;

	while (!capture_next_message(capture, &message))
		assert_int_equal(
			poll(&(struct pollfd){ capture_fd(capture), POLLIN, 0 }, 1, PATIENCE_MS),
			1);
	if (message.kind == CAPTURE_WARNING || message.state == CAPTURE_FAILED)
		fail_msg("%s", message.text.text);
	return message;
}

static struct capture_message await(enum capture_message_kind kind)
{
	struct capture_message message;

	while ((message = next_message()).kind != kind)
		continue;
	return message;
}

static void await_state(enum capture_state state)
{
	while (await(CAPTURE_STATE_CHANGED).state != state)
		continue;
}

static void finish(void)
{
	capture_stop(capture);
	await_state(CAPTURE_FINALIZED);
}

struct contents {
	unsigned int samples, with_lines[ARRAY_SIZE(known)], without[ARRAY_SIZE(known)];
	uint64_t lost, duration_ns;
	bool complete;
};

/* Without the kernel's frames. */
static char *describe(const struct trace_reader *reader, uint32_t id)
{
	const struct trace_stack *stack = trace_stack(reader, id);
	const struct trace_frame *frame = trace_frame(reader, stack->frame);
	const struct trace_object *object = trace_function_object(reader, frame->function);
	AUTO_FREE char *callers = stack->depth > 1 ? describe(reader, stack->parent) : NULL;

	if (object->kind == TRACE_OBJECT_KERNEL)
		return TAKE(callers);
	return xasprintf("%s%s%s:%u", callers ?: "", callers ? ";" : "",
			 object->kind == TRACE_OBJECT_FILE ? trace_frame_name(reader, stack->frame)
							   : object->path,
			 frame->line);
}

static void add_contents(struct contents *contents, const char *path)
{
	CLEANUP(trace_reader_freep) struct trace_reader *reader = NULL;
	struct trace_event event;
	struct error error;

	assert_int_equal(trace_reader_open(&path, 1, NULL, &reader, &error), 0);
	while (trace_reader_next(reader, &event, &error) > 0) {
		AUTO_FREE char *stack = NULL;

		if (event.kind != TRACE_SAMPLE)
			continue;
		stack = describe(reader, event.sample.stack);
		assert_int_equal(trace_stack(reader, event.sample.stack)->partial, TRACE_WHOLE);
		assert_string_equal(trace_thread(reader, event.thread)->name, "replayed");
		contents->samples++;
		for (size_t i = 0; i < ARRAY_SIZE(known); i++) {
			contents->with_lines[i] += streq(stack, known[i].with_lines);
			contents->without[i] += streq(stack, known[i].without);
		}
	}
	contents->lost += trace_reader_summary(reader)->counts.lost;
	contents->duration_ns = trace_reader_summary(reader)->duration_ns;
	contents->complete = trace_reader_summary(reader)->complete;
}

static struct contents contents_of(const char *path)
{
	struct contents contents = { 0 };

	add_contents(&contents, path);
	return contents;
}

static void expect_all(const struct contents *contents, unsigned int processes, bool with_lines)
{
	assert_true(contents->complete);
	assert_int_equal(contents->lost, 0);
	assert_int_equal(contents->samples, processes * ALL_SAMPLES);
	for (size_t i = 0; i < ARRAY_SIZE(known); i++)
		assert_int_equal((with_lines ? contents->with_lines : contents->without)[i],
				 processes * known[i].samples);
}

static void expect_file(const char *path, unsigned int processes, bool with_lines)
{
	struct contents contents = contents_of(path);

	expect_all(&contents, processes, with_lines);
}

#define wait_until(condition)                          \
	for (int waited = 0; !(condition); waited++) { \
		assert_true(waited < PATIENCE_MS);     \
		usleep(1000);                          \
	}

static void each_sample_gets_the_code_that_was_mapped_at_its_time(UNUSED void **state)
{
	capture = replay_start(CPUS, "", "a.trace");
	play(1);
	finish();
	expect_file("a.trace", 1, true);
}

static void several_workers_give_the_same(UNUSED void **state)
{
	capture = replay_start(CPUS, "workers=4", "a.trace");
	play(200);
	finish();
	expect_file("a.trace", 200, true);
}

static void names_alone_need_no_dwarf(UNUSED void **state)
{
	hold_lines = true;
	capture = replay_start(CPUS, "symbols=names", "a.trace");
	play(1);
	finish();
	expect_file("a.trace", 1, false);
}

static void the_flush_interval_waits_for_no_names(UNUSED void **state)
{
	hold_symbols = hold_lines = true;
	capture = replay_start(CPUS, "flush=interval=100ms", "a.trace");
	wait_until(access("a.trace", R_OK) == 0);
	play(1);
	usleep(100 * 1000);
	wait_until(contents_of("a.trace").samples == ALL_SAMPLES);
	assert_int_equal(contents_of("a.trace").without[0], 0);
	hold_symbols = false;
	wait_until(contents_of("a.trace").without[0] == known[0].samples);
	hold_lines = false;
	finish();
	expect_file("a.trace", 1, true);
}

static void a_stop_detaches_at_once_and_the_file_waits_for_its_lines(UNUSED void **state)
{
	struct capture_status status;

	hold_lines = true;
	capture = replay_start(CPUS, "flush=interval=1h", "a.trace");
	play(1);
	capture_stop(capture);
	await_state(CAPTURE_FINALIZING);
	usleep(100 * 1000);
	wait_until(contents_of("a.trace").samples == ALL_SAMPLES);
	capture_get_status(capture, &status);
	assert_int_equal(status.state, CAPTURE_FINALIZING);
	hold_lines = false;
	await_state(CAPTURE_FINALIZED);
	expect_file("a.trace", 1, true);
}

static void rotated_files_are_readable_at_once_and_complete_later(UNUSED void **state)
{
	struct contents early = { 0 }, late = { 0 };
	struct capture_message message;

	hold_lines = true;
	capture = replay_start(CPUS, "rotate=1s", "a.trace");
	play(1);
	while (early.samples < ALL_SAMPLES)
		add_contents(&early, await(CAPTURE_FILE_READABLE).text.text);
	assert_false(early.complete);
	assert_true(early.duration_ns >= NS_PER_SEC);
	/* The next one has no events, but stays behind the one that waits. */
	assert_int_equal((message = next_message()).kind, CAPTURE_FILE_READABLE);
	hold_lines = false;
	capture_stop(capture);
	while ((message = next_message()).state != CAPTURE_FINALIZED)
		if (message.kind == CAPTURE_FILE_DONE)
			add_contents(&late, message.text.text);
	expect_all(&late, 1, true);
}

static void a_snapshot_and_a_flush_are_answered_once_their_lines_are_in(UNUSED void **state)
{
	struct contents flushed;

	hold_lines = true;
	capture = replay_start(CPUS, "flush=interval=1h", "a.trace");
	play(1);
	capture_act(capture, CAPTURE_SNAPSHOT, -1, NULL, NULL);
	capture_act(capture, CAPTURE_FLUSH, -1, NULL, NULL);
	assert_string_equal(await(CAPTURE_FILE_READABLE).text.text, "a.trace.1");
	assert_int_equal(contents_of("a.trace.1").samples, ALL_SAMPLES);
	assert_false(contents_of("a.trace.1").complete);
	hold_lines = false;
	assert_int_equal(await(CAPTURE_ACTION_DONE).result | await(CAPTURE_ACTION_DONE).result, 0);
	expect_file("a.trace.1", 1, true);
	flushed = contents_of("a.trace");
	assert_int_equal(flushed.with_lines[0], known[0].samples);
}

static void the_duration_ends_while_stacks_wait_for_their_unwind_table(UNUSED void **state)
{
	hold_unwind_table = true;
	capture = replay_start(CPUS, "duration=2s", "a.trace");
	play(1);
	await_state(CAPTURE_FINALIZING);
	hold_unwind_table = false;
	await_state(CAPTURE_FINALIZED);
	expect_file("a.trace", 1, true);
}

#define REPLAY_TEST(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		REPLAY_TEST(each_sample_gets_the_code_that_was_mapped_at_its_time),
		REPLAY_TEST(several_workers_give_the_same),
		REPLAY_TEST(names_alone_need_no_dwarf),
		REPLAY_TEST(the_flush_interval_waits_for_no_names),
		REPLAY_TEST(a_stop_detaches_at_once_and_the_file_waits_for_its_lines),
		REPLAY_TEST(rotated_files_are_readable_at_once_and_complete_later),
		REPLAY_TEST(a_snapshot_and_a_flush_are_answered_once_their_lines_are_in),
		REPLAY_TEST(the_duration_ends_while_stacks_wait_for_their_unwind_table),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
