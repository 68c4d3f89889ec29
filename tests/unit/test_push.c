/* All of the push that needs no server. */
#include "base/alloc.h"
#include "base/text.h"
#include "daemon/push/encoding.h"
#include "daemon/push/profile.h"
#include "daemon/push/protocol.h"
#include "daemon/push/push.h"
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

static void assert_next(struct spool *spool, const char *head)
{
	struct spool_file file;

	assert_int_equal(spool_borrow(spool, &file), 1);
	assert_string_equal(file.head, head);
	assert_int_equal(file.body_size, 3);
	assert_memory_equal(file.body, "\0\n\1", 3);
	free(file.head);
}

static void add_each(struct spool *spool, const char *heads)
{
	for (; *heads; heads++)
		assert_int_equal(spool_add(spool, (char[]){ *heads, 0 }, "\0\n\1", 3, NULL), 0);
}

static void the_spool_keeps_the_newest_in_order_across_restarts(UNUSED void **state)
{
	struct spool *spool = open_spool(3 * 4096);

	add_each(spool, "abcde");
	assert_int_equal(spool_add(spool, "large", (char[3 * 4096]){ 0 }, 3 * 4096, NULL), -EFBIG);
	assert_int_equal(stats_of(spool).dropped, 2);
	assert_next(spool, "c");
	spool_return(spool, 0);
	spool_free(spool);

	spool = open_spool(3 * 4096);
	assert_next(spool, "c");
	assert_next(spool, "d");
	spool_return(spool, 1);
	assert_next(spool, "d");
	spool_free(spool);

	spool = open_spool(4096);
	assert_next(spool, "e");
	assert_int_equal(spool_borrow(spool, &(struct spool_file){ 0 }), 0);
	spool_free(spool);
}

static void what_loses_its_place_on_its_way_is_dropped_only_if_it_fails(UNUSED void **state)
{
	struct spool *spool = open_spool(3 * 4096);

	add_each(spool, "abc");
	assert_next(spool, "a");
	assert_next(spool, "b");
	add_each(spool, "d");
	spool_return(spool, 2);
	assert_int_equal(stats_of(spool).dropped, 0);

	assert_next(spool, "c");
	assert_next(spool, "d");
	add_each(spool, "efgh");
	spool_return(spool, 1);
	assert_int_equal(stats_of(spool).dropped, 2);
	assert_next(spool, "f");
	spool_free(spool);
}

/* Finishes and frees the trace. */
static struct spool *spool_trace(struct synthetic_trace *trace)
{
	CLEANUP(overlap_watch_clear) struct overlap_watch overlaps = { 0 };
	struct spool *spool = open_spool(PUSH_SPOOL_SIZE_DEFAULT);

	synthetic_finish(trace, SYNTHETIC_START_NS + 1500000000);
	assert_int_equal(push_profile_spool(trace->file.fd, spool, &overlaps, NULL), 0);
	synthetic_free(trace);
	return spool;
}

/* What /ingest is asked for a sample of that process. */
static char *query_for(const struct trace_process *process, const struct trace_label *labels,
		       size_t count)
{
	struct trace_header header = synthetic_header(MODE_BIT(MODE_SAMPLING));
	CLEANUP(protobuf_clear) struct protobuf body = { 0 };
	CLEANUP(parcel_clear) struct parcel parcel = { 0 };
	struct trace_thread thread = { 0 };
	struct synthetic_trace trace;
	struct spool *spool;

	header.labels = labels;
	header.label_count = count;
	trace = synthetic_begin_with(&header, NULL);
	thread.process = trace_define_process(trace.writer, process);
	synthetic_sample(&trace, trace_define_thread(trace.writer, &thread), SYNTHETIC_START_NS,
			 "f");
	spool = spool_trace(&trace);
	assert_int_equal(parcel_borrow(spool, &parcel), 1);
	spool_return(spool, 1);
	spool_free(spool);
	return pyroscope_push_protocol.fallback->encode(&parcel, 1, &body);
}

