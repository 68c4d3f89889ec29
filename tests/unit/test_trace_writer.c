/* The buffer queue, the flush policies, snapshots and rotation, on good disks and bad. */
#include "base/alloc.h"
#include "base/clock.h"
#include "base/io.h"
#include "tests/unit/random_trace.h"
#include "tests/unit/unit.h"
#include "trace/policy.h"

#include <fcntl.h>

#define SECOND(n) (SYNTHETIC_START_NS + (n)*NS_PER_SEC)

static const struct trace_done unheeded;

static struct flush_options small_queue(enum flush_policy policy)
{
	return (struct flush_options){ .policy = policy, .buffer_size = 1024, .buffer_max = 4 };
}

static uint64_t all_events(const struct trace_counts *counts)
{
	return counts->recorded + counts->lost + counts->filtered + counts->overwritten;
}

static struct trace_summary summarize(const char *path)
{
	CLEANUP(trace_reader_freep) struct trace_reader *reader = NULL;
	struct trace_event event;

	assert_int_equal(trace_reader_open(&path, 1, NULL, &reader, NULL), 0);
	while (trace_reader_next(reader, &event, NULL) > 0)
		;
	return *trace_reader_summary(reader);
}

static void wait_for_recorded(const struct synthetic_trace *trace, uint64_t count)
{
	uint64_t deadline = clock_now() + 120 * NS_PER_SEC;

	while (!trace_writer_size(trace->writer) ||
	       summarize(trace->file.path).counts.recorded < count) {
		assert_true(clock_now() < deadline);
		usleep(1000);
	}
}

/* Ends the writer without a flush, and tells how many events it had by then sent to the file. */
static uint64_t recorded_unasked(struct synthetic_trace *trace)
{
	uint64_t recorded;

	wait_for_recorded(trace, 0);
	usleep(20000);
	trace_writer_free(TAKE(trace->writer));
	recorded = summarize(trace->file.path).counts.recorded;
	synthetic_free(trace);
	return recorded;
}

static void write_samples(struct synthetic_trace *trace, size_t count, uint64_t time_ns)
{
	for (size_t i = 0; i < count; i++)
		synthetic_sample(trace, 0, time_ns + i, "main;work");
	assert_int_equal(trace_writer_tick(trace->writer, time_ns + count, NULL), 0);
}

static int snapshot(struct trace_writer *writer, const struct memory_file *file, uint64_t now_ns)
{
	struct request request;

	trace_writer_snapshot(writer, dup(file->fd), now_ns, request_done(&request));
	return request_wait(&request);
}

static void an_interval_flushes_when_it_is_over(UNUSED void **state)
{
	struct flush_options flush = small_queue(FLUSH_STREAM);
	struct synthetic_trace trace;

	flush.interval_ns = 10 * NS_PER_SEC;
	trace = synthetic_begin_with(NULL, &flush);
	write_samples(&trace, 5, SECOND(9));
	write_samples(&trace, 2, SECOND(10));
	wait_for_recorded(&trace, 7);
	write_samples(&trace, 3, SECOND(19));
	assert_int_equal(recorded_unasked(&trace), 7);
}

static void a_size_flushes_when_it_is_reached(UNUSED void **state)
{
	struct flush_options flush = small_queue(FLUSH_STREAM);
	struct synthetic_trace trace;

	flush.size = 300;
	trace = synthetic_begin_with(NULL, &flush);
	write_samples(&trace, 10, SECOND(1000));
	write_samples(&trace, 90, SECOND(2000));
	wait_for_recorded(&trace, 100);
	write_samples(&trace, 10, SECOND(3000));
	assert_int_equal(recorded_unasked(&trace), 100);
}

static void a_full_queue_flushes_early_and_loses_nothing(UNUSED void **state)
{
	struct flush_options flush = small_queue(FLUSH_STREAM);
	struct synthetic_trace trace;

	flush.interval_ns = 1000 * NS_PER_SEC;
	trace = synthetic_begin_with(NULL, &flush);
	write_samples(&trace, 20000, SECOND(1));
	wait_for_recorded(&trace, 19000);
	synthetic_finish(&trace, SECOND(2));
	assert_int_equal(summarize(trace.file.path).counts.recorded, 20000);
	synthetic_free(&trace);
}

