#include "base/text.h"

#include "base/alloc.h"

#include <fnmatch.h>
#include <stdio.h>

#define ESCAPE_LENGTH 4 /* \xNN */
#define DISTANCE_MAX_LENGTH 255

struct errno_text errno_text(unsigned int code)
{
	/* The kernel's own, from 512 on. It restarts such a call, or turns them into EINTR. */
	static const char *const restarts[] = { "ERESTARTSYS", "ERESTARTNOINTR", "ERESTARTNOHAND",
						"ENOIOCTLCMD", "ERESTART_RESTARTBLOCK" };
	const char *name =
		code - 512 < ARRAY_SIZE(restarts) ? restarts[code - 512] : strerrorname_np(code);
	struct errno_text result;

	if (name)
		snprintf(result.text, sizeof(result.text), "%s", name);
	else
		snprintf(result.text, sizeof(result.text), "errno %u", code);
	return result;
}

bool text_matches_any(const char *const *globs, const char *text)
{
	while (*globs && fnmatch(*globs, text, 0) != 0)
		globs++;
	return *globs;
}

bool text_ends_with(const char *text, const char *suffix)
{
	size_t length = strlen(text), suffix_length = strlen(suffix);

	return length >= suffix_length && streq(text + length - suffix_length, suffix);
}

size_t utf8_decode(const char *text, uint32_t *code_point)
{
	static const uint32_t smallest[] = { 0, 0, 0x80, 0x800, 0x10000 };
	const uint8_t *bytes = (const uint8_t *)text;
	uint32_t value = bytes[0];
	size_t length = 1;

	if (value >= 0x80) {
		if (value < 0xc0 || value > 0xf4)
			return 0;
		length = 2 + (value >= 0xe0) + (value >= 0xf0);
		value &= 0x7f >> length;
	}
	for (size_t i = 1; i < length; i++) {
		if ((bytes[i] & 0xc0) != 0x80)
			return 0;
		value = value << 6 | (bytes[i] & 0x3f);
	}
	if (value < smallest[length] || value > 0x10ffff || (value >= 0xd800 && value <= 0xdfff))
		return 0;
	*code_point = value;
	return length;
}

bool unicode_is_control(uint32_t c)
{
	return c < 0x20 || (c >= 0x7f && c < 0xa0) || (c >= 0x2028 && c <= 0x202e) ||
	       (c >= 0x2066 && c <= 0x2069);
}

static void escape_into(char *out, size_t size, const char *text, bool keep_controls)
{
	size_t used = 0;

	while (*text) {
		uint32_t c;
		size_t length = utf8_decode(text, &c);

		if (length && (keep_controls || !unicode_is_control(c))) {
			if (used + length >= size)
				break;
			memcpy(out + used, text, length);
			used += length;
			text += length;
		} else {
			if (used + ESCAPE_LENGTH >= size)
				break;
			used += snprintf(out + used, size - used, "\\x%02x", (uint8_t)*text++);
		}
	}
	out[used] = '\0';
}

void text_escape_into(char *out, size_t size, const char *text)
{
	escape_into(out, size, text, false);
}

static char *escape(const char *text, bool keep_controls)
{
	size_t size = strlen(text) * ESCAPE_LENGTH + 1;
	char *out = xmalloc(size);

	escape_into(out, size, text, keep_controls);
	return xreallocarray(out, strlen(out) + 1, 1);
}

char *text_escape(const char *text)
{
	return escape(text, false);
}

char *text_make_valid(const char *text)
{
	return escape(text, true);
}

size_t text_distance(const char *a, const char *b)
{
	size_t a_length = strlen(a), b_length = strlen(b);
	unsigned int rows[3][DISTANCE_MAX_LENGTH + 1] = { 0 };

	if (a_length > DISTANCE_MAX_LENGTH || b_length > DISTANCE_MAX_LENGTH)
		return SIZE_MAX;
	for (size_t j = 0; j <= b_length; j++)
		rows[0][j] = j;
	for (size_t i = 1; i <= a_length; i++) {
		unsigned int *row = rows[i % 3], *above = rows[(i + 2) % 3];

		row[0] = i;
		for (size_t j = 1; j <= b_length; j++) {
			row[j] = MIN(row[j - 1], above[j]) + 1;
			row[j] = MIN(row[j], above[j - 1] + (a[i - 1] != b[j - 1]));
			if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
				row[j] = MIN(row[j], rows[(i + 1) % 3][j - 2] + 1);
		}
	}
	return rows[a_length % 3][b_length];
}

void suggestion_consider(struct suggestion *suggestion, const char *known)
{
	size_t length = strlen(suggestion->typed);
	size_t distance = text_distance(suggestion->typed, known);

	/* An abbreviation counts as one slip. */
	if (length >= 3 && text_after(known, suggestion->typed))
		distance = 1;
	if (distance > length / 3 + 1 || (suggestion->best && distance >= suggestion->distance))
		return;
	suggestion->best = known;
	suggestion->distance = distance;
}
