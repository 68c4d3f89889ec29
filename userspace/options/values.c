#include "options/values.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/units.h"

#include <ctype.h>
#include <strings.h>

int value_number(const char *text, uint32_t min, uint32_t max, uint32_t *out, struct error *error)
{
	char *end;
	unsigned long long number = strtoull(text, &end, 10);

	if (!isdigit((uint8_t)text[0]) || *end || number < min || number > max)
		return error_set(error, EINVAL, "expected a whole number from %u to %u", min, max);
	*out = number;
	return 0;
}

int value_duration(const char *text, uint64_t min, uint64_t *out, struct error *error)
{
	uint64_t ns = 0;
	int r = duration_parse(text, &ns);

	if (r == -EINVAL)
		return error_set(
			error, EINVAL,
			"expected a time with its unit (ns us ms s m h d w y), such as 30s");
	if (r < 0 || ns > VALUE_MAX_DURATION)
		return error_set(error, EINVAL, "the most is %s",
				 duration_text(VALUE_MAX_DURATION).text);
	if (ns < min)
		return error_set(error, EINVAL, "the least is %s", duration_text(min).text);
	*out = ns;
	return 0;
}

int value_size(const char *text, uint64_t min, uint64_t max, uint64_t *out, struct error *error)
{
	uint64_t bytes = 0;
	int r = size_parse(text, &bytes);

	if (r == -EINVAL)
		return error_set(error, EINVAL, "expected a size, such as 16384, 64K or 1.5G");
	if (r < 0 || bytes > max)
		return error_set(error, EINVAL, "the most is %s", size_text(max).text);
	if (bytes < min)
		return error_set(error, EINVAL, "the least is %s", size_text(min).text);
	*out = bytes;
	return 0;
}

int value_boolean(const char *text, bool *out, struct error *error)
{
	unsigned int place = 0;

	if (value_choice(text, "no|yes|false|true|off|on|0|1", &place, NULL) < 0)
		return error_set(error, EINVAL, "expected yes or no");
	*out = place % 2;
	return 0;
}

int value_choice(const char *text, const char *choices, unsigned int *out, struct error *error)
{
	const char *at = choices;

	for (unsigned int place = 0; *at; place++) {
		size_t length = strcspn(at, "|");

		if (strlen(text) == length && strncasecmp(text, at, length) == 0) {
			*out = place;
			return 0;
		}
		at += length + (at[length] == '|');
	}
	return error_set(error, EINVAL, "expected one of %s", choices);
}

int value_list(const char *text, int (*set)(struct capture_options *, const char *, struct error *),
	       struct capture_options *options, struct error *error)
{
	AUTO_FREE char *copy = xstrdup(text);

	for (char *rest = copy, *part; (part = strsep(&rest, ","));) {
		char *end = part + strlen(part);
		int r;

		while (end > part && isblank((uint8_t)end[-1]))
			*--end = '\0';
		r = set(options, part + strspn(part, " \t"), error);
		if (r < 0)
			return r;
	}
	return 0;
}

const char *value_after_key(const char *text, const char *key)
{
	if (strncasecmp(text, key, strlen(key)) != 0)
		return NULL;
	text += strlen(key);
	text += strspn(text, " \t");
	return *text == '=' ? text + 1 + strspn(text + 1, " \t") : NULL;
}
