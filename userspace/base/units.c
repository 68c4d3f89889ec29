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
	const char *name; /* NULL if it is read but never printed */
	uint64_t scale;
	const char *spellings; /* between spaces; read in either case */
};

/* Each ends with an empty entry. */
static const struct unit duration_units[] = {
	{ "ns", 1, "ns nsec nanosecond nanoseconds" },
	{ "us", NS_PER_US, "us \u00b5s \u03bcs usec microsecond microseconds" },
	{ "ms", NS_PER_MS, "ms msec millisecond milliseconds" },
	{ "s", NS_PER_SEC, "s sec secs second seconds" },
	{ "m", 60 * NS_PER_SEC, "m min mins minute minutes" },
	{ "h", 3600 * NS_PER_SEC, "h hr hrs hour hours" },
	{ "d", 86400 * NS_PER_SEC, "d day days" },
	{ NULL, 7 * (86400 * NS_PER_SEC), "w week weeks" },
	{ NULL, 365 * (86400 * NS_PER_SEC), "y year years" },
	{ 0 },
};

/* The first also has the empty spelling. */
static const struct unit size_units[] = {
	{ "B", 1, " B byte bytes" },
	{ "KiB", 1 << 10, "K KB Ki KiB" },
	{ "MiB", 1 << 20, "M MB Mi MiB" },
	{ "GiB", 1 << 30, "G GB Gi GiB" },
	{ "TiB", UINT64_C(1) << 40, "T TB Ti TiB" },
	{ 0 },
};

static uint64_t scale_of(const struct unit *unit, const char *word, size_t length)
{
	for (; unit->scale; unit++)
		for (const char *at = unit->spellings; *at; at += *at == ' ') {
			if (strcspn(at, " ") == length && strncasecmp(at, word, length) == 0)
				return unit->scale;
			at += strcspn(at, " ");
		}
	return 0;
}

/* Adds one number with its unit to *sum and moves *cursor past it. */
static int parse_term(const char **cursor, const struct unit *units, uint64_t *sum)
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
	while (isalpha((uint8_t)at[length]) || !isascii(at[length]))
		length++;
	scale = scale_of(units, at, length);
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
			int r = parse_term(&text, duration_units, &sum);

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
	int r = parse_term(&text, size_units, &sum);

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
