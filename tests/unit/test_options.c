#include "unit.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "options/settings.h"
#include "options/values.h"
#include "seed.h"

#define AUTO_OPTIONS CLEANUP(capture_options_clear) struct capture_options
#define AUTO_SETTINGS CLEANUP(settings_clear) setting_list

/* `line` is like "pid 7;flight;rotate 10m". */
static int add_all(setting_list *settings, const char *line, struct error *error)
{
	AUTO_FREE char *copy = xstrdup(line);

	for (char *rest = copy, *value; (value = strsep(&rest, ";"));) {
		const struct option_spec *spec = option_find(strsep(&value, " "));
		int r;

		assert_non_null(spec);
		r = settings_add(settings, spec, value, error);
		if (r < 0)
			return r;
	}
	return 0;
}

/* The same options as a section of the configuration. */
static void offer_as_seed(const char *line)
{
	AUTO_FREE char *seed = xasprintf("[capture a];%s", line);

	for (char *at = seed; (at = strchr(at, ';'));) {
		*at = '\n';
		at += strcspn(at, " ;");
		if (*at == ' ')
			*at = '=';
	}
	unit_seed("config", seed, strlen(seed));
}

static int resolve(const char *line, struct capture_options *options, struct error *error)
{
	AUTO_SETTINGS settings = { 0 };
	int r = add_all(&settings, line, error);

	offer_as_seed(line);
	return r < 0 ? r : settings_resolve(&settings, false, options, error);
}

static struct capture_options accepted(const char *line)
{
	struct capture_options options = { 0 };
	struct error error;

	if (resolve(line, &options, &error) < 0)
		fail_msg("%s: %s", line, error.text);
	return options;
}

static void test_defaults(UNUSED void **state)
{
	AUTO_OPTIONS options = accepted("pid 7");
	AUTO_OPTIONS all = accepted("all");
	AUTO_OPTIONS calls = accepted("pid 7;function main");

	assert_int_equal(options.modes, MODE_BIT(MODE_SAMPLING));
	assert_int_equal(options.frequency, 999);
	assert_int_equal(options.symbols, SYMBOLS_LINES);
	assert_int_equal(options.flush.policy, FLUSH_STREAM);
	assert_int_equal(options.flush.interval_ns, NS_PER_SEC);
	assert_int_equal(options.flush.buffer_size, 16384);
	assert_int_equal(options.flush.buffer_max, 100);
	assert_int_equal(options.flush.sync, SYNC_STOP);
	assert_int_equal(options.grace_period_ns, 100 * NS_PER_MS);
	assert_int_equal(all.frequency, 19);
	assert_int_equal(all.symbols, SYMBOLS_NAMES);
	assert_int_equal(calls.modes, MODE_BIT(MODE_CALLS));
	assert_int_equal(calls.threshold_ns, 5000);
	assert_true(calls.max_overhead == 10);
}

static void test_values(UNUSED void **state)
{
	AUTO_OPTIONS options = accepted(
		"pid 7,8 9;pid 7;mode Sampling, trace;mode coverage;function f;clock WALL;args yes;"
		"stacks no;flush size = 1M, interval=2s;trigger slow=1ms,crash;rotate 10m,10M;"
		"max-overhead 2.5%;ring-size 5K;exits safe;granularity block;sync flush");

	assert_int_equal(options.pids.count, 3);
	assert_int_equal(options.modes, MODE_BIT(MODE_SAMPLING) | PROBE_MODES);
	assert_int_equal(options.clock, SAMPLE_CLOCK_WALL);
	assert_true(options.args && !options.stacks && options.trigger.crash);
	assert_int_equal(options.flush.size, 1 << 20);
	assert_int_equal(options.flush.interval_ns, 2 * NS_PER_SEC);
	assert_int_equal(options.trigger.slow_ns, NS_PER_MS);
	assert_int_equal(options.rotate_ns, 600 * NS_PER_SEC);
	assert_int_equal(options.rotate_size, 10 << 20);
	assert_true(options.max_overhead == 2.5);
	assert_int_equal(options.ring_size, 8192);
	assert_int_equal(options.exits, EXITS_SAFE);
	assert_int_equal(options.granularity, GRANULARITY_BLOCK);
	assert_int_equal(options.flush.sync, SYNC_FLUSH);
}

