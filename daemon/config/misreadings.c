#include "daemon/config/misreadings.h"

#include "base/text.h"

#include <ctype.h>

/* To systemd and to Grafana, a capital M is a month. */
static bool has_capital_minutes(const char *value)
{
	for (const char *at = value; (at = strchr(at, 'M')); at++)
		if (at > value && !isalpha((uint8_t)at[-1]) && !isalpha((uint8_t)at[1]))
			return true;
	return false;
}

/* ${NAME}, $(NAME) or $NAME. A bare $ is common in the names of functions. */
static bool has_variable(const char *value, bool is_function)
{
	for (const char *at = value; (at = strchr(at, '$')); at++)
		if (at[1] == '{' || at[1] == '(' || (!is_function && isalpha((uint8_t)at[1])))
			return true;
	return false;
}

static bool is_quoted(const char *text)
{
	return *text == '"' || *text == '\'' || text_after(text, "\u201c") ||
	       text_after(text, "\u2018");
}

static void check_label(const char *label, const struct notifier *notifier)
{
	const char *equals = strchr(label, '='), *value = equals + 1;
	const char *next = strpbrk(value, ",; \t");
	int key_length = (int)strcspn(label, " \t=");

	if (isblank((uint8_t)label[key_length]))
		value += strspn(value, " \t");
	if (next && strchr(next, '='))
		notify(notifier,
		       "this is one label, %.*s, with the value <%.80s>; give each label a line",
		       key_length, label, value);
	else if (is_quoted(value))
		notify(notifier, "the value of %.*s is <%.80s>, with its quotes; leave them out",
		       key_length, label, value);
	else if (isblank((uint8_t)*value))
		notify(notifier, "the value of %.*s is <%.80s>, with its space; leave that out",
		       key_length, label, value);
}

void misreadings_check(const char *key, const char *value, bool has_times,
		       const struct notifier *notifier)
{
	if (has_times && has_capital_minutes(value))
		notify(notifier, "M is read as minutes; write min for those, or 30d for a month");
	if (has_variable(value, streq(key, "function") || streq(key, "exclude")))
		notify(notifier, "variables are not expanded, so the $ and what follows it are "
				 "taken as they stand; write the value itself");
	if (streq(key, "label"))
		check_label(value, notifier);
}
