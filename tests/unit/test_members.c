/* Rescans, with this process as the one that has the pid now. */
#include "tests/unit/unit.h"

#include "base/clock.h"
#include "target/members.h"

#include <unistd.h>

#define SEEN_SIZE 128

static void describe_change(void *context, const struct target_change *change)
{
	static const char *const words[CHANGE_CONTAINER + 1] = {
		[CHANGE_PROCESS] = "process", [CHANGE_RESCAN] = "rescan", [CHANGE_EXIT] = "exit"
	};
	char *seen = context;

	if (words[change->kind])
		snprintf(seen + strlen(seen), SEEN_SIZE - strlen(seen), "%s %d;",
			 words[change->kind], (int)change->process->serial);
}

/*
 * Tells of a fork of our pid, `ticks` after /proc says that we began. Then rescans, and expects
 * those changes of processes: a kind, and whose it is by serial.
 */
static void expect_rescan(int ticks, const char *expected)
{
	struct lifecycle_event forked = { .kind = LIFECYCLE_FORK, .pid = getpid() };
	int64_t tick_ns = NS_PER_SEC / sysconf(_SC_CLK_TCK);
	struct file_cache *files = file_cache_new(&(struct file_cache_owner){ 0 });
	struct members *members = members_new(files, false);
	AUTO_VEC pid_list pids = { 0 };
	struct proc_stat stat;
	char seen[SEEN_SIZE] = "";

	assert_int_equal(proc_read_stat(getpid(), &stat), 0);
	forked.time_ns = stat.start_ns + ticks * tick_ns;
	members_on_lifecycle(members, &forked);
	vec_push(&pids, getpid());
	members_scan(members, &pids, clock_now());

	members_tell_changes(members, true, describe_change, seen);
	members_free(members);
	file_cache_free(files);
	assert_string_equal(seen, expected);
}

static void a_rescan_notices_that_a_pid_was_reused(UNUSED void **state)
{
	expect_rescan(-2, "process 1;exit 1;process 2;");
}

/* /proc gives the start only to a tick. */
static void a_rescan_keeps_a_process_that_began_within_a_tick(UNUSED void **state)
{
	for (int ticks = -1; ticks <= 1; ticks++)
		expect_rescan(ticks, "process 1;rescan 1;");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_rescan_notices_that_a_pid_was_reused),
		cmocka_unit_test(a_rescan_keeps_a_process_that_began_within_a_tick),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
