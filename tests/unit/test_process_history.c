#include "tests/unit/unit.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "pipeline/process_history.h"

static void tell(struct timeline *timeline, enum change_kind kind, uint64_t serial, pid_t tid,
		 uint64_t time_ns)
{
	struct process process = { .references = 1, .serial = serial, .pid = 100 };
	struct target_change change = { .kind = kind,
					.time_ns = time_ns,
					.process = xmemdup(&process, sizeof(process)),
					.space = space_new(1),
					.tid = tid,
					.name = "name" };

	timeline_apply(timeline, &change);
	target_change_release(&change);
}

static void a_thread_is_credited_only_within_its_life(UNUSED void **state)
{
	struct timeline timeline = { 0 };

	tell(&timeline, CHANGE_THREAD, 1, 101, 10);
	tell(&timeline, CHANGE_THREAD_EXIT, 1, 101, 20);
	assert_null(timeline_thread(&timeline, 101, 9, true));
	assert_non_null(timeline_thread(&timeline, 101, 15, false));
	assert_null(timeline_thread(&timeline, 101, 21, false));
	assert_non_null(timeline_thread(&timeline, 101, 21, true));

	tell(&timeline, CHANGE_THREAD, 2, 101, 30);
	assert_null(timeline_thread(&timeline, 101, 15, true));
	assert_int_equal(timeline_thread(&timeline, 101, 30, false)->owner->process->serial, 2);
	timeline_clear(&timeline);
}

static void what_has_ended_is_let_go(UNUSED void **state)
{
	struct timeline timeline = { 0 };

	tell(&timeline, CHANGE_THREAD, 1, 100, 10);
	tell(&timeline, CHANGE_EXIT, 1, 100, 20);
	timeline_expire(&timeline, NS_PER_SEC);
	assert_null(timeline_thread(&timeline, 100, 15, false)->owner->space);
	timeline_expire(&timeline, 60 * NS_PER_SEC);
	assert_int_equal(timeline.threads.count + timeline.processes.count, 0);
	timeline_clear(&timeline);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_thread_is_credited_only_within_its_life),
		cmocka_unit_test(what_has_ended_is_let_go),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