static void test_refusals(UNUSED void **state)
{
	static const char *const cases[][2] = {
		{ "flight", "no target" },
		{ "pid 7;all", "one target" },
		{ "unit a;unit b", "one target" },
		{ "pid -7", "process ids" },
		{ "pid ,", "process ids" },
		{ "all;no-children", "only with --pid" },
		{ "all;function f", "cannot probe" },
		{ "all;mode coverage", "cannot probe" },
		{ "pid 7;mode trace", "needs functions" },
		{ "pid 7;mode gpu;function f", "add trace or coverage" },
		{ "pid 7;function f;frequency 9", "add sampling" },
		{ "pid 7;frequency 0", "from 1 to 100000" },
		{ "pid 7;duration 5", "with its unit" },
		{ "pid 7;duration 99999d", "the most is" },
		{ "pid 7;flush often", "expected interval=" },
		{ "pid 7;flush stop,size=1K", "expected interval=" },
		{ "pid 7;flush manual;flight", "contradicts" },
		{ "pid 7;flush size=1K;no-file-flush", "contradicts" },
		{ "pid 7;flight;rotate 1m", "contradicts" },
		{ "pid 7;rotate 100", "a time such as" },
		{ "pid 7;buffer-size 100", "the least is 1.00 KiB" },
		{ "pid 7;buffer-size 16M;buffer-max 1000", "the most is 4.00 GiB" },
		{ "pid 7;trigger slow=1s", "give --function" },
		{ "pid 7;function f;trigger slow=1us", "lower --threshold" },
		{ "pid 7;trigger gpu-fault", "needs gpu" },
		{ "pid 7;function f;max-overhead nan", "percentage" },
		{ "pid 7;label =x", "KEY=VALUE" },
		{ "pid 7;label a=1;label a=2", "already" },
		{ "pid 7;output out/", "folder" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		AUTO_OPTIONS options = { 0 };
		struct error error = { 0 };

		if (resolve(cases[i][0], &options, &error) != -EINVAL ||
		    !strstr(error.text, cases[i][1]))
			fail_msg("%s: %s", cases[i][0], error.text);
	}
}

static void test_every_default_is_a_valid_value(UNUSED void **state)
{
	AUTO_SETTINGS settings = { 0 };

	option_foreach(spec)
		if (spec->initial)
			assert_int_equal(settings_add(&settings, spec, spec->initial, NULL), 0);
}

static void test_nearest(UNUSED void **state)
{
	assert_string_equal(option_nearest("freqency"), "frequency");
	assert_string_equal(option_nearest("freq"), "frequency");
	assert_string_equal(option_nearest("pids"), "pid");
	assert_null(option_nearest("xylophone"));
}

static void test_text_and_equality(UNUSED void **state)
{
	AUTO_SETTINGS a = { 0 };
	AUTO_SETTINGS reordered = { 0 };
	AUTO_SETTINGS changed = { 0 };
	AUTO_FREE char *text = NULL;

	assert_int_equal(add_all(&a, "pid 7;args;function it's*", NULL), 0);
	assert_int_equal(add_all(&reordered, "function it's*;args on;pid 7", NULL), 0);
	assert_int_equal(add_all(&changed, "pid 8;args;function it's*", NULL), 0);
	text = settings_text(&a);
	assert_string_equal(text, "--pid 7 --args --function 'it'\\''s*'");
	assert_true(settings_equal(&a, &reordered));
	assert_false(settings_equal(&a, &changed));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_defaults),
		cmocka_unit_test(test_values),
		cmocka_unit_test(test_refusals),
		cmocka_unit_test(test_every_default_is_a_valid_value),
		cmocka_unit_test(test_nearest),
		cmocka_unit_test(test_text_and_equality),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
