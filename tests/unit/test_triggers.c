#include "base/clock.h"
#include "capture/triggers.h"
#include "tests/unit/fixture.h"
#include "tests/unit/unit.h"

#include <fcntl.h>

static void triggers_are_limited_in_rate_and_never_end(UNUSED void **state)
{
	const struct mode_host host = { 0 };
	struct triggers triggers = { 0 };

	for (int round = 1; round <= TRIGGER_MAX_FILES + 5; round++) {
		uint64_t wait_ns =
			round < TRIGGER_MAX_FILES ? TRIGGER_INTERVAL_NS : TRIGGER_LATE_INTERVAL_NS;
		uint64_t before_ns = clock_now();

		triggers.next_ns = 0;
		triggers_fire(&triggers, &host, "in time");
		assert_true(triggers.pending);
		assert_in_range(triggers.next_ns, before_ns + wait_ns, clock_now() + wait_ns);

		triggers.pending = false;
		triggers.next_ns = UINT64_MAX;
		triggers_fire(&triggers, &host, "too soon");
		assert_false(triggers.pending);
	}
	assert_int_equal(triggers.skipped, TRIGGER_MAX_FILES + 5);
}

static void add_nothing(UNUSED void *context)
{
}

static void snapshot(struct files *files, const struct action *action)
{
	uint64_t deadline = clock_now() + 120 * NS_PER_SEC;

	files_snapshot(files, action, clock_now(), add_nothing, NULL);
	while (files->pending) {
		assert_true(clock_now() < deadline);
		usleep(1000);
	}
}

static void only_the_newest_triggered_files_are_kept(UNUSED void **state)
{
	const struct capture_options options = { .flush = { .policy = FLUSH_STOP,
							    .buffer_size = BUFFER_SIZE_MIN,
							    .buffer_max = BUFFER_COUNT_MIN,
							    .no_file_flush = true } };
	struct snapshot_series series = { 0 };
	struct capture capture = { .request = { .name = "x",
						.options = &options,
						.options_text = "",
						.output_dir = AT_FDCWD,
						.output_name = "x",
						.snapshots = &series },
				   .lock = PTHREAD_MUTEX_INITIALIZER,
				   .wakeup = -1,
				   .messages_fd = -1 };
	struct files files = { .capture = &capture, .handle = -1 };
	struct error error;

	assert_int_equal(files_open(&files, MODE_BIT(MODE_CALLS), &error), 0);
	snapshot(&files, &(struct action){ .kind = CAPTURE_SNAPSHOT });
	for (int i = 0; i < TRIGGER_MAX_FILES + 2; i++)
		snapshot(&files, NULL);
	files_close(&files);
	vec_free(&capture.messages);
	/* The first was asked for. */
	shell("test \"$(ls -v x.*)\" = \"$(echo x.1; seq -f x.%%g 4 %d)\"", TRIGGER_MAX_FILES + 3);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(triggers_are_limited_in_rate_and_never_end),
		SCRATCH_TEST(only_the_newest_triggered_files_are_kept),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
