#include "tests/unit/unit.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "pipeline/process_history.h"

static void tell(struct process_history *history, enum change_kind kind, uint64_t serial, pid_t tid,
		 uint64_t time_ns)
{
	struct process process = { .references = 1, .serial = serial, .pid = 100 };
	struct target_change change = { .kind = kind,
					.time_ns = time_ns,
					.process = xmemdup(&process, sizeof(process)),
					.tid = tid,
					.name = "name" };

	process_history_apply(history, &change);
	target_change_release(&change);
}

static void a_thread_is_credited_only_within_its_life(UNUSED void **state)
{
	struct process_history history = { 0 };

	tell(&history, CHANGE_THREAD, 1, 101, 10);
	tell(&history, CHANGE_THREAD_EXIT, 1, 101, 20);
	assert_null(process_history_thread(&history, 101, 9, true));
	assert_non_null(process_history_thread(&history, 101, 15, false));
	assert_null(process_history_thread(&history, 101, 21, false));
	assert_non_null(process_history_thread(&history, 101, 21, true));

	tell(&history, CHANGE_THREAD, 2, 101, 30);
	assert_null(process_history_thread(&history, 101, 15, true));
	assert_int_equal(process_history_thread(&history, 101, 30, false)->owner->process->serial,
			 2);
	process_history_clear(&history);
}

static void what_has_ended_is_let_go(UNUSED void **state)
{
	struct process_history history = { 0 };

	tell(&history, CHANGE_THREAD, 1, 100, 10);
	tell(&history, CHANGE_EXIT, 1, 100, 20);
	process_history_expire(&history, NS_PER_SEC);
	assert_non_null(process_history_thread(&history, 100, 15, false));
	process_history_expire(&history, 60 * NS_PER_SEC);
	assert_int_equal(history.threads.count + history.processes.count, 0);
	process_history_clear(&history);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_thread_is_credited_only_within_its_life),
		cmocka_unit_test(what_has_ended_is_let_go),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
