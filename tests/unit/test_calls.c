/* The parts of trace mode that need no kernel: its rules, its arithmetic and its tables. */
#include "base/alloc.h"
#include "base/duration_bucket.h"
#include "modes/calls/exit_rules.h"
#include "modes/calls/frames.h"
#include "probes/uretprobe_lock.h"
#include "tests/unit/fixture.h"
#include "tests/unit/unit.h"
#include "trace/call_sum.h"

#include <sys/mman.h>

static void buckets_tile_all_durations(void **state UNUSED)
{
	uint64_t next = 0;

	for (unsigned int bucket = 0; bucket < DURATION_BUCKETS; bucket++) {
		uint64_t start = duration_bucket_start(bucket),
			 width = duration_bucket_width(bucket);

		assert_int_equal(start, next);
		assert_int_equal(duration_bucket(start), bucket);
		assert_int_equal(duration_bucket(start + width - 1), bucket);
		assert_true(width == 1 || width <= start / 16);
		next = start + width;
	}
	assert_int_equal(next, 0);
}

static void quantiles_are_within_a_bucket(void **state UNUSED)
{
	struct call_sum sum = { 0 }, copy = { 0 };
	struct trace_call_stats stats;

	/* 1 to 1000 microseconds, shuffled. */
	for (uint64_t i = 0; i < 1000; i++)
		call_sum_add_call(
			&sum, &(struct trace_call){ .duration_ns = (i * 617 % 1000 + 1) * 1000 });
	stats = call_sum_stats(&sum);
	call_sum_add_stats(&copy, &stats);
	call_sum_add_stats(&copy, &stats);
	assert_int_equal(copy.timed, 2000);
	assert_int_equal(copy.buckets.count, sum.buckets.count);
	assert_int_equal(copy.total_ns, 2 * 500500000);
	assert_int_equal(copy.min_ns, 1000);
	assert_in_range(call_sum_quantile(&copy, 0.5), 495000, 505000);
	assert_in_range(call_sum_quantile(&copy, 0.9), 891000, 909000);
	assert_int_equal(call_sum_quantile(&copy, 1), 1000000);
	call_sum_clear(&sum);
	call_sum_clear(&copy);
}

static void a_hostile_histogram_adds_only_real_buckets(void **state UNUSED)
{
	const uint64_t pairs[] = { DURATION_BUCKETS, 5, UINT64_MAX, 5, 20, 3, 7 };
	struct call_sum sum = { 0 };

	call_sum_add_stats(&sum,
			   &(struct trace_call_stats){ .histogram = { pairs, ARRAY_SIZE(pairs) } });
	assert_int_equal(sum.timed, 3);
	assert_int_equal(call_sum_quantile(&sum, 0.5), 20);
	call_sum_clear(&sum);
}

static void trust_follows_the_hazards(void **state UNUSED)
{
	const struct exit_rules guarded = { true, true, false }, unguarded = { true, false, false };
	const struct exit_rules safe = { false, true, false };

	assert_int_equal(exit_trust(&safe, 0), TRUST_NONE);
	assert_int_equal(exit_trust(&guarded, HAZARD_SWITCHES), TRUST_NONE);
	assert_int_equal(exit_trust(&guarded, HAZARD_UNWINDS), TRUST_CLEAN);
	assert_int_equal(exit_trust(&guarded, HAZARD_UNKNOWN), TRUST_CLEAN);
	assert_int_equal(exit_trust(&guarded, HAZARD_LOADS | HAZARD_EXECS), TRUST_ALL);
	assert_int_equal(exit_trust(&guarded, HAZARD_LOADS | HAZARD_FORKS), TRUST_CLEAN);
	assert_int_equal(exit_trust(&unguarded, HAZARD_LOADS), TRUST_CLEAN);
	assert_int_equal(exit_trust(&unguarded, HAZARD_EXECS), TRUST_CLEAN);
	assert_int_equal(exit_trust(&unguarded, HAZARD_FORKS), TRUST_ALL);
}

