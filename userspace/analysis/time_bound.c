#include "analysis/time_bound.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/text.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <strings.h>

#define LAST_SECOND INT64_C(9214646399) /* of 2261, whose nanoseconds still fit in 63 bits */
#define DAY_SECONDS 86400
#define DIGITS "0123456789"
#define CAPITALS "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
/* Of the time since the epoch, from 2001 to 2286. */
#define SECONDS_DIGITS 10
#define MILLISECONDS_DIGITS 13

/* A text that is being read. Each take_*() moves past what it finds, and else changes nothing. */
struct reading {
	const char *rest;
	struct tm date;
	uint64_t fraction_ns;
	bool has_day, has_year, has_clock, has_zone;
	long zone_seconds; /* east of UTC */
};

static bool take_word(struct reading *reading, const char *word)
{
	const char *at = reading->rest + strspn(reading->rest, " ");
	size_t length = strlen(word);

	if (strncasecmp(at, word, length) != 0 || isalpha((unsigned char)at[length]))
		return false;
	reading->rest = at + length;
	return true;
}

/* What follows must not be a digit, nor one of `not_next`. */
static bool take_format(struct reading *reading, const char *format, const char *not_next)
{
	struct tm date = reading->date;
	const char *rest = strptime(reading->rest, format, &date);

	if (!rest || (*rest && (isdigit((unsigned char)*rest) || strchr(not_next, *rest))))
		return false;
	reading->rest = rest;
	reading->date = date;
	return true;
}

static void take_fraction(struct reading *reading)
{
	if (*reading->rest != '.' && *reading->rest != ',')
		return;
	for (uint64_t scale = NS_PER_SEC / 10; isdigit((unsigned char)*++reading->rest);
	     scale /= 10)
		reading->fraction_ns += (*reading->rest - '0') * scale;
}

static bool take_day(struct reading *reading)
{
	/* None with the day and the month as numbers in front, whose order differs by country. */
	static const char *const with_year[] = { "%Y-%m-%d", "%Y/%m/%d", "%d %b %Y", "%b %d, %Y",
						 "%b %d %Y" };

	/* The access logs of nginx and Apache. */
	if (take_format(reading, "%d/%b/%Y", "")) {
		reading->rest += reading->rest[0] == ':' && reading->rest[1];
		return reading->has_year = true;
	}
	for (size_t i = 0; i < ARRAY_SIZE(with_year); i++) {
		struct reading trial = *reading;

		/* %Y would take the hour of "Jan 31 14:05" too. */
		if (take_format(&trial, with_year[i], ":") && trial.date.tm_year > 0) {
			*reading = trial;
			return reading->has_year = true;
		}
	}
	if (strspn(reading->rest, DIGITS) == strlen("20250131") &&
	    take_format(reading, "%Y%m%d", ""))
		return reading->has_year = true;
	if (take_word(reading, "yesterday")) {
		reading->date.tm_mday--;
		timegm(&reading->date);
		return reading->has_year = true;
	}
	if (take_word(reading, "today"))
		return reading->has_year = true;
	return take_format(reading, "%b %d", ":") || take_format(reading, "%d %b", "");
}

static bool take_clock(struct reading *reading)
{
	if (take_format(reading, "%I:%M:%S %p", "") || take_format(reading, "%I:%M %p", "") ||
	    take_format(reading, "%I %p", ""))
		return true;
	if (take_format(reading, "%H:%M:%S", "") ||
	    (reading->has_day && strspn(reading->rest, DIGITS) == strlen("140509") &&
	     take_format(reading, "%H%M%S", ""))) {
		take_fraction(reading);
		return true;
	}
	return take_format(reading, "%H:%M", "");
}

static void take_zone(struct reading *reading)
{
	reading->has_zone = true;
	if (take_word(reading, "UTC") || take_word(reading, "GMT"))
		return;
	if (take_format(reading, " %z", "")) {
		reading->zone_seconds = reading->date.tm_gmtoff;
		/* Go, and so Alertmanager, gives the zone's name after its offset. */
		if (*reading->rest == ' ')
			reading->rest += 1 + strspn(reading->rest + 1, CAPITALS);
		return;
	}
	reading->has_zone = take_word(reading, "Z");
	/* Of other names only the local ones are known: CST and IST each stand for several. */
	for (int summer = 0; summer <= 1 && !reading->has_zone; summer++)
		if (take_word(reading, tzname[summer]))
			reading->date.tm_isdst = summer;
}

static bool read_date(struct reading *reading)
{
	if (take_format(reading, "%a", ""))
		reading->rest += strspn(reading->rest, ", ");
	reading->has_day = take_day(reading);
	if (reading->has_day)
		reading->rest += toupper((unsigned char)reading->rest[0]) == 'T' &&
						 isdigit((unsigned char)reading->rest[1])
					 ? 1
					 : strspn(reading->rest, ", ");
	reading->has_clock = take_clock(reading);
	reading->date.tm_isdst = -1;
	take_zone(reading);
	/* As date(1) prints it. */
	if (reading->has_day && !reading->has_year && take_format(reading, " %Y", ""))
		reading->has_year = true;
	return !*reading->rest;
}

