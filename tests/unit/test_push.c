/* All of the push that needs no server. */
#include "base/alloc.h"
#include "base/text.h"
#include "daemon/push/profile.h"
#include "daemon/push/push.h"
#include "daemon/push/query.h"
#include "tests/unit/fixture.h"
#include "tests/unit/synthetic_trace.h"
#include "tests/unit/unit.h"

#include <fcntl.h>

static struct spool *open_spool(uint64_t limit)
{
	struct spool *spool;

	assert_int_equal(spool_open(AT_FDCWD, limit, &spool, NULL), 0);
	return spool;
}

static struct push_stats stats_of(struct spool *spool)
{
	struct push_stats stats = { 0 };

	stats.dropped = spool_measure(spool, &stats.spooled, &stats.spooled_bytes);
	return stats;
}

static void assert_oldest(struct spool *spool, const char *query)
{
	struct push_request request;

	assert_true(spool_borrow(spool, &request));
	assert_string_equal(request.query, query);
	assert_int_equal(request.body_size, 3);
	assert_memory_equal(request.body, "\0\n\1", 3);
	free(request.query);
}

static void the_spool_keeps_the_newest_in_order_across_restarts(UNUSED void **state)
{
	const char *const queries[] = { "a", "b", "c", "d", "e" };
	struct spool *spool = open_spool(3 * 4096);

	for (size_t i = 0; i < ARRAY_SIZE(queries); i++)
		assert_int_equal(spool_add(spool, queries[i], "\0\n\1", 3, NULL), 0);
	assert_int_equal(spool_add(spool, "large", (char[3 * 4096]){ 0 }, 3 * 4096, NULL), -EFBIG);
	assert_int_equal(stats_of(spool).dropped, 2);
	assert_oldest(spool, "c");
	spool_return(spool, false);
	spool_free(spool);

	/*
	 * One that loses its place while it is being sent is not dropped, and takes no other along.
	 */
	spool = open_spool(3 * 4096);
	assert_oldest(spool, "c");
	assert_int_equal(spool_add(spool, "f", "\0\n\1", 3, NULL), 0);
	spool_return(spool, true);
	assert_int_equal(stats_of(spool).dropped, 0);
	assert_oldest(spool, "d");
	spool_return(spool, true);
	assert_int_equal(stats_of(spool).spooled, 2);
	spool_free(spool);

	spool = open_spool(4096);
	assert_oldest(spool, "f");
	spool_free(spool);
}

static void labels_cannot_break_out_of_the_name(UNUSED void **state)
{
	const struct trace_label labels[] = {
		{ "9 lives", "a,b=c}&\n" },
		{ "__name__", "x" },
		{ "host", "x" },
	};
	const struct trace_process process = {
		.container_id = "",
		.container_name = "",
		.pod_uid = "",
		.unit = "get{ty}@1.service",
	};
	struct trace_header header = synthetic_header(MODE_BIT(MODE_SAMPLING));
	AUTO_FREE char *query = NULL;

	header.labels = labels;
	header.label_count = ARRAY_SIZE(labels);
	query = push_query(&header, &process, 1500000000, 0);
	assert_string_equal(query,
			    "format=pprof&spyName=tracectl&from=1700000000&until=1700000002"
			    "&name=get_ty__1.service%7Bcapture%3Dsynthetic%2Chost%3Dtesthost"
			    "%2Cunit%3Dget_ty_%401.service%2C_9_lives%3Da_b%3Dc_%26%5Cx0a%7D");
}

static uint32_t thread_in(struct synthetic_trace *trace, const char *unit, const char *container)
{
	struct trace_process process = { .name = "app", .unit = unit, .container_name = container };
	struct trace_thread thread = { .process = trace_define_process(trace->writer, &process) };

	return trace_define_thread(trace->writer, &thread);
}

static void sample_distinct_stacks(struct synthetic_trace *trace, uint32_t thread, int count,
				   int width)
{
	for (int i = 0; i < count; i++) {
		AUTO_FREE char *stack = xasprintf("main;f%0*d;g%d", width, i / 2, i % 2);

		synthetic_sample(trace, thread, SYNTHETIC_START_NS + i, stack);
	}
}

static void profiles_are_split_by_series_and_under_the_limits(UNUSED void **state)
{
	static const char *const expected[][2] = {
		{ "name=few.service%7Bcapture", "unit%3Dfew.service" },
		{ "name=many.service%7Bpart%3D1%2C", "unit%3Dmany.service" },
		{ "name=many.service%7Bpart%3D2%2C", "unit%3Dmany.service" },
		{ "name=wordy%7Bpart%3D1%2C", "container%3Dwordy" },
		{ "name=wordy%7Bpart%3D2%2C", "container%3Dwordy" },
	};
	struct synthetic_trace trace = synthetic_begin(MODE_BIT(MODE_SAMPLING));
	struct spool *spool = open_spool(PUSH_SPOOL_SIZE_DEFAULT);

	sample_distinct_stacks(&trace, thread_in(&trace, "many.service", NULL), 16001, 1);
	sample_distinct_stacks(&trace, thread_in(&trace, "few.service", NULL), 3, 1);
	sample_distinct_stacks(&trace, thread_in(&trace, "few.service", "wordy"), 400, 10000);
	synthetic_finish(&trace, 2 * SYNTHETIC_START_NS);
	assert_int_equal(push_profile_spool(trace.file.fd, spool, NULL), 0);

	assert_int_equal(stats_of(spool).spooled, ARRAY_SIZE(expected));
	for (size_t i = 0; i < ARRAY_SIZE(expected); i++) {
		struct push_request request;

		assert_true(spool_borrow(spool, &request));
		assert_non_null(strstr(request.query, expected[i][0]));
		assert_non_null(strstr(request.query, expected[i][1]));
		assert_memory_equal(request.body, "\x1f\x8b", 2);
		free(request.query);
		spool_return(spool, true);
	}
	spool_free(spool);
	synthetic_free(&trace);
}

static void bad_settings_are_refused_without_repeating_a_secret(UNUSED void **state)
{
	static const struct push_settings bad[] = {
		{ .url = "localhost:4040" },
		{ .url = "file:///etc/hosts" },
		{ .url = "http://" },
		{ .url = "http://me:hunter2@localhost" },
		{ .url = "http://localhost/?key=hunter2" },
		{ .url = "http://localhost", .username = "me" },
		{ .url = "http://localhost",
		  .username = "me",
		  .password_file = "a",
		  .token_file = "b" },
		{ .url = "http://localhost", .tenant = "a\r\nCookie: b" },
		{ .token_file = "token" },
	};
	struct error error;

	assert_int_equal(push_settings_check(&(struct push_settings){ 0 }, NULL), 0);
	assert_int_equal(
		push_settings_check(&(struct push_settings){ .url = "HTTPS://[::1]:1/p/" }, NULL),
		0);
	for (size_t i = 0; i < ARRAY_SIZE(bad); i++) {
		assert_int_equal(push_settings_check(&bad[i], &error), -EINVAL);
		assert_null(strstr(error.text, "hunter2"));
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		SCRATCH_TEST(the_spool_keeps_the_newest_in_order_across_restarts),
		cmocka_unit_test(labels_cannot_break_out_of_the_name),
		SCRATCH_TEST(profiles_are_split_by_series_and_under_the_limits),
		cmocka_unit_test(bad_settings_are_refused_without_repeating_a_secret),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