static void labels_cannot_break_out_of_the_name(UNUSED void **state)
{
	const struct trace_label labels[] = {
		{ "9 lives", "a,b=c}&\n" },
		{ "__name__", "x" },
		{ "unit", "x" },
	};
	AUTO_FREE char *query = query_for(&(struct trace_process){ .unit = "get{ty}@1.service" },
					  labels, ARRAY_SIZE(labels));

	assert_string_equal(query,
			    "?format=pprof&spyName=tracectl&from=1700000000&until=1700000002"
			    "&name=get_ty__1.service%7Bcapture%3Dsynthetic%2Chost%3Dtesthost"
			    "%2Cunit%3Dget_ty_%401.service%2C_9_lives%3Da_b%3Dc_%26%5Cx0a%7D");
}

static void a_pod_is_labelled_unless_the_capture_has_those_labels(UNUSED void **state)
{
	const struct trace_process process = { .pod = "web-0",
					       .namespace = "shop",
					       .image = "a:1" };
	const struct trace_label labels[] = { { "namespace", "mine" }, { "host", "node" } };
	AUTO_FREE char *plain = percent_decode(query_for(&process, NULL, 0));
	AUTO_FREE char *own = percent_decode(query_for(&process, labels, ARRAY_SIZE(labels)));

	assert_string_equal(strchr(plain, ','),
			    ",host=testhost,pod=web-0,namespace=shop,image=a:1}");
	assert_string_equal(strchr(own, ','), ",host=node,pod=web-0,namespace=mine,image=a:1}");
}

static void a_wall_clock_gives_both_types_though_nothing_waited(UNUSED void **state)
{
	struct trace_header header = synthetic_header(MODE_BIT(MODE_SAMPLING));
	struct synthetic_trace trace;
	struct spool *spool;

	header.options = "--all --clock wall";
	trace = synthetic_begin_with(&header, NULL);
	for (uint32_t tid = 1; tid <= 3; tid++)
		synthetic_sample(&trace, synthetic_thread(&trace, "app", 1, tid),
				 SYNTHETIC_START_NS, "main;f");
	spool = spool_trace(&trace);
	for (int wall = 0; wall <= 1; wall++) {
		CLEANUP(parcel_clear) struct parcel parcel = { 0 };

		assert_int_equal(parcel_borrow(spool, &parcel), 1);
		assert_int_equal(parcel_is_wall(&parcel), wall);
		assert_int_equal(parcel.pprof.samples.count, 1);
	}
	spool_free(spool);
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
		{ "few.service", "" }, { "many.service", "1" }, { "many.service", "2" },
		{ "wordy", "1" },      { "wordy", "2" },
	};
	struct synthetic_trace trace = synthetic_begin(MODE_BIT(MODE_SAMPLING));
	struct spool *spool;

	sample_distinct_stacks(&trace, thread_in(&trace, "many.service", NULL), 16001, 1);
	sample_distinct_stacks(&trace, thread_in(&trace, "few.service", NULL), 3, 1);
	sample_distinct_stacks(&trace, thread_in(&trace, "few.service", "wordy"), 400, 10000);
	spool = spool_trace(&trace);

	assert_int_equal(stats_of(spool).spooled, ARRAY_SIZE(expected));
	for (size_t i = 0; i < ARRAY_SIZE(expected); i++) {
		CLEANUP(parcel_clear) struct parcel parcel = { 0 };

		assert_int_equal(parcel_borrow(spool, &parcel), 1);
		assert_string_equal(parcel.series.service, expected[i][0]);
		assert_string_equal(series_find(&parcel.series, "part") ?: "", expected[i][1]);
		assert_in_range(parcel.inflated.bytes.count, 1, PARCEL_SIZE_MAX);
	}
	spool_free(spool);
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
		{ .url = "http://localhost", .protocol = "grpc" },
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
		SCRATCH_TEST(what_loses_its_place_on_its_way_is_dropped_only_if_it_fails),
		SCRATCH_TEST(labels_cannot_break_out_of_the_name),
		SCRATCH_TEST(a_pod_is_labelled_unless_the_capture_has_those_labels),
		SCRATCH_TEST(a_wall_clock_gives_both_types_though_nothing_waited),
		SCRATCH_TEST(profiles_are_split_by_series_and_under_the_limits),
		cmocka_unit_test(bad_settings_are_refused_without_repeating_a_secret),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