static void file_wide_return_probes_are_guarded_and_only_on_clean_functions(void **state UNUSED)
{
	const struct exit_rules wide = { .return_probes = true, .guards = true, .file_wide = true };
	const struct exit_rules unguarded = { .return_probes = true, .file_wide = true };

	assert_int_equal(exit_trust(&unguarded, 0), TRUST_NONE);
	assert_int_equal(exit_trust(&wide, 0), TRUST_CLEAN);
	assert_int_equal(exit_trust(&wide, HAZARD_SWITCHES), TRUST_NONE);
	assert_int_equal(exit_method(&wide, TRUST_CLEAN, 0, true), EXIT_BY_GUARDED_PROBE);
	assert_int_equal(exit_method(&wide, TRUST_CLEAN, 0, false), EXIT_BY_SITES);
}

static void the_method_follows_trust_and_function(void **state UNUSED)
{
	const struct exit_rules rules = { true, true, false };

	assert_int_equal(exit_method(&rules, TRUST_NONE, 0, true), EXIT_BY_SITES);
	assert_int_equal(exit_method(&rules, TRUST_CLEAN, 0, true), EXIT_BY_RETURN_PROBE);
	assert_int_equal(exit_method(&rules, TRUST_CLEAN, 0, false), EXIT_BY_SITES);
	assert_int_equal(exit_method(&rules, TRUST_ALL, 0, false), EXIT_BY_GUARDED_PROBE);
	assert_int_equal(exit_method(&rules, TRUST_ALL, FUNCTION_RECURSIVE, true), EXIT_BY_SITES);
	assert_int_equal(exit_method(&rules, TRUST_ALL, FUNCTION_NEEDS_RETURN_ADDRESS, true),
			 EXIT_BY_SITES);
	assert_int_equal(exit_method(&rules, TRUST_CLEAN, FUNCTION_EXITS_UNKNOWN, false),
			 EXIT_BY_NOTHING);
}

static void open_calls_come_innermost_first_and_once(void **state UNUSED)
{
	struct frame_table table = { .frames = xcalloc(CALL_FRAMES, sizeof(struct call_frame)) };
	AUTO_VEC open_call_list calls = { 0 };

	/*
	 * The outer call has had a callee of 5, and then one from 30 to 130, which ended too late.
	 */
	table.frames[9] =
		(struct call_frame){ .owner = 1, .tid = 1, .start_ns = 10, .callees_ns = 105 };
	table.frames[3] = (struct call_frame){ .owner = 1, .tid = 1, .start_ns = 150, .depth = 1 };
	frame_table_list(&table, 100, &calls);
	for (int i = 0; i < 2; i++)
		vec_push(&calls,
			 (struct open_call){ .frame = { .tid = 1, .start_ns = 30, .depth = 1 },
					     .later_ns = 100 });
	open_calls_settle(&calls, 100);
	assert_int_equal(calls.count, 2);
	assert_int_equal(calls.items[0].frame.start_ns, 30);
	assert_int_equal(calls.items[1].frame.callees_ns, 5 + 70);
	free(table.frames);
}

static void only_one_capture_is_alone_in_a_file(void **state UNUSED)
{
	AUTO_CLOSE int file = memfd_create("probed", MFD_CLOEXEC);
	struct uretprobe_lock first = { 0 }, second = { 0 };

	/* A size that no real file, and no other run of this test, is likely to have. */
	assert_int_equal(ftruncate(file, 3000000001 + getpid()), 0);
	uretprobe_lock_join(&first, file);
	require(first.joined && first.private_fd >= 0,
		"being alone in a file needs root and tracefs");
	assert_true(uretprobe_lock_try_alone(&first));
	assert_false(uretprobe_lock_is_contested(&first));
	uretprobe_lock_join(&second, file);
	assert_true(uretprobe_lock_is_contested(&first));
	assert_false(uretprobe_lock_try_alone(&second));
	uretprobe_lock_give_way(&first);
	assert_int_equal(uretprobe_lock_check(&second, "probed", NULL), 0);
	uretprobe_lock_leave(&first);
	assert_true(uretprobe_lock_try_alone(&second));
	uretprobe_lock_leave(&second);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(buckets_tile_all_durations),
		cmocka_unit_test(quantiles_are_within_a_bucket),
		cmocka_unit_test(a_hostile_histogram_adds_only_real_buckets),
		cmocka_unit_test(trust_follows_the_hazards),
		cmocka_unit_test(file_wide_return_probes_are_guarded_and_only_on_clean_functions),
		cmocka_unit_test(the_method_follows_trust_and_function),
		cmocka_unit_test(open_calls_come_innermost_first_and_once),
		cmocka_unit_test(only_one_capture_is_alone_in_a_file),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