/* Negative for a day such as 31 February, which mktime() and timegm() turn into one of March. */
static time_t seconds_of(const struct reading *reading)
{
	struct tm date = reading->date;
	time_t seconds = reading->has_zone ? timegm(&date) - reading->zone_seconds : mktime(&date);

	return date.tm_mday == reading->date.tm_mday ? seconds : -1;
}

/* Whether the local clock showed the same at another moment. */
static bool is_repeated(time_t seconds)
{
	struct tm shown, other;
	time_t twin;

	other = *localtime_r(&seconds, &shown);
	other.tm_isdst = !shown.tm_isdst;
	twin = mktime(&other);
	return twin != seconds && other.tm_hour == shown.tm_hour && other.tm_min == shown.tm_min;
}

/* Whether the reading has stopped at such as "CET" or "Europe/Paris". */
static bool is_at_zone_name(const struct reading *reading)
{
	const char *word = reading->rest + strspn(reading->rest, " ");
	size_t capitals = strspn(word, CAPITALS);

	return reading->has_clock && !reading->has_zone &&
	       (capitals >= strlen("CET") || (capitals && strchr(word, '/')));
}

static int parse_date(const char *text, time_t now, struct time_bound *bound)
{
	struct reading reading = { .rest = text };
	struct tm *date = &reading.date;
	time_t seconds;

	tzset();
	localtime_r(&now, date);
	date->tm_hour = date->tm_min = date->tm_sec = 0;
	if (!read_date(&reading))
		return is_at_zone_name(&reading) ? -ENOENT : -EINVAL;
	/* A weekday alone does not say which week, so it needs its date. */
	if (!(reading.has_day || (reading.has_clock && isdigit((unsigned char)*text))))
		return -EINVAL;
	if (!reading.has_day) {
		seconds = date->tm_hour * 3600L + date->tm_min * 60L + date->tm_sec;
		seconds = (seconds - reading.zone_seconds + 5L * DAY_SECONDS) % DAY_SECONDS;
		*bound = (struct time_bound){
			.anchor = reading.has_zone ? TIME_OF_UTC_DAY : TIME_OF_LOCAL_DAY,
			.ns = seconds * NS_PER_SEC + reading.fraction_ns,
		};
		return 0;
	}
	if (!reading.has_year && seconds_of(&reading) > now + DAY_SECONDS)
		date->tm_year--;
	seconds = seconds_of(&reading);
	if (seconds < 0 || seconds > LAST_SECOND)
		return -EINVAL;
	*bound = (struct time_bound){ TIME_WALL, seconds * NS_PER_SEC + reading.fraction_ns,
				      !reading.has_zone && date->tm_isdst < 0 &&
					      is_repeated(seconds) };
	return 0;
}

/* "@1738332309.5". The sign may be left out where the number of digits leaves no doubt. */
static int parse_epoch(const char *text, uint64_t *ns)
{
	const char *number = text + (*text == '@');
	size_t digits = strspn(number, DIGITS);
	struct reading reading = { .rest = number + digits };
	uint64_t value = strtoull(number, NULL, 10);

	if (digits == MILLISECONDS_DIGITS && !*reading.rest && value / 1000 <= LAST_SECOND) {
		*ns = value * NS_PER_MS;
		return 0;
	}
	take_fraction(&reading);
	if (!digits || (*text != '@' && digits != SECONDS_DIGITS) || *reading.rest ||
	    value > LAST_SECOND)
		return -EINVAL;
	*ns = value * NS_PER_SEC + reading.fraction_ns;
	return 0;
}

/* "now", "now-1h" or "1h ago". */
static int parse_ago(const char *text, uint64_t now_ns, uint64_t *ns)
{
	struct reading reading = { .rest = text };
	uint64_t ago = 0;
	int r = -EINVAL;

	if (take_word(&reading, "now")) {
		r = !*reading.rest ? 0
		    : take_word(&reading, "-")
			    ? duration_parse(reading.rest + strspn(reading.rest, " "), &ago)
			    : -EINVAL;
	} else if (text_ends_with(text, " ago")) {
		AUTO_FREE char *duration = xstrndup(text, strlen(text) - strlen(" ago"));

		r = duration_parse(duration, &ago);
	}
	*ns = now_ns - MIN(ago, now_ns);
	return r;
}

int time_bound_parse(const char *text, uint64_t now_ns, struct time_bound *bound)
{
	AUTO_FREE char *bare = xstrdup(text + strspn(text, " "));
	uint64_t ns;

	while (text_ends_with(bare, " "))
		bare[strlen(bare) - 1] = '\0';
	if (duration_parse(bare + (*bare == '-' || *bare == '+'), &ns) == 0)
		*bound = (struct time_bound){ .anchor = *bare == '-' ? TIME_BEFORE_END
								     : TIME_AFTER_START,
					      .ns = ns };
	else if (parse_epoch(bare, &ns) == 0 || parse_ago(bare, now_ns, &ns) == 0)
		*bound = (struct time_bound){ .anchor = TIME_WALL, .ns = ns };
	else
		return parse_date(bare, now_ns / NS_PER_SEC, bound);
	return 0;
}