static void flight_policies_write_only_when_asked(UNUSED void **state)
{
	for (enum flush_policy policy = FLUSH_STOP; policy <= FLUSH_MANUAL; policy++) {
		struct flush_options flush = small_queue(policy);
		struct synthetic_trace idle = synthetic_begin_with(NULL, &flush);
		struct synthetic_trace trace = synthetic_begin_with(NULL, &flush);
		struct trace_event lost = { .kind = TRACE_LOST, .lost = { MODE_SAMPLING, 11 } };
		struct trace_summary summary;
		struct request request;

		write_samples(&idle, 5000, SECOND(100));
		assert_int_equal(recorded_unasked(&idle), 0);

		trace_write(trace.writer, &lost, TRACE_QUEUED);
		trace_count_filtered(trace.writer, MODE_CALLS, 13);
		write_samples(&trace, 5000, SECOND(100));
		trace_writer_flush(trace.writer, SECOND(101), request_done(&request));
		assert_int_equal(request_wait(&request), 0);
		summary = summarize(trace.file.path);
		assert_false(summary.complete);
		assert_in_range(summary.counts.recorded, 500, 1000);
		assert_int_equal(all_events(&summary.mode_counts[MODE_SAMPLING]), 5011);
		assert_int_equal(summary.mode_counts[MODE_CALLS].filtered, 13);
		assert_int_equal(summary.start_ns, SECOND(100) + summary.counts.overwritten - 1);

		write_samples(&trace, 5000, SECOND(200));
		synthetic_finish(&trace, SECOND(201));
		summary = summarize(trace.file.path);
		assert_int_equal(all_events(&summary.counts), 10024);
		assert_int_equal(summary.counts.lost, 11);
		synthetic_free(&trace);
	}
}

static void every_snapshot_of_a_wrapped_queue_has_all_its_names(UNUSED void **state)
{
	for (enum flush_policy policy = FLUSH_STREAM; policy <= FLUSH_STOP; policy++) {
		struct flush_options flush = { .policy = policy,
					       .buffer_size = 2048,
					       .buffer_max = 20 };
		struct synthetic_trace trace = synthetic_begin_with(NULL, &flush);
		struct random_trace random = { .state = 40 + policy, .variety = 1 << 30 };
		uint64_t pinned_ns = random_write(&random, trace.writer, TRACE_PINNED);

		for (int round = 0; round < 25; round++) {
			struct memory_file file = memory_file_new();
			struct replay replay;

			for (uint64_t left = random_below(&random, 900); left; left--)
				trace_writer_tick(trace.writer,
						  random_write(&random, trace.writer, TRACE_QUEUED),
						  NULL);
			assert_int_equal(snapshot(trace.writer, &file, random.time_ns), 0);
			replay = random_replay(&random, file.path);
			assert_true(replay.summary.complete && !replay.marred);
			assert_int_equal(replay.first_ns, pinned_ns);
			assert_int_equal(replay.last_ns, random.time_ns);
			assert_int_equal(all_events(&replay.summary.counts), random.counted);
			assert_true(round < 10 || replay.summary.counts.overwritten);
			close(file.fd);
		}
		assert_true(trace_writer_generation(trace.writer) > 3);
		synthetic_finish(&trace, random.time_ns);
		assert_true(random_replay(&random, trace.file.path).summary.complete);
		synthetic_free(&trace);
		idmap_clear(&random.digests);
	}
}

/* A snapshot holds all the definitions that the queue keeps, and the reader numbers them. */
static void names_that_no_buffer_needs_are_dropped(UNUSED void **state)
{
	struct flush_options flush = { .policy = FLUSH_STOP,
				       .buffer_size = 16384,
				       .buffer_max = 2 };
	struct synthetic_trace trace = synthetic_begin_with(NULL, &flush);
	struct memory_file file = memory_file_new();
	const char *path = file.path;
	struct trace_reader *reader;
	struct trace_event event;
	uint32_t newest_id = 0;

	for (int i = 0; i < 60000; i++) {
		AUTO_FREE char *name = xasprintf("%0300d", i);

		synthetic_sample(&trace, 0, SECOND(1) + i, name);
		trace_writer_tick(trace.writer, SECOND(1) + i, NULL);
	}
	assert_int_equal(snapshot(trace.writer, &file, SECOND(2)), 0);
	assert_int_equal(trace_reader_open(&path, 1, NULL, &reader, NULL), 0);
	while (trace_reader_next(reader, &event, NULL) > 0)
		newest_id = event.sample.stack;
	assert_true(trace_reader_summary(reader)->complete);
	assert_in_range(newest_id, trace_reader_summary(reader)->counts.recorded, 12000);
	trace_reader_free(reader);
	close(file.fd);
	synthetic_free(&trace);
}

