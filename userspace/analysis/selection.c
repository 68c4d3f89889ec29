#include "analysis/selection.h"

#include "base/clock.h"
#include "base/text.h"
#include "base/units.h"

#include <ctype.h>
#include <errno.h>

#define LAST_YEAR 2261 /* of which nanoseconds fit in 63 bits */

static const char *parse_fraction(const char *text, uint64_t *ns)
{
	if (*text != '.')
		return text;
	for (uint64_t scale = NS_PER_SEC / 10; isdigit((unsigned char)*++text); scale /= 10)
		*ns += (*text - '0') * scale;
	return text;
}

static int wall_time_parse(const char *text, uint64_t *ns)
{
	struct tm date = { .tm_isdst = -1 };
	const char *rest = strptime(text, "%Y-%m-%d", &date);
	uint64_t fraction = 0;
	int day = date.tm_mday;
	time_t seconds;

	if (rest && (*rest == 'T' || *rest == ' '))
		rest = strptime(rest + 1, "%H:%M", &date);
	if (rest && *rest == ':')
		rest = strptime(rest + 1, "%S", &date);
	if (!rest || date.tm_year + 1900 > LAST_YEAR)
		return -EINVAL;
	rest = parse_fraction(rest, &fraction);
	if (*rest && !streq(rest, "Z"))
		return -EINVAL;
	seconds = *rest ? timegm(&date) : mktime(&date);
	/* Both turn 31 February into a day of March. */
	if (seconds < 0 || date.tm_mday != day)
		return -EINVAL;
	*ns = seconds * NS_PER_SEC + fraction;
	return 0;
}

int time_bound_parse(const char *text, struct time_bound *bound)
{
	uint64_t ns;

	if (duration_parse(text + (*text == '-' || *text == '+'), &ns) == 0)
		*bound = (struct time_bound){ *text == '-' ? TIME_BEFORE_END : TIME_AFTER_START,
					      ns };
	else if (wall_time_parse(text, &ns) == 0)
		*bound = (struct time_bound){ TIME_WALL, ns };
	else
		return -EINVAL;
	return 0;
}

uint64_t time_bound_resolve(struct time_bound bound, uint64_t start, uint64_t end, uint64_t open)
{
	switch (bound.anchor) {
	case TIME_AFTER_START:
		return start + bound.ns;
	case TIME_BEFORE_END:
		return end > bound.ns ? end - bound.ns : 0;
	case TIME_WALL:
		return bound.ns;
	default:
		return open;
	}
}

void selection_clear(struct event_selection *selection)
{
	vec_free(&selection->pids);
	vec_free(&selection->tids);
	vec_free(&selection->frames.names);
	vec_free(&selection->frames.paths);
}
