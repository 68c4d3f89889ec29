#include "analysis/time_bound.h"
#include "base/clock.h"
#include "tests/unit/unit.h"

#include <errno.h>
#include <stdlib.h>

#define MINUTE (60 * NS_PER_SEC)
#define HOUR (60 * MINUTE)
#define DAY (24 * HOUR)
/* Friday 2025-01-31 00:00 in Paris, which is an hour ahead of UTC then. */
#define MIDNIGHT (UINT64_C(1738278000) * NS_PER_SEC)
#define NOW (MIDNIGHT + 20 * HOUR)
#define ALERT (MIDNIGHT + 14 * HOUR + 5 * MINUTE)

static int move_to_paris(void **state UNUSED)
{
	return setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3", true);
}

static struct time_bound parse(const char *text)
{
	struct time_bound bound = { 0 };

	if (text && time_bound_parse(text, NOW, &bound) < 0)
		fail_msg("'%s' is refused", text);
	return bound;
}

static struct time_window resolve(const char *from, const char *to, uint64_t start, uint64_t end)
{
	return time_window_resolve(parse(from), parse(to), (struct wall_range){ start, end });
}

static void test_times_as_tools_and_people_write_them(void **state UNUSED)
{
	static const struct {
		const char *text;
		uint64_t ns;
	} cases[] = {
		{ "2025-01-31T14:05", ALERT },
		{ " 2025-01-31 14:05:00 ", ALERT },
		{ "2025-01-31 13:05:02.25Z", ALERT + 2250 * NS_PER_MS },
		{ "2025-01-31t13:05:00z", ALERT },
		{ "2025-01-31T14:05:00+01:00", ALERT },
		{ "2025-01-31T18:35+0530", ALERT },
		{ "2025-01-31T08:05:00,5-05", ALERT + 500 * NS_PER_MS },
		{ "2025-01-31 13:05:00.123 +0000 UTC", ALERT + 123 * NS_PER_MS },
		{ "2025-01-31 14:05 CET", ALERT },
		{ "2025/01/31 14:05:00", ALERT },
		{ "20250131T130500.000Z", ALERT },
		{ "Fri 2025-01-31 13:05:00 UTC", ALERT },
		{ "Fri Jan 31 14:05:00 CET 2025", ALERT },
		{ "Fri, 31 Jan 2025 13:05:00 GMT", ALERT },
		{ "Jan 31, 2025 2:05 PM", ALERT },
		{ "Jan 31 14:05:00", ALERT },
		{ "31/Jan/2025:13:05:00 +0000", ALERT },
		{ "31 Jan 14:05", ALERT },
		{ "Dec 31 14:05", ALERT - 31 * DAY },
		{ "2025-07-01 14:05", ALERT + 151 * DAY - HOUR },
		{ "2025-01-31", MIDNIGHT },
		{ "2025-01-31Z", MIDNIGHT + HOUR },
		{ "@1738328700", ALERT },
		{ "@1738328700.5", ALERT + 500 * NS_PER_MS },
		{ "1738328700", ALERT },
		{ "1738328700250", ALERT + 250 * NS_PER_MS },
		{ "now", NOW },
		{ "now-90m", NOW - 90 * MINUTE },
		{ "2h ago", NOW - 2 * HOUR },
		{ "today", MIDNIGHT },
		{ "Yesterday", MIDNIGHT - DAY },
		{ "yesterday 23:30", MIDNIGHT - 30 * MINUTE },
		{ "today 3am", MIDNIGHT + 3 * HOUR },
		{ "14:05", ALERT },
		{ "2:05pm", ALERT },
		{ "12am", MIDNIGHT },
		{ "13:05 UTC", ALERT },
		{ "08:05-05:00", ALERT },
		{ "+20ns", MIDNIGHT + 20 },
		{ "-20ns", NOW - 20 },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct time_window window = resolve(cases[i].text, NULL, MIDNIGHT, NOW);

		if (window.start != cases[i].ns || window.start_is_a_guess)
			fail_msg("'%s' is read as %s", cases[i].text,
				 wall_time_text(window.start, 1).text);
	}
}