static bool is_time_of_day(struct time_bound bound)
{
	return bound.anchor == TIME_OF_LOCAL_DAY || bound.anchor == TIME_OF_UTC_DAY;
}

/* That time of day, so many days after the day of `wall_ns`. */
static uint64_t on_day(struct time_bound bound, uint64_t wall_ns, int days)
{
	bool local = bound.anchor == TIME_OF_LOCAL_DAY;
	time_t seconds = wall_ns / NS_PER_SEC;
	uint64_t since_midnight = bound.ns / NS_PER_SEC;
	struct tm date;

	(local ? localtime_r : gmtime_r)(&seconds, &date);
	date.tm_mday += days;
	date.tm_hour = since_midnight / 3600;
	date.tm_min = since_midnight / 60 % 60;
	date.tm_sec = since_midnight % 60;
	date.tm_isdst = -1;
	seconds = local ? mktime(&date) : timegm(&date);
	return seconds < 0 ? 0 : seconds * NS_PER_SEC + bound.ns % NS_PER_SEC;
}

static uint64_t last_until(struct time_bound bound, uint64_t wall_ns)
{
	return on_day(bound, wall_ns, on_day(bound, wall_ns, 0) <= wall_ns ? 0 : -1);
}

static uint64_t first_from(struct time_bound bound, uint64_t wall_ns)
{
	return on_day(bound, wall_ns, on_day(bound, wall_ns, 0) >= wall_ns ? 0 : 1);
}

/* The last time of day like it within the trace, or else the nearest outside. */
static uint64_t in_trace(struct time_bound bound, struct wall_range trace, bool *is_a_guess)
{
	uint64_t last = last_until(bound, trace.end), next = first_from(bound, trace.end);

	*is_a_guess = on_day(bound, last, -1) >= trace.start ||
		      (bound.anchor == TIME_OF_LOCAL_DAY && is_repeated(last / NS_PER_SEC));
	return last >= trace.start || trace.start - last <= next - trace.end ? last : next;
}

static uint64_t resolve(struct time_bound bound, struct wall_range trace, uint64_t open,
			bool *is_a_guess)
{
	*is_a_guess = bound.repeats;
	switch (bound.anchor) {
	case TIME_AFTER_START:
		return trace.start + bound.ns;
	case TIME_BEFORE_END:
		return trace.end - MIN(bound.ns, trace.end);
	case TIME_WALL:
		return bound.ns;
	case TIME_OF_LOCAL_DAY:
	case TIME_OF_UTC_DAY:
		return in_trace(bound, trace, is_a_guess);
	default:
		return open;
	}
}

struct time_window time_window_resolve(struct time_bound from, struct time_bound to,
				       struct wall_range trace)
{
	struct time_window window;
	bool wraps = false;

	window.start = resolve(from, trace, 0, &window.start_is_a_guess);
	window.end = resolve(to, trace, UINT64_MAX, &window.end_is_a_guess);
	/* One end tells the day of the other, so that a window can run through midnight. */
	if (is_time_of_day(to) && (is_time_of_day(from) || from.anchor == TIME_WALL)) {
		window.end = first_from(to, window.start);
		window.end_is_a_guess = false;
		wraps = on_day(to, window.start, 0) < window.start;
	} else if (is_time_of_day(from) && to.anchor == TIME_WALL) {
		window.start = last_until(from, window.end);
		window.start_is_a_guess = false;
		wraps = on_day(from, window.end, 0) > window.end;
	}
	window.looks_reversed = wraps && window.end - window.start > DAY_SECONDS / 2 * NS_PER_SEC;
	return window;
}

struct wall_text wall_time_text(uint64_t wall_ns, uint64_t step_ns)
{
	time_t seconds = wall_ns / NS_PER_SEC;
	struct wall_text out;
	char clock[32], fraction[16] = "";
	struct tm date;
	int digits = 9;

	strftime(clock, sizeof(clock), step_ns % (60 * NS_PER_SEC) ? "%F %T" : "%F %R",
		 localtime_r(&seconds, &date));
	for (; digits && step_ns % 1000 == 0; step_ns /= 1000)
		digits -= 3;
	if (digits)
		snprintf(fraction, sizeof(fraction), ".%09" PRIu64, wall_ns % NS_PER_SEC);
	snprintf(out.text, sizeof(out.text), "%s%.*s %.12s", clock, 1 + digits, fraction,
		 date.tm_zone);
	return out;
}

int64_t local_offset_ns(uint64_t wall_ns)
{
	time_t seconds = wall_ns / NS_PER_SEC;
	struct tm date;

	return localtime_r(&seconds, &date)->tm_gmtoff * (int64_t)NS_PER_SEC;
}
