#include "base/units.h"

#include "base/clock.h"
#include "base/macros.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

struct unit {
	const char *name;
	uint64_t scale;
};

/* Each ends with an empty entry. */
static const struct unit duration_units[] = {
	{ "ns", 1 },
	{ "us", NS_PER_US },
	{ "ms", NS_PER_MS },
	{ "s", NS_PER_SEC },
	{ "m", 60 * NS_PER_SEC },
	{ "h", 3600 * NS_PER_SEC },
	{ "d", 86400 * NS_PER_SEC },
	{ 0 },
};

static const struct unit size_units[] = {
	{ "B", 1 }, { "KiB", 1 << 10 }, { "MiB", 1 << 20 }, { "GiB", 1 << 30 }, { 0 },
};

static uint64_t duration_scale(const char *name, size_t length)
{
	for (const struct unit *unit = duration_units; unit->name; unit++)
		if (strlen(unit->name) == length && strncasecmp(unit->name, name, length) == 0)
			return unit->scale;
	return 0;
}

static uint64_t size_scale(const char *name, size_t length)
{
	if (!length)
		return 1;
	for (const struct unit *unit = size_units; unit->name; unit++) {
		if (toupper((uint8_t)name[0]) != unit->name[0])
			continue;
		if (length == 1 || strcasecmp(name, unit->name) == 0 ||
		    (unit->scale > 1 && strcasecmp(name + 1, "B") == 0))
			return unit->scale;
	}
	return 0;
}

/* Adds one number with its unit to *sum and moves *cursor past it. */
static int parse_term(const char **cursor, uint64_t (*scale_of)(const char *, size_t),
		      uint64_t *sum)
{
	unsigned __int128 digits = 0, divisor = 1;
	const char *at = *cursor;
	bool point = false;
	size_t length = 0;
	uint64_t scale;

	for (; isdigit((uint8_t)*at) || (*at == '.' && !point); at++) {
		if (*at == '.') {
			point = true;
			continue;
		}
		digits = digits * 10 + (*at - '0');
		divisor *= point ? 10 : 1;
		if (digits > INT64_MAX || divisor > INT64_MAX)
			return -ERANGE;
	}
	if (at == *cursor + point)
		return -EINVAL;
	at += strspn(at, " ");
	while (isalpha((uint8_t)at[length]))
		length++;
	scale = scale_of(at, length);
	if (!scale)
		return -EINVAL;
	digits = digits * scale / divisor + *sum;
	if (digits > INT64_MAX)
		return -ERANGE;
	*sum = digits;
	*cursor = at + length + strspn(at + length, " ");
	return 0;
}

int duration_parse(const char *text, uint64_t *ns)
{
	uint64_t sum = 0;

	if (strcmp(text, "0") != 0) {
		do {
			int r = parse_term(&text, duration_scale, &sum);

			if (r < 0)
				return r;
		} while (*text);
	}
	*ns = sum;
	return 0;
}

int size_parse(const char *text, uint64_t *bytes)
{
	uint64_t sum = 0;
	int r = parse_term(&text, size_scale, &sum);

	if (r < 0)
		return r;
	if (*text)
		return -EINVAL;
	*bytes = sum;
	return 0;
}

static struct quantity scaled_text(uint64_t value, const struct unit *unit, const char *gap)
{
	struct quantity out;
	double scaled;

	while (unit[1].name && value >= unit[1].scale)
		unit++;
	scaled = (double)value / unit->scale;
	snprintf(out.text, sizeof(out.text), "%.*f%s%s",
		 unit->scale == 1 ? 0 : (scaled < 9.995) + (scaled < 99.95), scaled, gap,
		 unit->name);
	return out;
}

struct quantity duration_text(uint64_t ns)
{
	return scaled_text(ns, duration_units, "");
}

struct quantity size_text(uint64_t bytes)
{
	return scaled_text(bytes, size_units, " ");
}

struct quantity count_text(uint64_t count)
{
	struct quantity out = { 0 };
	char digits[24];
	int length = snprintf(digits, sizeof(digits), "%" PRIu64, count), used = 0;

	for (int i = 0; i < length; i++) {
		if (i && (length - i) % 3 == 0)
			out.text[used++] = ',';
		out.text[used++] = digits[i];
	}
	return out;
}

const struct value_unit unit_nanoseconds = { "time", "nanoseconds", "ns", duration_text };
const struct value_unit unit_bytes = { "size", "bytes", "bytes", size_text };