static void test_what_is_wrong_or_unclear_is_refused(void **state UNUSED)
{
	static const char *const bad[] = {
		"",
		"-",
		"--1s",
		"5",
		"@",
		"@9999999999",
		"2025-02-31",
		"2025-01-31T14",
		"2025-01-31T",
		"9999-01-01",
		"1960-01-01Z",
		"01/02/2025",
		"25-01-31",
		"24:00",
		"14:60",
		"14:05:",
		"13pm",
		"Friday",
		"Fri 14:05",
		"UTC",
		"now+1h",
		" ago",
		"14:05 x",
	};
	struct time_bound bound;

	for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
		if (time_bound_parse(bad[i], NOW, &bound) != -EINVAL)
			fail_msg("'%s' is accepted", bad[i]);
	assert_int_equal(time_bound_parse("2025-01-31 14:05 CST", NOW, &bound), -ENOENT);
	assert_int_equal(time_bound_parse("14:05 Asia/Tokyo", NOW, &bound), -ENOENT);
}

static void test_a_time_of_day_is_sought_in_the_trace(void **state UNUSED)
{
	const uint64_t day = MIDNIGHT - 10 * DAY;
	struct time_window window = resolve("23:00", "03:00", day - 5 * HOUR, day + 8 * HOUR);

	assert_int_equal(window.start, day - HOUR);
	assert_int_equal(window.end, day + 3 * HOUR);
	assert_false(window.start_is_a_guess);

	window = resolve("07:00", "08:00", day + 7 * HOUR + MINUTE, day + 7 * HOUR + 2 * MINUTE);
	assert_int_equal(window.start, day + 7 * HOUR);
	assert_int_equal(window.end, day + 8 * HOUR);
	assert_int_equal(resolve(NULL, "08:00", day, day + 7 * HOUR).end, day + 8 * HOUR);

	window = resolve("03:00", "04:00", day, NOW);
	assert_int_equal(window.start, MIDNIGHT + 3 * HOUR);
	assert_true(window.start_is_a_guess && !window.end_is_a_guess);
	window = resolve("03:00", "yesterday 04:00", day, NOW);
	assert_int_equal(window.start, MIDNIGHT - 21 * HOUR);
	assert_false(window.start_is_a_guess);
}

static void test_the_hour_that_comes_twice_is_a_guess(void **state UNUSED)
{
	assert_true(parse("2025-10-26 02:30").repeats);
	assert_false(parse("2025-10-26 03:30").repeats);
	assert_false(parse("2025-10-26 02:30 CEST").repeats);
	assert_int_equal(parse("2025-10-26 02:30 CET").ns - parse("2025-10-26 02:30 CEST").ns,
			 HOUR);
}

static void test_printed_times_read_back(void **state UNUSED)
{
	assert_string_equal(wall_time_text(ALERT, HOUR).text, "2025-01-31 14:05 CET");
	assert_string_equal(wall_time_text(ALERT, 10 * NS_PER_SEC).text, "2025-01-31 14:05:00 CET");
	assert_string_equal(wall_time_text(ALERT + 20 * NS_PER_MS, 10 * NS_PER_MS).text,
			    "2025-01-31 14:05:00.020 CET");
	assert_int_equal(parse(wall_time_text(ALERT + 7, 1).text).ns, ALERT + 7);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_times_as_tools_and_people_write_them),
		cmocka_unit_test(test_what_is_wrong_or_unclear_is_refused),
		cmocka_unit_test(test_a_time_of_day_is_sought_in_the_trace),
		cmocka_unit_test(test_the_hour_that_comes_twice_is_a_guess),
		cmocka_unit_test(test_printed_times_read_back),
	};

	return cmocka_run_group_tests(tests, move_to_paris, NULL);
}
