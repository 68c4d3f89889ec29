#include "capture/triggers.h"
#include "tests/unit/unit.h"

static void triggers_are_limited_in_rate_and_number(UNUSED void **state)
{
	const struct mode_host host = { 0 };
	struct triggers triggers = { 0 };

	for (int round = 0; round < TRIGGER_MAX_FILES + 5; round++) {
		triggers.next_ns = 0;
		triggers_fire(&triggers, &host, "in time");
		assert_int_equal(triggers.pending, round < TRIGGER_MAX_FILES);

		triggers.pending = false;
		triggers.next_ns = UINT64_MAX;
		triggers_fire(&triggers, &host, "too soon");
		assert_false(triggers.pending);
	}
	assert_int_equal(triggers.fired, TRIGGER_MAX_FILES);
	assert_int_equal(triggers.skipped, TRIGGER_MAX_FILES + 10);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(triggers_are_limited_in_rate_and_number),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