static void each_rotated_file_stands_alone(UNUSED void **state)
{
	struct flush_options flush = small_queue(FLUSH_STREAM);
	struct synthetic_trace trace = synthetic_begin_with(NULL, &flush);
	struct random_trace random = { .state = 3, .variety = 20 };
	uint64_t pinned_ns = random_write(&random, trace.writer, TRACE_PINNED);
	uint64_t start_ns = SYNTHETIC_START_NS;

	for (size_t count = 100; count < 600; count += 100) {
		uint64_t generation = trace_writer_generation(trace.writer);
		struct memory_file next = memory_file_new();
		struct request request;
		struct replay replay;

		for (size_t i = 0; i < count; i++)
			random_write(&random, trace.writer, i ? TRACE_QUEUED : TRACE_SUMMARY);
		trace_count_filtered(trace.writer, MODE_CALLS, count);
		trace_writer_rotate(trace.writer, dup(next.fd), random.time_ns,
				    request_done(&request));
		assert_int_not_equal(trace_writer_generation(trace.writer), generation);
		assert_in_range(trace_writer_size(trace.writer), 0, 200);
		assert_int_equal(request_wait(&request), 0);

		replay = random_replay(&random, trace.file.path);
		assert_true(replay.summary.complete);
		assert_int_equal(replay.events, count + 1);
		assert_int_equal(replay.first_ns, pinned_ns);
		assert_int_equal(replay.summary.counts.filtered, count);
		assert_int_equal(replay.summary.start_ns, start_ns);
		start_ns = random.time_ns;
		close(trace.file.fd);
		trace.file = next;
	}
	synthetic_free(&trace);
	idmap_clear(&random.digests);
}

static struct trace_writer *writer_on(int fd, struct flush_options flush)
{
	struct trace_header header = synthetic_header(MODE_BIT(MODE_SAMPLING));
	struct trace_writer *writer;

	assert_int_equal(trace_writer_new(fd, &header, &flush, &writer, NULL), 0);
	return writer;
}

static void without_a_file_only_snapshots_are_written(UNUSED void **state)
{
	struct flush_options flush = small_queue(FLUSH_STREAM);
	struct synthetic_trace trace = { .file = memory_file_new() };
	struct request request;

	flush.no_file_flush = true;
	trace.writer = writer_on(-1, flush);
	write_samples(&trace, 5000, SECOND(5));
	trace_writer_flush(trace.writer, SECOND(6), request_done(&request));
	assert_true(request_wait(&request) < 0);
	assert_non_null(strstr(request.error.text, "take a snapshot"));
	assert_int_equal(snapshot(trace.writer, &trace.file, SECOND(6)), 0);
	synthetic_finish(&trace, SECOND(7));
	assert_int_equal(summarize(trace.file.path).end_ns, SECOND(6));
	assert_int_equal(trace_writer_total_size(trace.writer), lseek(trace.file.fd, 0, SEEK_END));
	synthetic_free(&trace);
}

static void devices_take_a_trace_or_say_why_not(UNUSED void **state)
{
	struct flush_options flush = small_queue(FLUSH_STOP);
	struct synthetic_trace trace = { .file = memory_file_new() };
	struct trace_counts counts;
	struct request request;

	flush.sync = SYNC_FLUSH;
	trace.writer = writer_on(open("/dev/null", O_WRONLY | O_CLOEXEC), flush);
	trace_writer_finish(trace.writer, SECOND(1), request_done(&request));
	assert_int_equal(request_wait(&request), 0);
	trace_writer_free(trace.writer);

	trace.writer = writer_on(open("/dev/full", O_WRONLY | O_CLOEXEC), flush);
	synthetic_sample(&trace, 0, SECOND(1), "main");
	trace_writer_flush(trace.writer, SECOND(1), request_done(&request));
	assert_int_equal(request_wait(&request), -ENOSPC);
	assert_int_equal(trace_writer_tick(trace.writer, SECOND(2), &request.error), -ENOSPC);
	assert_non_null(strstr(request.error.text, "No space left"));
	trace_writer_counts(trace.writer, &counts);
	assert_true(counts.recorded == 0 && counts.lost == 1);
	assert_int_equal(snapshot(trace.writer, &trace.file, SECOND(3)), 0);
	synthetic_free(&trace);
}

