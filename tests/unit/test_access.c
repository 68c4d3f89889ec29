/* A user's limits, on hosts with more CPUs than the tests have. */
#include "unit.h"

#include "base/cleanup.h"
#include "daemon/captures/access.h"

#define AUTO_OPTIONS CLEANUP(capture_options_clear) struct capture_options

/* As the daemon does it, under the default configuration. `ring_size` may be NULL. */
static int admit(struct capture_options *options, const char *ring_size, unsigned int cpus,
		 struct user_usage *usage)
{
	CLEANUP(settings_clear) setting_list settings = { 0 };
	CLEANUP(config_clear) struct config config;
	int r;

	config_init(&config);
	assert_int_equal(settings_add(&settings, option_find("pid"), "7", NULL), 0);
	if (ring_size)
		assert_int_equal(settings_add(&settings, option_find("ring-size"), ring_size, NULL),
				 0);
	assert_int_equal(settings_resolve(&settings, false, options, NULL), 0);
	access_fit_rings(options, cpus, usage, &config.users);
	r = access_check_limits(options, cpus, usage, &config.users, NULL);
	usage->captures++;
	usage->memory += access_memory_needed(options, cpus);
	assert_true(r < 0 || usage->memory <= config.users.memory);
	return r;
}

static void default_captures_fit_on_256_cpus(UNUSED void **state)
{
	AUTO_OPTIONS first = { 0 };
	AUTO_OPTIONS second = { 0 };
	AUTO_OPTIONS third = { 0 };
	struct user_usage usage = { 0 };

	assert_int_equal(admit(&first, NULL, 256, &usage), 0);
	assert_int_equal(first.ring_size, 512 << 10);
	assert_int_equal(admit(&second, NULL, 256, &usage), 0);
	assert_int_equal(second.ring_size, 256 << 10);
	assert_int_equal(admit(&third, NULL, 256, &usage), -EDQUOT);
}

static void rings_that_fit_or_were_asked_for_stay(UNUSED void **state)
{
	AUTO_OPTIONS usual = { 0 };
	AUTO_OPTIONS asked = { 0 };

	assert_int_equal(admit(&usual, NULL, 64, &(struct user_usage){ 0 }), 0);
	assert_int_equal(usual.ring_size, 0);
	assert_int_equal(admit(&asked, "1M", 256, &(struct user_usage){ 0 }), -EDQUOT);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(default_captures_fit_on_256_cpus),
		cmocka_unit_test(rings_that_fit_or_were_asked_for_stay),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