/* Of noise, which does not compress, and twice as many as may wait for the disk. */
static uint64_t flood(struct trace_writer *writer)
{
	const uint64_t count = POLICY_BACKLOG_MAX / 8;

	for (uint64_t i = 0; i < count; i++) {
		struct trace_event event = { .kind = TRACE_SAMPLE, .time_ns = SECOND(1) + i };

		event.sample.cpu = hash_u64(i);
		event.sample.extra_periods = hash_u64(~i);
		trace_write(writer, &event, TRACE_QUEUED);
	}
	return count;
}

static void a_stalled_disk_costs_counted_losses(UNUSED void **state)
{
	struct memory_file copy = memory_file_new(), aside = memory_file_new();
	struct trace_writer *writer;
	struct trace_summary summary;
	struct trace_counts counts;
	AUTO_FREE char *bytes = NULL;
	uint64_t written;
	size_t size;
	int ends[2];

	assert_int_equal(pipe2(ends, O_CLOEXEC), 0);
	writer = writer_on(ends[1], small_queue(FLUSH_STREAM));
	assert_false(trace_writer_congested(writer));
	written = flood(writer);
	assert_true(trace_writer_congested(writer));
	assert_int_equal(snapshot(writer, &aside, SECOND(2)), 0);

	trace_writer_finish(writer, SECOND(2), unheeded);
	assert_int_equal(read_fd(ends[0], SIZE_MAX, &bytes, &size), 0);
	assert_int_equal(write_all(copy.fd, bytes, size), 0);
	summary = summarize(copy.path);
	assert_true(summary.complete && summary.counts.lost > written / 4);
	assert_int_equal(summary.counts.recorded + summary.counts.lost, written);
	trace_writer_counts(writer, &counts);
	assert_memory_equal(&counts, &summary.counts, sizeof(counts));
	trace_writer_free(writer);
	close(ends[0]);
	close(copy.fd);
	close(aside.fd);
}

static void freeing_does_not_wait_for_a_stalled_disk(UNUSED void **state)
{
	struct request finish, snapshots[POLICY_REQUESTS_MAX + 1];
	struct trace_writer *writer;
	int ends[2];

	assert_int_equal(pipe2(ends, O_CLOEXEC), 0);
	writer = writer_on(ends[1], small_queue(FLUSH_STREAM));
	flood(writer);
	for (size_t i = 0; i < ARRAY_SIZE(snapshots); i++)
		trace_writer_snapshot(writer, dup(ends[1]), SECOND(2), request_done(&snapshots[i]));
	trace_writer_finish(writer, SECOND(2), request_done(&finish));
	trace_writer_free(writer);
	assert_int_equal(request_wait(&finish), -ECANCELED);
	for (size_t i = 0; i < ARRAY_SIZE(snapshots); i++)
		request_wait(&snapshots[i]);
	close(ends[0]);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(an_interval_flushes_when_it_is_over),
		cmocka_unit_test(a_size_flushes_when_it_is_reached),
		cmocka_unit_test(a_full_queue_flushes_early_and_loses_nothing),
		cmocka_unit_test(flight_policies_write_only_when_asked),
		cmocka_unit_test(every_snapshot_of_a_wrapped_queue_has_all_its_names),
		cmocka_unit_test(names_that_no_buffer_needs_are_dropped),
		cmocka_unit_test(each_rotated_file_stands_alone),
		cmocka_unit_test(without_a_file_only_snapshots_are_written),
		cmocka_unit_test(devices_take_a_trace_or_say_why_not),
		cmocka_unit_test(a_stalled_disk_costs_counted_losses),
		cmocka_unit_test(freeing_does_not_wait_for_a_stalled_disk),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
